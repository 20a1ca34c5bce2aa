"""Every public name, signature and flag is a promise, and public_interface.txt lists them.

To add a function or a flag, run this file as a script. To promise an attribute, first add its name
to the list.
"""

import inspect
import runpy
import tempfile
from importlib import import_module
from pathlib import Path

import click
import numpy as np

import harsanyi as hs
from harsanyi._cli import main

PINNED = Path(__file__).with_name("public_interface.txt")
DOCS = PINNED.parent.parent / "docs"
MODULES = [f"harsanyi{name}" for name in ("", ".bayes", ".files", ".metrics", ".papers", ".plot")]
CONSTRUCTED = ("AnyOf", "Game", "MeanField")  # users get all other classes from functions


def signature(value):
    if not (inspect.isroutine(value) and callable(value)):
        return ""
    parameters = inspect.signature(value).parameters.values()
    bare = [part.replace(annotation=part.empty) for part in parameters if part.name != "self"]
    return str(inspect.Signature(bare))


def exported():
    for module in map(import_module, MODULES):
        yield from ((f"{module.__name__}.{key}", getattr(module, key)) for key in module.__all__)


def returned():
    """Objects that users get from functions, whose classes have no public name."""
    from torch import nn

    from harsanyi import bayes

    rows = np.random.default_rng(0).normal(size=(40, 1))
    table = hs.tabular(lambda x: x.sum(1), [1.0], background=rows)
    yield "tabular(...)", table
    yield "learn_baseline(...)", hs.learn_baseline(table, steps=1)
    yield "interaction_index(...)", hs.interaction_index(hs.explain(table), "SII", order=1)
    yield "distill(...)", hs.distill(lambda x: x.sum(1), rows)
    yield "review(...).audit(...)", hs.review(lambda x: x.sum(1), rows).audit("x0")
    asked = (lambda prompts, _: [[("a", -1.0)]] * len(prompts), "?", ["a"])
    yield "answer(...)", hs.answer(*asked, answer="a")
    yield "cite(...)", hs.cite(*asked, answer="a")
    network = bayes.load_network(PINNED.parent / "bayes" / "network-format-1.safetensors")
    yield "bayes.load_network(...)", network
    yield "bayes.MeanField(...)", bayes.MeanField(nn.Linear(1, 1))
    yield from onnx_models()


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


def members(name, owner):
    """The promised attributes that a class or an object still has, with their signatures."""
    lines = PINNED.read_text("utf-8").splitlines()
    rests = (line.removeprefix(f"{name}.") for line in lines if line.startswith(f"{name}."))
    for member in {rest.partition("(")[0] for rest in rests}:
        if member in getattr(owner, "__dataclass_fields__", ()) or hasattr(owner, member):
            yield f"{name}.{member}{signature(getattr(owner, member, None))}"


def names():
    for name, value in exported():
        is_constructed = name.rpartition(".")[2] in CONSTRUCTED
        yield name + signature(value.__init__ if is_constructed else value)
        yield from members(name, value) if inspect.isclass(value) else ()
    for name, value in returned():
        yield from members(f"harsanyi.{name}", value)


def flags():
    context = click.Context(main)
    commands = {f" {name}": main.get_command(context, name) for name in main.list_commands(context)}
    for name, command in {"": main, **commands}.items():
        for option in command.params:
            choices = "|".join(getattr(option.type, "choices", ()))
            yield f"harsanyi{name} {'/'.join(option.opts)} {choices}".strip()


def interface():
    return sorted({*names(), *flags()})


def test_the_interface_is_the_pinned_one():
    assert interface() == PINNED.read_text("utf-8").splitlines()


def test_the_reference_is_up_to_date_and_has_every_function_and_class():
    reference = (DOCS / "reference.md").read_text("utf-8")
    assert runpy.run_path(DOCS / "reference.py")["page"]() == reference
    for name, value in exported():
        short = name.removeprefix("harsanyi.")
        assert inspect.ismodule(value) or f"{short}\n" in reference, name


if __name__ == "__main__":
    PINNED.write_text("\n".join(interface()) + "\n", "utf-8")
