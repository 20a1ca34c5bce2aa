"""`harsanyi answer`: the sources behind a language model's answer."""

import json
import re
from pathlib import Path
from typing import Any

import click

import harsanyi as hs
from harsanyi._cli import console
from harsanyi._cli.explaining import media_model, plain_errors
from harsanyi._cli.result_options import COUNT, FILE, check_forms, check_outputs, result_options

_FOR_ANSWER = ("answer", "template", "separator", "chat", "tokenizer", "max_new_tokens")
_FOR_EXPLAIN = ("budget", "seed")
_FOR_SUMMARY = ("size", "r2", "gates", "max_order")
_BREAKS = {"lines": r"\n", "paragraphs": r"\n\s*\n"}


def _unescaped(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    return text and text.replace("\\n", "\n")


@click.command(short_help="Explain a language model's answer by its sources.")
@click.argument("model")
@click.argument("question")
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--source", metavar="TEXT", multiple=True, help="A passage, not FILES. Repeatable.")
@click.option(
    "--split",
    type=click.Choice(["sentences", "lines", "paragraphs"]),
    help="How to cut one text file into sources; by default, sentences.",
)
@click.option("--answer", metavar="TEXT", help="The answer to explain; by default, the model's.")
@click.option("--span", metavar="PHRASE", multiple=True, help="A part of the answer. Repeatable.")
@click.option(
    "--template",
    metavar="TEXT",
    callback=_unescaped,
    help="The prompt, with {context} and {question}. \\n is a line break.",
)
@click.option(
    "--separator",
    metavar="TEXT",
    default=" ",
    callback=_unescaped,
    help="What joins sources; by default, a space. \\n is a line break.",
)
@click.option("--chat/--no-chat", default=True, help="Wrap the prompt in the chat template.")
@click.option("--tokenizer", metavar="NAME", help="By default, the model's own.")
@click.option(
    "--max-new-tokens",
    type=COUNT,
    metavar="N",
    default=128,
    show_default=True,
    help="The longest answer to generate.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
@click.option("--html", type=FILE, help="Write a page.")
@click.option("--out", type=FILE, help="Save the result as an .npz file.")
@result_options(gates="and-or")
@click.option("--trust", is_flag=True, help="Load a pickled model, which can run any code.")
def answer(model: str, question: str, files: tuple[Path, ...], **options: Any) -> None:
    """Show which sources an answer needs together, and which back each other up.

    \b
      harsanyi answer google/flan-t5-base "Who built it?" notes.txt --html why.html
      harsanyi answer served.py:score "Who built it?" a.txt b.txt --answer "Ada"

    MODEL is a Hugging Face name or folder, or file.py:name. Each of several FILES is one source.
    One file is cut into sources, unless it is JSON with a list of passages or an object of named
    ones. With several --span, the files written are numbered, as in why-1.html.
    """
    if bool(files) == bool(options["source"]):
        raise click.UsageError("Give the sources either as FILES or with --source.")
    if options["split"] and (len(files) != 1 or _is_json(files[0])):
        raise click.UsageError("--split needs one text file.")
    spans = list(options["span"]) or [None]
    saved, pages = (_numbered(options[name], len(spans)) for name in ("out", "html"))
    check_outputs([*saved, *pages], model, files)
    check_forms(options["out"], options["html"])
    with plain_errors():
        sources = options["source"] or _read_sources(files, options["split"])
        loaded = media_model(model, trust=options["trust"])
        games = hs.answer(loaded, question, sources, span=spans, **_some(options, _FOR_ANSWER))
        wholes = [hs.explain(game, **_some(options, _FOR_EXPLAIN)) for game in games]
        summaries = [hs.summarize(whole, **_some(options, _FOR_SUMMARY)) for whole in wholes]
        console.show(_printed(summaries, options["as_json"]))
        kept = wholes if options["keep"] == "all" else summaries
        for path, result in zip(saved, kept, strict=False):
            hs.save(result, path)
            click.echo(f"Wrote {path}", err=True)
        for path, summary in zip(pages, summaries, strict=False):
            click.echo(f"Wrote {hs.report(summary, path)}", err=True)


def _some(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: options[name] for name in names}


def _printed(summaries: list["hs.Concepts"], as_json: bool) -> str:
    if not as_json:
        return "\n\n".join(map(str, summaries))
    documents = [summary.to_json().rstrip() for summary in summaries]
    return documents[0] if len(documents) == 1 else "[" + ",\n".join(documents) + "]"


def _numbered(path: Path | None, count: int) -> list[Path]:
    if path is None:
        return []
    return [path] if count == 1 else [path.with_stem(f"{path.stem}-{i + 1}") for i in range(count)]


def _read_sources(files: tuple[Path, ...], split: str | None) -> Any:
    if len(files) > 1:
        if len(set(files)) < len(files):
            raise ValueError("A file is named twice. Name each source once.")
        apart = len({path.name for path in files}) == len(files)
        return {path.name if apart else str(path): _read(path).strip() for path in files}
    text = _read(files[0])
    if _is_json(files[0]):
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            raise ValueError(f"{files[0]} is not valid JSON: {error}.") from None
    if split not in _BREAKS:
        return text
    return [piece.strip() for piece in re.split(_BREAKS[split], text) if piece.strip()]


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _read(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text at byte {error.start}. Save it as plain text in UTF-8."
        ) from None
    if not text.strip():
        raise ValueError(f"{path} is empty. Give files that hold the sources' text.")
    return text
