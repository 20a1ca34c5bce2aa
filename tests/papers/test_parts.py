"""The networks, games and measures from which the experiments are built."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import harsanyi as hs
from harsanyi import bayes
from harsanyi.papers import _games, _measures, _results
from harsanyi.papers._data import LabelledRows
from harsanyi.papers._experiments import faithfulness, noise
from harsanyi.papers._lab import Lab
from harsanyi.papers._networks import build

pytestmark = pytest.mark.filterwarnings("ignore::harsanyi.bayes.CollapseWarning")

LAYER = 100 * 100 + 100


@pytest.mark.parametrize(
    ("name", "shape", "outputs", "weights"),
    [
        ("MLP-2", (12,), 2, 1300 + 202),
        ("MLP-5", (1, 28, 28), 10, 78_500 + 3 * LAYER + 1010),
        ("MLP-8", (12,), 2, 1300 + 6 * LAYER + 202),
        ("ResMLP-5", (12,), 1, 1300 + 3 * LAYER + 101),
        ("LeNet", (3, 32, 32), 10, 62_006),
        ("ResNet-20", (3, 32, 32), 10, 272_474),
        ("LSTM", (50,), 2, 5000 + 2 * 8 * LAYER + 202),
        ("CNN", (50,), 2, 5000 + (3 + 4 + 5) * 100 * 100 + 300 + 602),
    ],
)
def test_networks_have_their_sizes_and_follow_the_seed(name, shape, outputs, weights):
    state = torch.get_rng_state()
    networks = [build(name, shape, outputs, seed).eval() for seed in (0, 0, 1)]
    assert torch.equal(state, torch.get_rng_state())
    assert sum(weight.numel() for weight in networks[0].parameters()) == weights
    one_word = torch.ones(3, 1, dtype=torch.long)
    x = one_word if name in ("LSTM", "CNN") else torch.ones(3, *shape)
    first, again, other = (network(x) for network in networks)
    assert first.shape == (3, outputs)
    assert torch.equal(first, again) and not torch.equal(first, other)


@pytest.mark.parametrize("name", ["tv_news", "mnist"])
def test_an_attacked_game_keeps_the_clean_baseline(name, tmp_path):
    lab = Lab("tiny", tmp_path, [name])
    dnn = lab.train(lab.datasets[0], _games.ICML_MODELS[name], "DNN")
    rows = dnn.data.test[:1]
    (clean,) = _games.shifted_games(dnn, rows)
    (moved,) = _games.shifted_games(dnn, rows, change=np.full_like(rows.X, 0.1))
    np.testing.assert_allclose(clean.baseline, rows.X[0] - 0.5 * np.sign(rows.X[0]), atol=1e-6)
    empty, full = _measures.all_masks(len(clean.names))[[0, -1]]
    assert moved.names == clean.names and len(clean.names) == (12 if name == "mnist" else 10)
    assert moved(empty) == pytest.approx(clean(empty)) and moved(full) != clean(full)


def test_an_interrupted_training_resumes_and_then_is_only_loaded(monkeypatch, tmp_path):
    def weights(cache):
        lab = Lab("tiny", tmp_path / cache, ["census"])
        return lab.train(lab.datasets[0], "MLP-8", "BNN", epochs=3).model.mu

    whole, fit, steps = weights("whole"), bayes.fit, []
    with monkeypatch.context() as patch:
        patch.setattr(
            bayes, "fit", lambda *given, **options: fit(*given, **options | {"epochs": 1})
        )
        assert not torch.equal(weights("broken"), whole)
    step = torch.optim.Adam.step
    monkeypatch.setattr(torch.optim.Adam, "step", lambda self: steps.append(step(self)))
    for _ in range(2):
        assert torch.equal(weights("broken"), whole)
        assert len(steps) == 2


@given(st.integers(0, 1000), st.integers(0, 15))
def test_squared_error_is_the_brute_force_one(seed, count):
    values, names = np.random.default_rng(seed).normal(size=16), "abcd"
    concepts = hs.explain(hs.Game(lambda masks: values[masks @ [1, 2, 4, 8]], list(names)))
    terms = _measures.strongest(concepts, count)
    either = {hs.AnyOf("b", "d"): 0.5}
    errors = []
    for code in range(16):
        present = {name for bit, name in enumerate(names) if code >> bit & 1}
        inside = sum(effect for key, effect in terms.items() if present.issuperset(key))
        errors.append(values[code] - values[0] - inside - 0.5 * bool(present & {"b", "d"}))
    error = _measures.squared_error(terms | either, concepts)
    assert error == pytest.approx(np.mean(np.square(errors)))
    np.testing.assert_allclose(np.abs([*terms.values()]), _measures.strengths(concepts)[:count])


def test_a_measurement_that_was_cut_off_is_made_again(tmp_path):
    lab = Lab("tiny", tmp_path, ["tv_news"])
    score = lab.train(lab.datasets[0], "MLP-2", "normal").score
    (stored,) = (tmp_path / "measurements").iterdir()
    stored.write_bytes(stored.read_bytes()[:20])
    assert lab.train(lab.datasets[0], "MLP-2", "normal").score == score


def test_the_probe_learns_and_masks_whole_words(tmp_path):
    from transformers import BertTokenizer, DistilBertConfig, DistilBertModel

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "film", "go", "##od", "bad"]
    tokenizer = BertTokenizer(vocab={word: index for index, word in enumerate(words)})
    tokenizer.save_pretrained(tmp_path)
    torch.manual_seed(0)
    config = DistilBertConfig(vocab_size=len(words), dim=16, hidden_dim=16, n_layers=1, n_heads=1)
    DistilBertModel(config).save_pretrained(tmp_path)
    lab = Lab("tiny", tmp_path, ["sst2"])
    trained = lab.train(lab.datasets[0], "DistilBERT", "frozen", source=str(tmp_path), epochs=300)
    assert trained.score > 0.8
    (game,) = _games.sentence_games(trained, LabelledRows(np.array(["a good film"]), np.array([1])))
    logits = trained.model(torch.tensor([[5, 4, 4, 6]]))[0].detach()
    assert game([True, False, True]) == pytest.approx(float(logits[1] - logits[0]), abs=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_and_or_function_is_true_where_it_has_concepts(seed):
    function, X = faithfulness._and_or(seed), _measures.all_masks(10)
    assert function(X).tolist() == [bool(function.concepts(x)) for x in X]
    for clause in function.products:
        assert len(function.concepts(np.isin(range(10), clause))) == 1


def test_independent_noise_doubles_the_variance_with_each_order():
    errors = np.random.default_rng(0).normal(size=(4000, 64))
    game = hs.Game(lambda masks: errors[:, masks @ (1 << np.arange(6))], list("abcdef"))
    growth = noise._growth(hs.by_order(game).reset_index())
    assert growth["variance"] == pytest.approx(2, rel=0.03)


def test_the_spread_is_over_seeds():
    frame = pd.DataFrame({"data": [*"aaaab"], "seed": [0, 0, 1, 2, 0], "x": [0, 2, 2, 3, 7.0]})
    table = _results.summary(frame, ["data"], {"x": "{:.1f}"})
    assert table.to_numpy().tolist() == [["a", "2.0 ± 1.0"], ["b", "7.0"]]


@given(st.lists(st.text('[]{}\n ,"é') | st.integers(), min_size=1, max_size=4))
def test_writing_a_row_to_a_line_changes_no_value(tmp_path_factory, row):
    path = tmp_path_factory.mktemp("result") / "result.json"
    _results.write(path, {"format": 1, "numbers": {}, "row": row})
    assert _results.read(path)["row"] == row


def test_the_closed_form_attack_trains_as_autograd_does(tmp_path):
    lab = Lab("tiny", tmp_path, ["census"])
    trained = lab.train(lab.datasets[0], "MLP-2", "adversarial", epochs=2, batch_size=50)
    rows, network = trained.data.train, trained.untrained().model
    bayes.fit(network, rows.X, rows.y, **trained.plan.options)
    torch.testing.assert_close(trained.model.state_dict(), network.state_dict())


def test_stages_are_the_trainings_of_so_many_epochs(tmp_path):
    staged, apart = (Lab("tiny", tmp_path / name, ["census"]) for name in "ab")
    stages = staged.stages(staged.datasets[0], "MLP-2", "BNN", 0, [1, 3])
    for epochs, stage in stages.items():
        whole = apart.train(apart.datasets[0], "MLP-2", "BNN", epochs=epochs)
        assert torch.equal(stage.model.mu, whole.model.mu)


def test_planted_orders_are_equally_common_and_their_effects_are_read_back():
    rows, effects = noise._planted_orders(4000).train, [1.0, 0.5, -2.0, 0.0, 3.0, 0.25]
    active = np.array([(rows.X[:, members] > 0).all(1) for members in noise._CONCEPTS])
    assert active.mean(1) == pytest.approx([0.5] * 6, abs=0.04)
    assert np.array_equal(active.sum(0) - 3, rows.y)

    def model(signs):
        x = (signs + 1) / 2
        ands = (
            u * x[:, members].prod(1) for u, members in zip(effects, noise._CONCEPTS, strict=True)
        )
        return sum(ands) + x[:, -2] * x[:, -1]

    assert noise._planted_dividends(model, rows.X[:3]).mean((1, 2)) == pytest.approx(effects)


def test_fixed_noise_stays_fixed_while_the_means_learn(tmp_path):
    data = noise._planted_orders(160)
    trained = Lab("tiny", tmp_path).train(data, "MLP-2 without dropout", "fixed noise", sigma=0.2)
    assert list(trained.model.layer_sigmas().values()) == pytest.approx([0.2] * 2)
    assert not torch.equal(trained.model.mu, trained.untrained().model.mu)
