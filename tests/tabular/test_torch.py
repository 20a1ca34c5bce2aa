import copy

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
    assert max(sizes) == 4096
