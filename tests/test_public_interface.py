"""Every public name, signature and flag is a promise. To add one, run this file as a script."""

import dataclasses
import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

import click

import harsanyi as hs
from harsanyi._cli import main

PINNED = Path(__file__).with_name("public_interface.txt")
PROTOCOLS = ("__call__", "__contains__", "__getitem__", "__iter__", "__len__")
CONSTRUCTED = ("AnyOf", "Game", "MeanField")  # users get all other classes from functions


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


def test_the_reference_has_every_function_and_class():
    reference = (PINNED.parent.parent / "docs" / "reference.md").read_text("utf-8").split()
    for line in names():
        name = line.partition("(")[0]
        assert any(name == entry or name.startswith(f"{entry}.") for entry in reference), name


if __name__ == "__main__":
    PINNED.write_text("\n".join(interface()) + "\n", "utf-8")
