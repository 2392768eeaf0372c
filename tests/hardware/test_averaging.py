import numpy as np
import pytest

from thermart_hardware.cameras.averaging import FrameAverager, Sample

SHAPE = (20, 30)


def average_samples(samples, kelvin_per_count=0.01):
    averager = FrameAverager(SHAPE, 1.0, kelvin_per_count)
    return [frame for sample in samples if (frame := averager.add_sample(sample))]


def create_flat_sample(count, time_s, **options):
    return Sample(np.full(SHAPE, count, np.uint16), time_s, **options)


def test_averaging_sixty_images_divides_the_noise_by_their_square_root():
    words = np.random.default_rng(0).normal(65_000, 20, (61, *SHAPE)).round().astype(np.uint16)
    (frame,) = average_samples(Sample(image, i / 60) for i, image in enumerate(words))
    assert frame.sample_count == 60
    assert frame.pixels.mean() == pytest.approx(650, abs=0.01)
    assert frame.pixels.std() == pytest.approx(0.2 / 60**0.5, rel=0.1)


def test_an_uneven_slow_stream_gives_one_frame_a_second_at_its_true_time():
    times_s = np.cumsum(np.random.default_rng(0).uniform(0.03, 0.27, 200))
    frames = average_samples(
        create_flat_sample(round(29_000 + 100 * time_s), time_s) for time_s in times_s
    )
    assert len(frames) == int(times_s[-1] - times_s[0])
    for frame in frames:
        assert frame.pixels == pytest.approx(290 + frame.time_s, abs=0.006)


def test_repeated_and_shuttered_images_are_excluded():
    images = [
        create_flat_sample(100, 0),
        create_flat_sample(100, 0.2),
        create_flat_sample(900, 0.4, shuttered=True),
        create_flat_sample(200, 0.6),
    ]
    first, second = average_samples(
        [
            *images,
            create_flat_sample(200, 1.2),
            create_flat_sample(200, 1.6),
            create_flat_sample(300, 2),
        ],
        None,
    )
    assert (first.pixels[0, 0], first.time_s, first.sample_count, first.frozen) == (
        150,
        0.3,
        2,
        False,
    )
    assert (second.pixels[0, 0], second.time_s, second.frozen) == (200, 1.4, True)


def test_a_gap_makes_no_frames():
    frames = average_samples(
        create_flat_sample(100 + i, time_s) for i, time_s in enumerate([0, 0.5, 4.2, 4.8, 5.1])
    )
    assert [frame.time_s for frame in frames] == [0.25, 4.5]


def test_a_word_of_zero_is_an_invalid_reading():
    images = [
        create_flat_sample(30_000, 0),
        create_flat_sample(0, 0.3),
        create_flat_sample(30_010, 0.6),
        create_flat_sample(1, 1),
    ]
    images[0].words[0, 0] = images[2].words[0, 0] = 0
    (frame,) = average_samples(images)
    assert np.isnan(frame.pixels[0, 0])
    assert frame.pixels[1:] == pytest.approx(300.05)
