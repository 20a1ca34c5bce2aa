"""`hs.array` and `hs.connect`, against planted concepts and inputs built by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harsanyi as hs
from harsanyi._core.lattice import mask_range

torch = pytest.importorskip("torch")

RNG = np.random.default_rng(0)
SERIES = RNG.normal(size=(3, 40))  # channels by steps
CHANNELS = np.arange(3)[:, None]


def total(batch):
    return batch.reshape(len(batch), -1).sum(1)


def effects(game):
    return {key: effect for key, effect in hs.explain(game) if abs(effect) > 1e-9}


def test_a_series_by_channel_by_window_and_by_both():
    def model(batch):
        return batch[:, 0, 5] * batch[:, 2, 35]

    def explained(segments, **options):
        return effects(hs.array(model, SERIES, segments=segments, baseline=0, **options))

    effect, windows = pytest.approx(SERIES[0, 5] * SERIES[2, 35]), np.arange(40) // 10
    assert explained(CHANNELS, names=["x", "y", "z"]) == {("x", "z"): effect}
    assert explained(windows) == {("segment 0", "segment 3"): effect}
    assert explained(2 * CHANNELS + windows // 2) == {("segment 0", "segment 5"): effect}


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(0, 99))
def test_any_segments_of_any_shape_mask_their_own_elements(shape, seed):
    rng = np.random.default_rng(seed)
    x, baseline, weights = rng.normal(size=(3, *shape))
    segments = rng.choice([-1, 0, 4, 7], [rng.choice([1, length]) for length in shape])
    segments.flat[0] = 4
    game = hs.array(lambda batch: total(batch * weights), x, segments=segments, baseline=baseline)
    used = np.unique(segments[segments >= 0])
    for mask in mask_range(0, 1 << len(used), len(used)):
        built = np.where(np.isin(segments, used[~mask]), baseline, x)
        assert game(mask) == pytest.approx((built * weights).sum())
    subject = hs.explain(game).subject
    assert subject.picture.shape == (*subject.segments.shape, 3)
    assert set(subject.segments[subject.segments >= 0]) == set(range(len(used)))


def test_a_volume_through_a_network_shows_every_variable():
    layers = torch.nn.Conv3d(1, 2, 3), torch.nn.Tanh(), torch.nn.AdaptiveAvgPool3d(1)
    network = torch.nn.Sequential(*layers, torch.nn.Flatten())
    volume, organs = torch.randn(1, 40, 6, 6), np.zeros((40, 6, 6), dtype=int)
    organs[0, :2], organs[20:] = 9, 3
    names = {9: "lesion", 0: "above", 3: "below", 5: "absent"}
    options = {"names": names, "baseline": -1, "labels": ["ill", "well"], "target": "well"}
    concepts = hs.explain(hs.array(network, volume, segments=organs, **options))
    assert concepts.names == ("above", "below", "lesion")
    volume[:, 0, :2] = -1
    assert concepts([1, 1, 0]) == pytest.approx(network(volume[None]).diff().item(), abs=1e-6)
    assert 2 in concepts.subject.segments


def test_superpixels_give_what_image_gives():
    pixels, labels = RNG.integers(0, 256, (6, 8, 3), dtype=np.uint8), RNG.integers(-1, 3, (6, 8))

    def model(batch):
        assert batch.dtype == np.uint8
        return np.sqrt(total(batch))

    own = hs.array(model, pixels, segments=labels[..., None], baseline=0)
    assert effects(own) == effects(hs.image(model, pixels, segments=labels, baseline=0))


def test_the_backgrounds_mean_skips_missing_values_and_is_not_rounded():
    background = np.array([[0, np.nan, 1], [1, 4, 1]])
    game = hs.array(total, [2, 2, 2], segments=[0, 1, -1], background=background)
    assert game.baseline.tolist() == [0.5, 4, 2]
    moved = hs.learn_baseline(game, radius=1, steps=8).baseline
    assert 0.5 < moved[0] <= 1 and moved[1:].tolist() == [4, 2]


def test_missing_values_reach_the_model_and_the_picture():
    x = np.where(np.arange(40) % 7, SERIES, np.nan)
    game = hs.array(lambda batch: total(np.isnan(batch)), x, segments=CHANNELS, baseline=np.nan)
    assert game([[1, 1, 1], [1, 0, 1]]).tolist() == [18, 52]


def test_an_estimator_gets_flat_rows_and_a_function_tensors():
    from sklearn.linear_model import LinearRegression

    data = RNG.normal(size=(150, 3, 40))
    fitted = LinearRegression().fit(data.reshape(150, -1), data[:, 1].sum(1))
    found = effects(hs.array(fitted, SERIES, segments=CHANNELS, background=data))
    assert found == {("segment 1",): pytest.approx((SERIES - data.mean(0))[1].sum())}
    game = hs.array(lambda x: x.amax((1, 2)), torch.ones(3, 4), segments=CHANNELS, baseline=0)
    assert game([0, 0, 1]) == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"segments": np.arange(3)}, ValueError, r"\(3,\).*\(3, 40\).*segments\[\.\.\., None\]"),
        ({"segments": np.zeros((3, 41), int)}, ValueError, r"\(3, 41\).*\(3, 40\)"),
        ({"segments": np.zeros((2, 3, 40), int)}, ValueError, r"\(2, 3, 40\).*\(3, 40\)"),
        ({"segments": CHANNELS / 2}, TypeError, "whole numbers"),
        ({"segments": -1}, ValueError, "no label of 0 or more"),
        ({"baseline": np.zeros(3)}, ValueError, r"baseline has shape \(3,\).*\(3, 40\)"),
        ({"baseline": None}, ValueError, "background="),
        ({"baseline": "mean"}, TypeError, "real numbers"),
        ({"background": SERIES}, ValueError, r"\(count, 3, 40\).*\(3, 40\)"),
        ({"names": ["x", "y"]}, ValueError, "2 names.*3 variables"),
        ({"names": {0: "x", 2: "z"}}, ValueError, "segment 1"),
        ({"x": SERIES * 1j}, TypeError, "hs.connect"),
        ({"x": np.ma.masked_less(SERIES, 0)}, TypeError, "x.filled"),
        ({"x": []}, ValueError, "no number"),
        ({"model": torch.nn.Conv1d(4, 1, 3)}, ValueError, r"shape \(batch, 3, 40\)"),
    ],
)
def test_bad_input_gets_a_plain_message(options, error, message):
    with pytest.raises(error, match=message):
        hs.array(**{"model": total, "x": SERIES, "segments": CHANNELS, "baseline": 0} | options)


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda masks: np.ones((5, 4)), r"\(5, 4\)"),
        (lambda masks: masks.T * 1.0, r"\(3, 1\)"),
        (lambda masks: [[1.0]], r"\(1,\)"),
        (lambda masks: {"a": masks, "b": masks[:1]}, r"\(1, 3\)"),
        (lambda masks: None, r"\(\)"),
    ],
)
def test_a_build_that_returns_the_wrong_number_of_inputs(build, shape):
    with pytest.raises(ValueError, match=rf"masks of shape \([12], 3\).*of shape {shape}"):
        hs.connect(total, build, ["a", "b", "c"])


def test_a_build_is_checked_on_every_batch():
    game = hs.connect(total, lambda masks: masks[:4] * 1.0, ["a", "b", "c"])
    with pytest.raises(ValueError, match=r"\(8, 3\).*\(4, 3\)"):
        hs.explain(game)


@pytest.mark.parametrize("pack", [np.asarray, list, lambda batch: {"x": batch}])
def test_large_inputs_are_built_a_few_at_a_time(pack):
    sizes = []

    def build(masks):
        sizes.append(len(masks))
        return pack(np.broadcast_to(np.float32(0), (len(masks), 1024, 1024)))

    def model(batch):
        return np.zeros(len(batch["x"] if isinstance(batch, dict) else batch))

    hs.explain(hs.connect(model, build, list("abcdef")))
    assert max(sizes) == 4
