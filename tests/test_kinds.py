"""One list of checks, run over every kind of game in kinds.py."""

import inspect
import pkgutil
from importlib import import_module
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from markupsafe import escape
from matplotlib.figure import Figure

import harsanyi as hs
from harsanyi._core.game import Game
from harsanyi._core.lattice import mask_range
from harsanyi._masking.maskers import Masker

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")
import kinds  # noqa: E402

ROUNDING = {"rtol": 1e-4, "atol": 1e-4}  # of float32 networks


def fingerprint(value):
    if isinstance(value, torch.nn.Module):
        parts = [(part.training, len(part._forward_hooks)) for part in value.modules()]
        weights = [(each.requires_grad, each.grad is None) for each in value.parameters()]
        return parts, weights, fingerprint(value.state_dict())
    if isinstance(value, dict | tuple):
        return list(map(fingerprint, value.values() if isinstance(value, dict) else value))
    if hasattr(value, "to_csv"):  # the pickle of a frame also holds its caches
        return value.to_csv(), str(value.dtypes)
    return joblib.hash(value.numpy() if torch.is_tensor(value) else value)


def surroundings(kind):
    """The user's model and data, and the global random states."""
    return fingerprint((*kind.held, torch.get_rng_state(), np.random.get_state()))  # noqa: NPY002


@pytest.fixture(scope="module")
def cases():
    """Each kind is made and explained once, when it is first wanted."""
    made = {}

    def case(name):
        if name not in made:
            with torch.random.fork_rng():
                torch.manual_seed(0)
                kind = kinds.KINDS[name]()
                before, game = surroundings(kind), kind.make()
                concepts = hs.explain(game)
                untouched = surroundings(kind) == before
            masks = mask_range(0, 1 << len(game.names), len(game.names))
            made[name] = SimpleNamespace(
                kind=kind, game=game, concepts=concepts, masks=masks, untouched=untouched
            )
        return made[name]

    return case


@pytest.fixture(params=kinds.KINDS)
def case(request, cases):
    return cases(request.param)


def test_the_full_mask_is_the_models_own_output(case):
    value = case.game(case.masks[-1])
    assert np.shape(value) == np.shape(case.kind.own)
    np.testing.assert_allclose(value, case.kind.own, **ROUNDING)
    np.testing.assert_allclose(case.concepts.prediction, np.mean(case.kind.own), **ROUNDING)


def test_the_concepts_give_back_every_mask(case):
    values = np.atleast_2d(case.game(case.masks))
    assert np.ptp(values, axis=1).min() > 0.01, "the entry's model must respond to masking"
    assert case.concepts.exact and case.concepts.names == case.game.names
    assert (case.concepts.draws or 1) == len(values)
    np.testing.assert_allclose(case.concepts(case.masks), values.mean(axis=0), **ROUNDING)


def test_batches_do_not_change_values(case):
    together = case.game(case.masks)
    alone = np.stack([case.game(mask) for mask in case.masks], axis=-1)
    np.testing.assert_allclose(alone, together, **ROUNDING)
    picks = np.random.default_rng(0).integers(len(case.masks), size=37)
    np.testing.assert_allclose(case.game(case.masks[picks]), together[..., picks], **ROUNDING)


def test_use_leaves_game_model_and_masks_unchanged(case):
    assert case.untouched
    game, masks = case.game, case.masks.copy()
    before = surroundings(case.kind), repr(game), fingerprint(getattr(game, "baseline", None))
    game(masks), hs.by_order(game)
    if isinstance(baseline := getattr(game, "baseline", None), np.ndarray | torch.Tensor):
        baseline += 1
    assert hs.explain(game) == case.concepts
    after = surroundings(case.kind), repr(game), fingerprint(getattr(game, "baseline", None))
    assert after == before and (masks == case.masks).all()


def test_the_same_call_gives_the_same_result(case):
    assert hs.explain(case.kind.make()) == case.concepts


def test_the_result_saves_loads_and_prints(case, tmp_path):
    for result in (case.concepts, hs.summarize(case.concepts, gates="and-or")):
        hs.save(result, tmp_path / "result.npz")
        loaded = hs.load(tmp_path / "result.npz")
        assert loaded == result
        assert (str(loaded), loaded.to_json()) == (str(result), result.to_json())
        assert hs.shapley_values(loaded).sum() == pytest.approx(result.prediction - result[()])


def test_the_result_plots_and_reports(case, tmp_path):
    summary = hs.summarize(case.concepts, gates="and-or", size=4)
    subject = summary.subject
    plots = [hs.plot.bars, hs.plot.waterfall, hs.plot.graph]
    if subject.text or subject.picture is not None:
        plots.append(hs.plot.highlight)
    for plot in plots:
        assert plot(summary, ax=Figure().add_subplot()).has_data()
    # The page's two curves are slow to lay out, and alike for every kind of game.
    summary = summary.with_fidelity(curve=None).with_origin(profile=None)
    page = hs.report(summary, tmp_path / "page.html").read_text("utf-8")
    assert all(f'data-variable="{i}"' in page for i in range(len(summary.names)))
    assert escape(subject.baseline) in page


def test_every_function_that_makes_a_game_has_an_entry():
    for name in hs.__all__:
        returned = getattr(getattr(hs, name), "__annotations__", {}).get("return", "")
        if getattr(returned, "__name__", str(returned)).endswith("Game"):
            assert f"hs.{name}(" in inspect.getsource(kinds), f"Add hs.{name} to tests/kinds.py."


def descendants(base):
    for child in base.__subclasses__():
        yield from (child, *descendants(child))


def parts_of(value, depth=6):
    """An object of the library, and those that it holds."""
    if depth and type(value).__module__.startswith("harsanyi."):
        yield value
        for part in getattr(value, "__dict__", {}).values():
            yield from parts_of(part, depth - 1)


def test_every_class_of_games_and_of_maskers_has_an_entry(cases):
    """Those with a leading underscore only wrap others for one step of an algorithm."""
    for module in pkgutil.walk_packages(hs.__path__, "harsanyi."):
        if module.name.split(".")[1] not in ("__main__", "_cli", "papers"):
            import_module(module.name)
    games = [cases(name).game for name in kinds.KINDS]
    met = [part for game in games if isinstance(game, hs.Game) for part in parts_of(game)]
    missing = [
        each.__name__
        for each in (*descendants(Game), *descendants(Masker))
        if each.__module__.startswith("harsanyi.") and not each.__name__.startswith("_")
        if not any(isinstance(part, each) for part in met)
    ]
    assert not missing, f"Add an entry to tests/kinds.py that uses {missing}."
