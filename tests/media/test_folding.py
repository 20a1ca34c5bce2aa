import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import harsanyi as hs
from harsanyi._core.lattice import mask_range

torch = pytest.importorskip("torch")
nn = torch.nn
from harsanyi import bayes  # noqa: E402
from harsanyi._masking import networks  # noqa: E402
from harsanyi._masking.maskers import ArrayMasker  # noqa: E402

MASKS = mask_range(0, 512, 9)


def mlp(first=nn.Linear, **options):
    inner = nn.Sequential(nn.Dropout(), first(144, 8, **options), nn.ReLU(inplace=True))
    return nn.Sequential(nn.Flatten(), inner, nn.BatchNorm1d(8), nn.Linear(8, 2)).eval()


def by_hand(model, game, masks=MASKS):
    with torch.no_grad():
        logits = model(torch.as_tensor(game.masker(masks)))
    return (logits[..., 1] - logits[..., 0]).numpy()


@pytest.fixture
def built(monkeypatch):
    """The sizes of the batches of whole inputs that were built, past the first probes."""
    sizes, build = [], networks.Selection.__call__

    def counted(self, masks):
        sizes.extend([len(masks)] * (len(masks) > 3))
        return build(self, masks)

    monkeypatch.setattr(networks.Selection, "__call__", counted)
    return sizes


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize(
    "options",
    [{}, {"grid": 6, "sample": 9}, {"segments": np.arange(144).reshape(12, 12) % 10 - 1}],
)
def test_the_fold_equals_the_plain_path(options, bias, built):
    model = mlp(bias=bias)
    game = hs.image(model, torch.randn(1, 12, 12), target=1, **options)
    np.testing.assert_allclose(game(MASKS), by_hand(model, game), atol=1e-5)
    assert not built


@pytest.mark.parametrize("kind", ["per_draw", "predictive"])
def test_bayesian_draws_fold(kind, built):
    model = getattr(bayes.MeanField(mlp(), sigma=0.1), kind)(5)
    game = hs.image(model, torch.randn(1, 12, 12), target=1)
    np.testing.assert_allclose(game(MASKS), by_hand(model, game), atol=1e-5)
    assert hs.by_order(game).strength.gt(0).all()
    assert not built


def test_a_layer_used_twice_gets_its_draw_both_times(built):
    layer = nn.Linear(144, 144)
    network = nn.Sequential(nn.Flatten(), layer, nn.Tanh(), layer, nn.Linear(144, 2))
    model = bayes.MeanField(network, sigma=0.1).per_draw(2)
    game = hs.image(model, torch.randn(12, 12), target=1)
    np.testing.assert_allclose(game(MASKS), by_hand(model, game), atol=1e-4)
    assert not built


def test_wide_rows_in_groups_fold_and_narrow_ones_do_not(built):
    model, row = mlp()[1:], torch.randn(144)
    groups = {f"g{i}": range(16 * i, 16 * i + 16) for i in range(9)}
    game = hs.tabular(model, row, baseline=0, groups=groups, target=1)
    np.testing.assert_allclose(game(MASKS), by_hand(model, game), atol=1e-5)
    assert not built
    hs.tabular(nn.Linear(9, 2), row[:9], baseline=0)(MASKS)
    assert built == [512]


def test_a_patch_at_its_baseline_has_no_effect_at_all():
    image = torch.randn(12, 12)
    image[:4, :4] = 0.3
    values = hs.image(mlp(), image, baseline=0.3)(MASKS)
    assert (values[::2] == values[1::2]).all()


def test_the_fold_follows_later_changes_of_the_weights():
    model = mlp()
    game = hs.image(model, torch.randn(12, 12), target=1)
    game(MASKS)
    model[1][1].weight.data.neg_()
    np.testing.assert_allclose(game(MASKS), by_hand(model, game), atol=1e-5)


class Squared(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs.square())


class Rectified(nn.Sequential):
    def forward(self, inputs):
        return super().forward(inputs.relu())


@pytest.mark.parametrize(
    "change", ["layer", "container", "hook", "global hook", "patch", "earlier"]
)
def test_anything_unusual_takes_the_plain_path(change, built, request):
    def rectify(module, args):
        return args[0].relu()

    model = mlp(Squared) if change == "layer" else mlp()
    model = Rectified(*model) if change == "container" else model
    model = nn.Sequential(nn.ReLU(), model) if change == "earlier" else model
    game = hs.image(model, torch.randn(12, 12), target=1)
    if change == "hook":
        model[1].register_forward_pre_hook(rectify)
    elif change == "global hook":
        request.addfinalizer(nn.modules.module.register_module_forward_pre_hook(rectify).remove)
    elif change == "patch":
        model[0].forward = lambda inputs: inputs.flatten(1).relu()
    np.testing.assert_allclose(game(MASKS), by_hand(model, game), atol=1e-5)
    assert built


def test_nan_reaches_only_the_masks_that_keep_it():
    class Clean(nn.Module):
        def forward(self, features):
            return features.nan_to_num()

    model, image = nn.Sequential(mlp(), Clean()), torch.randn(12, 12)
    image[0, 0] = torch.nan
    game = hs.image(model, image, baseline=0, target=1)
    np.testing.assert_allclose(game(MASKS), by_hand(model, game), atol=1e-5)
    assert game(MASKS)[::2].all()


@given(n=st.integers(1, 40), seed=st.integers(0, 99))
def test_tables_of_rows_select_exactly(n, seed):
    rng = np.random.default_rng(seed)
    point, baseline = rng.normal(size=(2, 3, 8, 8)).astype(np.float32)
    point[0, 0, :2], baseline[1, 1, 1] = (np.nan, np.inf), np.nan
    owner = rng.permutation(np.arange(64) % (n + 2) - 2).reshape(1, 8, 8)
    masker, masks = ArrayMasker(point, baseline, owner), rng.random((256, n)) < 0.5
    select = networks.Selection(masker, torch.tensor(point), torch.tensor(baseline))
    np.testing.assert_array_equal(select(masks), masker(masks))
    assert "_table" in vars(select)
