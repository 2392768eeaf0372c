import numpy as np
import pytest
from sklearn.decomposition import SparsePCA, sparse_encode

from thermart import ThermartError
from thermart.analysis.decomposition.sparse_pct import solve_lasso, sparse_pct


def create_patch_frames(side):
    """Return noisy frames with three patches, each with its own time series."""
    rng, times = np.random.default_rng(0), np.linspace(0, 3, 30)
    frames = rng.normal(0, 0.05, (30, side, side))
    for index, series in enumerate([4 * np.sin(times), 2 * np.exp(-times), np.cos(5 * times)]):
        span = slice(index * side // 3, index * side // 3 + side // 4)
        frames[:, span, span] += series[:, None, None]
    return frames


@pytest.mark.parametrize(("side", "method"), [(12, "lars"), (60, "cd")], ids=["whole", "sampled"])
def test_agrees_with_scikit_learn(side, method):
    frames = create_patch_frames(side)
    reference = SparsePCA(3, alpha=0.5, method=method, tol=1e-7, random_state=0)
    expected = reference.fit(frames.reshape(30, -1)).components_
    actual = sparse_pct(frames, 3, alpha=0.5).reshape(3, -1)
    assert np.abs(expected @ actual.T).max(axis=1).min() > 0.999
    assert np.mean(actual == 0) == pytest.approx(np.mean(expected == 0), abs=0.01)


@pytest.mark.parametrize("size", [5, 12])
def test_the_lasso_is_exact_for_nearly_parallel_atoms(size):
    rng = np.random.default_rng(size)
    atoms = 1 + 0.05 * rng.normal(size=(size, 20))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    signals = rng.normal(size=(40, size)) @ atoms * 30
    actual = solve_lasso(atoms @ atoms.T, signals @ atoms.T, 0.02, rng.normal(size=(40, size)))
    correlations = (signals - actual @ atoms) @ atoms.T
    np.testing.assert_allclose(
        correlations[actual != 0], 0.02 * np.sign(actual[actual != 0]), atol=1e-6
    )
    assert np.abs(correlations).max() < 0.02 + 1e-6 and (actual == 0).any()
    np.testing.assert_allclose(actual, sparse_encode(signals, atoms, alpha=0.02), atol=1e-3)


def test_the_default_does_not_depend_on_the_unit():
    frames = create_patch_frames(12)
    np.testing.assert_allclose(sparse_pct(frames * 128, 3), sparse_pct(frames, 3), atol=1e-3)


def test_degenerate_input_gives_finite_maps_or_an_error():
    assert not sparse_pct(np.ones((5, 4, 4))).any()
    assert not sparse_pct(create_patch_frames(12), alpha=1e6).any()
    frames = create_patch_frames(12)[:3]
    frames[1, 2, 2] = np.nan
    assert np.isfinite(sparse_pct(frames)).all()
    with pytest.raises(ThermartError, match="alpha"):
        sparse_pct(frames, alpha=-1)
