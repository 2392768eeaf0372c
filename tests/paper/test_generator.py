import numpy as np
import pytest

from support.paintings import simulate_inspection
from thermart import ThermartError
from thermart.analysis.scene_signature import SceneSignature
from thermart.models.generator import DEMO_GENERATOR, Generator
from thermart_export.study.experiments import measure_diversity
from thermart_hardware.virtual.scene.panel import build_demo_panel


@pytest.fixture(scope="module")
def generator():
    return Generator(DEMO_GENERATOR)


@pytest.fixture(scope="module")
def frames():
    """The demo painting with less heat, a shorter plan, and another ambient level and camera."""
    return simulate_inspection(build_demo_panel(), seed=5, rise_k=2.0, heat_s=40, cool_s=60).frames


def test_generated_frames_match_the_mean_of_a_new_recording(generator, frames):
    generated = generator.generate_frames(SceneSignature.from_frames(frames))
    assert generated.shape == (120, 240, 320)
    np.testing.assert_allclose(
        generated.mean(0, dtype=float),
        frames.mean(0, dtype=float),
        atol=0.01,
    )
    diversity = measure_diversity(generated, frames)
    assert min(diversity.heating, diversity.cooling) >= 15 and diversity.distinct >= 40


@pytest.mark.parametrize(
    "transform",
    [lambda f: f[:, :, ::-1], lambda f: np.roll(f, 5, axis=2), lambda f: f[:1]],
    ids=["another painting", "camera moved", "no heat"],
)
def test_another_view_is_rejected(transform, generator, frames):
    signature = SceneSignature.from_frames(transform(frames))
    assert not generator.matches_scene(signature)
    with pytest.raises(ThermartError, match="another painting or view"):
        generator.generate_frames(signature)


def test_another_shape_or_unit_is_rejected_before_heating(generator):
    generator.check_input((240, 320), "kelvin")
    with pytest.raises(ThermartError, match="240 × 320 pixels and these frames are 120 × 160"):
        generator.check_input((120, 160), "kelvin")
    with pytest.raises(ThermartError, match="counts"):
        generator.check_input((240, 320), "counts")
