"""Write reference.md from the docstrings of the public names: python docs/reference.py

The public members of a class are those in tests/public_interface.txt.
"""

import inspect
import re
from importlib import import_module
from pathlib import Path

import harsanyi as hs

HERE = Path(__file__).parent
PINNED = (HERE.parent / "tests" / "public_interface.txt").read_text("utf-8").splitlines()
CONSTRUCTED = ("AnyOf", "Game", "MeanField")
SECTIONS = {
    "Whole models": "review distill explain_many Run",
    "Games": "tabular text answer cite image array connect Game learn_baseline perturb",
    "Models": "difference ensemble served",
    "Concepts": "explain summarize Concepts AnyOf shapley_values interaction_index by_order "
    "and_or_graph AndOrGraph",
    "Files and pages": "save load report HarsanyiWarning",
}
MODULES = ("plot", "metrics", "files", "bayes", "papers")
OPENING = """# Reference

Programs written against these names keep working; other attributes are internal. You construct
`Game`, `AnyOf` and `MeanField`, and functions return the other classes. Flags are in
[the command line](command-line.md). `python docs/reference.py` writes this page.
"""


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [part.replace(annotation=part.empty) for part in parameters if part.name != "self"]
    return str(inspect.Signature(bare))


def prose(value):
    """Turn a docstring into paragraphs, with its arguments or attributes as a list."""
    text = re.sub(r"\n {8,}", " ", inspect.getdoc(value) or "")
    text = re.sub(r"^(Args|Attributes|Returns):\n", "", text, flags=re.M)
    return re.sub(r"^ {4}([*\w]+): ", r"- `\1`: ", text, flags=re.M)


def members(kind, prefix):
    """List the pinned members that the class's own docstring does not, with a sentence each."""
    names = (line.removeprefix(prefix) for line in PINNED if line.startswith(prefix))
    for name in dict.fromkeys(name.partition("(")[0] for name in names):
        value = getattr(kind, name, None)
        is_described = inspect.isroutine(value) or isinstance(value, property)
        if is_described and not name.startswith("_") and (text := inspect.getdoc(value)):
            is_call = inspect.isfunction(value) or inspect.ismethod(value)
            first = " ".join(text.split("\n\n")[0].split())
            yield f"- `{name}{signature(value) if is_call else ''}`: {first}"


def entry(name, value, short):
    is_called = not inspect.isclass(value) or name.rpartition(".")[2] in CONSTRUCTED
    if not callable(value):
        return f"### {short}\n\nThe names of the experiments, each with what it reproduces.\n"
    call = signature(value.__init__ if inspect.isclass(value) else value) if is_called else ""
    listed = "\n".join(members(value, f"{name}.")) if inspect.isclass(value) else ""
    parts = [f"### {short}", call and f"`{short}{call}`", prose(value), listed]
    return "\n\n".join(filter(None, parts)) + "\n"


def page():
    parts = [OPENING]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}\n")
        parts += [entry(f"harsanyi.{n}", getattr(hs, n), f"hs.{n}") for n in names.split()]
        if "distill" in names:
            from harsanyi._scorecard import Scorecard

            parts.append(entry("harsanyi.distill(...)", Scorecard, "Scorecard"))
        if "cite" in names:
            from harsanyi._citations import Citations

            parts.append(entry("harsanyi.cite(...)", Citations, "Citations"))
    for short in MODULES:
        module = import_module(f"harsanyi.{short}")
        parts.append(f"## harsanyi.{short}\n\n{prose(module)}\n")
        parts += [
            entry(f"harsanyi.{short}.{name}", getattr(module, name), f"{short}.{name}")
            for name in module.__all__
        ]
    return "\n".join(parts)


if __name__ == "__main__":
    (HERE / "reference.md").write_text(page(), "utf-8")
