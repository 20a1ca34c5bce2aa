import collections
import copy
import types

import numpy as np
import pandas as pd
import pytest
from planted import all_masks
from pytest import approx

import harsanyi as hs

torch = pytest.importorskip("torch")
nn = torch.nn
ROW = np.array([1.0, -2, 0.5, 3])


def network(outputs=3):
    torch.manual_seed(0)
    layers = nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(), nn.Linear(8, outputs)
    return nn.Sequential(*layers)


def outputs(module):
    return copy.deepcopy(module).eval()(torch.tensor(all_masks(4) * ROW).float()).detach().double()


@pytest.mark.parametrize("form", [np.array, torch.tensor, pd.Series, list])
def test_a_module_in_training_is_evaluated_and_left_as_it_was(form):
    module = network()
    module[2].eval()
    modes, state = [part.training for part in module.modules()], copy.deepcopy(module.state_dict())
    found = hs.tabular(module, form(ROW), baseline=0, target=1)(all_masks(4))
    assert found == approx(outputs(module).softmax(1)[:, 1].logit().numpy(), abs=1e-5)
    assert [part.training for part in module.modules()] == modes
    assert all(torch.equal(state[key], value) for key, value in module.state_dict().items())


def test_modes_come_back_after_an_error():
    module = nn.Sequential(nn.Dropout(), nn.Linear(3, 1))
    with pytest.raises(RuntimeError):
        hs.tabular(module, ROW, baseline=0)
    assert module[0].training


def test_one_output_is_a_value_unless_it_is_called_a_logit():
    module = network(1)
    concepts = hs.explain(hs.tabular(module, ROW, baseline=0))
    assert concepts(all_masks(4)) == approx(outputs(module)[:, 0].numpy(), abs=1e-5)
    assert "the model's output" in str(concepts)
    against = hs.explain(hs.tabular(module, ROW, baseline=0, output="logits", target=0))
    assert (against.unit, against.prediction) == ("log-odds", approx(-concepts.prediction))


def test_a_final_softmax_is_seen():
    class Inside(nn.Sequential):
        def forward(self, x):
            return super().forward(x).softmax(-1).squeeze()

    expected = hs.tabular(network(), ROW, baseline=0)(all_masks(4))
    for module in (network().append(nn.Softmax(1)), Inside(*network())):
        game = hs.tabular(module, ROW, baseline=0)
        assert game(all_masks(4)) == approx(expected, abs=1e-5)
        assert game(np.ones(4)) == approx(expected[-1], abs=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_gets_a_warning(dtype):
    torch.manual_seed(0)
    with pytest.warns(UserWarning, match="dominates from order"):
        hs.explain(hs.tabular(nn.Linear(4, 1).to(dtype), ROW, baseline=0.3))


def test_a_function_of_tensors_gets_tensors():
    game = hs.tabular(lambda x: x.prod(dim=1), torch.tensor(ROW), background=torch.zeros(5, 4))
    assert hs.explain(game)[0, 1, 2, 3] == -3


def test_codes_reach_an_embedding_as_integers():
    bag = nn.EmbeddingBag.from_pretrained(torch.arange(5.0)[:, None], mode="sum")
    assert hs.explain(hs.tabular(bag, [3, 4], baseline=1))["x1"] == 3


def test_text_columns_and_wrong_widths_are_named():
    with pytest.raises(ValueError, match="'job' holds none"):
        hs.tabular(nn.Linear(2, 1), {"job": "cook", "age": 3}, baseline={"job": "a", "age": 0})
    with pytest.raises(ValueError, match="4 columns, but the row has 3"):
        hs.tabular(network(), ROW[:3], baseline=0)


def test_a_last_softmax_does_not_saturate():
    module = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Softmax(1))
    module[0].weight.data = torch.tensor([[0.0, 0], [60, 60]])
    concepts = hs.explain(hs.tabular(module, [1.0, 1.0], baseline=0))
    assert [effect for _, effect in concepts] == [60, 60, 0]


def test_a_modules_own_eval_is_called_and_undone():
    class Doubling(nn.Identity):
        factor = 1

        def train(self, mode=True):
            self.factor = 1 if mode else 2
            return super().train(mode)

        def forward(self, x):
            return self.factor * x

    module = nn.Sequential(Doubling())
    assert hs.explain(hs.tabular(module, [3.0], baseline=0))["x0"] == 6
    assert module[0].factor == 1


def test_many_masks_reach_a_module_in_batches_and_come_back_in_order():
    weights, sizes, buffer = torch.arange(1.0, 16), [], torch.empty(4096)

    class Reusing(nn.Module):
        def forward(self, rows):
            sizes.append(len(rows))
            return torch.mv(rows, weights, out=buffer[: len(rows)]).squeeze()

    masks = all_masks(15)[: 16384 + 4097]
    assert hs.tabular(Reusing(), np.ones(15), baseline=0)(masks) == approx(masks @ weights.numpy())
    assert max(sizes) == 2048


