"""Every public name, signature and flag is a promise. To add one, run this file as a script."""

import dataclasses
import inspect
import pkgutil
import tempfile
from importlib import import_module
from pathlib import Path

import click
import numpy as np

import harsanyi as hs
from harsanyi._cli import main

PINNED = Path(__file__).with_name("public_interface.txt")
PROTOCOLS = ("__call__", "__contains__", "__getitem__", "__iter__", "__len__")
CONSTRUCTED = ("AnyOf", "Game", "MeanField")  # users get all other classes from functions
ESTIMATOR = ("classes_", "decision_function", "predict", "predict_proba")
DRAWS = ("combine", "draw_range", "halves", "members", "module", "pooled", "regression")
DRAWS += ("replicated", "rows", "weights")


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [part.replace(annotation=part.empty) for part in parameters if part.name != "self"]
    return str(inspect.Signature(bare))


def members(name, kind):
    yield name + (signature(kind.__init__) if kind.__name__ in CONSTRUCTED else "")
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    for member in dict.fromkeys([*(field.name for field in fields), *vars(kind)]):
        if not member.startswith("_") or member in PROTOCOLS:
            value = getattr(kind, member, None)
            yield f"{name}.{member}" + (signature(value) if inspect.isroutine(value) else "")


def names():
    public = [found.name for found in pkgutil.iter_modules(hs.__path__) if found.name[0] != "_"]
    for module in (hs, *(import_module(f"harsanyi.{name}") for name in public)):
        for key in module.__all__:
            name, value = f"{module.__name__}.{key}", getattr(module, key)
            if inspect.isclass(value):
                yield from members(name, value)
            else:
                yield name + (signature(value) if inspect.isfunction(value) else "")


def returned():
    """Objects that users get from functions, each with the attributes that it promises."""
    from torch import nn

    from harsanyi import bayes

    table = hs.tabular(lambda x: x.sum(1), [1.0], background=[[0.0], [0.5]])
    yield "tabular(...)", table, beyond(table, hs.Game)
    learned = hs.learn_baseline(table, steps=1)
    yield "learn_baseline(...)", learned, beyond(learned, hs.Game)
    asked = hs.answer(lambda prompts, _: [-1] * len(prompts), "?", ["a"], answer="a")
    yield "answer(...)", asked, beyond(asked, hs.Game)
    index = hs.interaction_index(hs.explain(table), "SII", order=1)
    yield "interaction_index(...)", index, dir(index)
    network = bayes.load_network(PINNED.parent / "bayes" / "network-format-1.safetensors")
    yield "bayes.load_network(classifier)", network, dir(network)
    bnn = bayes.MeanField(nn.Linear(1, 1))
    yield "bayes.MeanField(...)", bnn, beyond(bnn, nn.Module())
    yield "bayes.MeanField(...).per_draw(...)", bnn.per_draw(2), DRAWS
    for name, model in onnx_models():
        yield name, model, [each for each in ESTIMATOR if getattr(model, each, None) is not None]


def beyond(value, base):
    return set(dir(value)) - set(dir(base))


def onnx_models():
    from skl2onnx import to_onnx
    from sklearn.linear_model import LinearRegression, LogisticRegression
    from sklearn.svm import LinearSVC

    rows = np.float32([[0], [1]])
    kinds = {"classifier": LogisticRegression, "margins": LinearSVC, "regressor": LinearRegression}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        for name, kind in kinds.items():
            path.write_bytes(to_onnx(kind().fit(rows, [0, 1]), rows).SerializeToString())
            yield f"files.load_model(onnx {name})", hs.files.load_model(path)


def attributes():
    for name, value, candidates in returned():
        for member in candidates:
            if not member.startswith("_"):
                found = getattr(value, member)
                call = signature(found) if inspect.isroutine(found) else ""
                yield f"harsanyi.{name}.{member}{call}"


def flags():
    context = click.Context(main)
    commands = {f" {name}": main.get_command(context, name) for name in main.list_commands(context)}
    for name, command in {"": main, **commands}.items():
        for option in command.params:
            choices = "|".join(getattr(option.type, "choices", ()))
            yield f"harsanyi{name} {'/'.join(option.opts)} {choices}".strip()


def interface():
    return sorted({*names(), *attributes(), *flags()})


def test_the_interface_is_the_pinned_one():
    assert interface() == PINNED.read_text("utf-8").splitlines()


def test_the_reference_has_every_function_and_class():
    reference = (PINNED.parent.parent / "docs" / "reference.md").read_text("utf-8").split()
    for line in names():
        name = line.partition("(")[0]
        assert any(name == entry or name.startswith(f"{entry}.") for entry in reference), name


if __name__ == "__main__":
    PINNED.write_text("\n".join(interface()) + "\n", "utf-8")
