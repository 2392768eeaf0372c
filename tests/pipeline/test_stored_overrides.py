"""A scale or photograph that the user gave takes precedence over the source file's own."""

from dataclasses import replace

import numpy as np

import thermart
from support.sequences import simulate_inspection


def write_source(path, pitch_mm, level):
    frames = simulate_inspection().frames[:12]
    photo = np.full((48, 64, 3), level, np.uint8)
    np.savez(path, frames=frames, unit="kelvin", pitch_mm=pitch_mm, photo=photo)
    return path


def save_and_read(source, output_directory):
    thermart.analyze(source, []).save(output_directory)
    stored = thermart.Result.load(output_directory)
    return stored.summary.input.pitch_mm, round(stored.photo.mean())


def test_given_values_persist_until_others_are_given(tmp_path):
    path, output_directory = write_source(tmp_path / "a.npz", 1.0, 50), tmp_path / "result"
    sequence = replace(thermart.load(path, pitch_mm=2), photo=np.full((48, 64, 3), 200, np.uint8))
    assert save_and_read(sequence, output_directory) == (2, 200)
    assert save_and_read(path, output_directory) == (2, 200)
    assert save_and_read(thermart.load(path, fps=2), output_directory) == (2, 200)
    assert save_and_read(thermart.load(path, pitch_mm=1.0), output_directory) == (1, 200)


def test_values_from_the_file_follow_the_file(tmp_path):
    path, output_directory = tmp_path / "a.npz", tmp_path / "result"
    assert save_and_read(write_source(path, 1.0, 50), output_directory) == (1, 50)
    assert save_and_read(write_source(path, 1.5, 90), output_directory) == (1.5, 90)