Named = collections.namedtuple("Named", ["features", "scores"])


class Packing(nn.Module):
    """Returns its hidden features and its scores, packed by `pack`."""

    def __init__(self, first, pack):
        super().__init__()
        self.first, self.last, self.pack = first, nn.Linear(5, 3), pack

    def forward(self, inputs):
        features = self.first(inputs).tanh()
        return self.pack(features, self.last(features))


ENTRIES = {
    "tabular": (
        lambda: nn.Linear(4, 5),
        lambda model, **options: hs.tabular(model, ROW, baseline=0, **options),
    ),
    "text": (
        lambda: nn.EmbeddingBag(5, 5),
        lambda model, **options: hs.text(
            model, "a b c d", tokenizer={"a": 1, "b": 2, "c": 3, "d": 4}, baseline=0, **options
        ),
    ),
    "image": (
        lambda: nn.Sequential(nn.Flatten(), nn.Linear(4, 5)),
        lambda model, **options: hs.image(model, ROW.reshape(1, 2, 2), grid=2, **options),
    ),
    "connect": (
        lambda: nn.Linear(4, 5),
        lambda model, **options: hs.connect(model, lambda m: m * ROW, list("abcd"), **options),
    ),
}


@pytest.mark.parametrize("entry", ENTRIES)
@pytest.mark.parametrize(
    ("pack", "part", "choices"),
    [
        (lambda a, b: (a, b), 1, "0, 1"),
        (lambda a, b: [a, None, b], -1, "0, 2"),
        (lambda a, b: {"hidden": a, "out": b}, "out", "'hidden', 'out'"),
        (Named, "scores", "'features', 'scores'"),
        (lambda a, b: types.SimpleNamespace(h=a, z=b), "z", "'h', 'z'"),
    ],
)
def test_part_chooses_among_what_a_module_returns(entry, pack, part, choices):
    first, game = ENTRIES[entry]
    module = Packing(first(), lambda features, scores: scores)
    expected = game(module)(all_masks(4))
    module.pack = pack
    assert np.array_equal(game(module, part=part)(all_masks(4)), expected)
    for wrong in (None, 7, "other"):
        with pytest.raises(TypeError, match=f"with part=, which can be {choices}"):
            game(module, part=wrong)


def test_part_reaches_draws_and_gradients():
    from harsanyi import bayes

    module = Packing(nn.Linear(4, 5), lambda features, scores: scores)

    def found(**options):
        drawn = hs.tabular(bayes.MeanField(module, 0.1).predictive(3), ROW, baseline=0, **options)
        plain = hs.tabular(module, ROW, baseline=0, **options)
        return [*drawn(all_masks(4)), hs.learn_baseline(plain, scale=1.0, steps=2).after]

    expected = found()
    module.pack = Named
    assert found(part=1) == expected


def test_part_is_refused_where_there_are_no_parts():
    with pytest.raises(ValueError, match="returns one tensor"):
        hs.tabular(network(), ROW, baseline=0, part=0)
    with pytest.raises(TypeError, match="what a torch module returns"):
        hs.tabular(lambda rows: (rows, rows), ROW, baseline=0, part=0)


def seeded_in_every_call(rows):
    """Looks repeatable, but a row's noise follows from its place in the batch."""
    return rows.sum(1) + np.random.default_rng(0).normal(0, 0.3, len(rows))


class Reseeding(nn.Module):
    def forward(self, rows):
        noise = torch.randn(len(rows), generator=torch.Generator().manual_seed(0))
        return rows.sum(1) + 0.3 * noise


@pytest.mark.parametrize(
    "game",
    [
        lambda: hs.Game(seeded_in_every_call, list("abcdef")),
        lambda: hs.Game(lambda m: np.stack([seeded_in_every_call(m)] * 2), list("abcdef")),
        lambda: hs.tabular(seeded_in_every_call, np.ones(6), baseline=0),
        lambda: hs.tabular(Reseeding(), np.ones(6), baseline=0),
        lambda: hs.tabular(nn.BatchNorm1d(4, track_running_stats=False), ROW, baseline=0),
        lambda: hs.connect(seeded_in_every_call, lambda masks: masks * 2.0, list("abcdef")),
    ],
)
def test_a_model_that_is_seeded_in_every_call_gets_a_warning(game):
    with pytest.warns(hs.HarsanyiWarning, match="batch") as caught:
        concepts = hs.explain(game())
    assert [str(warning.message) for warning in caught] == list(concepts.notes)


@pytest.mark.filterwarnings("error")
def test_noise_that_is_drawn_once_gets_no_warning():
    weights = np.random.default_rng(0).normal(size=6)
    hs.explain(hs.Game(lambda masks: np.tanh(masks @ weights), list("abcdef")))
