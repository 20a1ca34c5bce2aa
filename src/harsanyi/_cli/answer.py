"""`harsanyi answer`: the sources behind each sentence of a language model's answer."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

import harsanyi as hs
from harsanyi._cli import console
from harsanyi._cli.model_options import media_model, some_model_options
from harsanyi._cli.result_options import COUNT, FILE, check_forms, check_outputs, result_options

_FOR_ANSWER = ("answer", "template", "separator", "chat", "tokenizer", "max_new_tokens")
_FOR_SERVER = ("concurrency", "timeout", "retries")
_FOR_EXPLAIN = ("budget", "seed")
_FOR_SUMMARY = ("size", "r2", "gates", "max_order")
_BREAKS = {"lines": r"\n", "paragraphs": r"\n\s*\n"}


def _unescaped(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    return text and text.replace("\\n", "\n")


@click.command(short_help="Explain a language model's answer by its sources.")
@click.argument("model")
@click.argument("question")
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--url", metavar="URL", help="An OpenAI-compatible server, which has MODEL.")
@click.option("--source", metavar="TEXT", multiple=True, help="A passage, not FILES. Repeatable.")
@click.option(
    "--split",
    type=click.Choice(["sentences", "lines", "paragraphs"]),
    help="How to cut one text file into sources; by default, sentences.",
)
@click.option("--answer", metavar="TEXT", help="The answer to explain; by default, the model's.")
@click.option(
    "--span", metavar="PHRASE", multiple=True, help="Show the concepts of this part. Repeatable."
)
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
@click.option(
    "--tokenizer",
    metavar="NAME",
    help="By default, the model's own. With --url, it gives the chat template.",
)
@click.option(
    "--max-new-tokens",
    type=COUNT,
    metavar="N",
    default=128,
    show_default=True,
    help="The longest answer to generate.",
)
@click.option("--concurrency", type=COUNT, metavar="N", default=4, help="Requests at once; 4.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    metavar="SECONDS",
    default=120,
    help="The longest wait for a reply; 120.",
)
@click.option(
    "--retries", type=click.IntRange(0), metavar="N", default=5, help="For each request; 5."
)
@click.option("--cache", type=FILE, help="Keep the server's replies in this file, and use them.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the text.")
@click.option("--html", type=FILE, help="Write a page.")
@click.option("--out", type=FILE, help="Save the concepts of the whole answer as an .npz file.")
@result_options(gates="and-or")
@some_model_options("minus", "trust")
def answer(model: str, question: str, files: tuple[Path, ...], **options: Any) -> None:
    """Show each sentence's sources, which are needed together, and which back each other up.

    \b
      harsanyi answer google/flan-t5-base "Who built it?" notes.txt --html why.html
      harsanyi answer --url http://localhost:8000/v1 MODEL "Who built it?" notes.txt
      harsanyi answer served.py:score "Who built it?" a.txt b.txt --answer "Ada"

    MODEL is a Hugging Face name or folder, file.py:name, or with --url the model's name on that
    server, whose key is read from OPENAI_API_KEY. QUESTION may be a JSON file of chat messages, one
    of which holds {context}. Each of several FILES is one source. One file is cut into sources,
    unless it is JSON with a list of passages or an object of named ones. With several --span, the
    files written are numbered, as in why-1.html.
    """
    if bool(files) == bool(options["source"]):
        raise click.UsageError("Give the sources either as FILES or with --source.")
    if options["split"] and (len(files) != 1 or _is_json(files[0])):
        raise click.UsageError("--split needs one text file.")
    if not options["url"] and (stray := _given((*_FOR_SERVER, "cache"))):
        raise click.UsageError(f"--{stray[0]} needs --url.")
    chat = Path(question) if re.fullmatch(r"\S+\.json", question) else None
    saved, pages = (_numbered(options[name], len(options["span"])) for name in ("out", "html"))
    models = [model, *filter(None, [options["minus"]])]
    check_outputs([*saved, *pages, options["cache"]], models, [*files, chat])
    check_forms(options["out"], options["html"])
    asked = question if chat is None else _read_json(chat)
    sources = options["source"] or _read_sources(files, options["split"])
    with _opened(models, [asked, sources], options) as opened:
        loaded = hs.difference(*opened) if options["minus"] else opened[0]
        explain = _explain_spans if options["span"] else _cite
        kept, shown = explain(loaded, asked, sources, options)
        for path, result in zip(saved, kept, strict=False):
            hs.save(result, path)
            click.echo(f"Wrote {path}", err=True)
        for path, result in zip(pages, shown, strict=False):
            click.echo(f"Wrote {hs.report(result, path)}", err=True)


def _cite(
    model: Any, question: Any, sources: Any, options: dict[str, Any]
) -> tuple[list[Any], list[Any]]:
    """Print the citations, and return what to save and what to show on a page."""
    summarized = bool(_given(_FOR_SUMMARY))
    whole = bool(summarized or options["as_json"] or options["out"])
    settings = _some(options, (*_FOR_ANSWER, *_FOR_EXPLAIN))
    citations = hs.cite(model, question, sources, whole=whole, **settings)
    if citations.whole is None:
        console.show(citations)
        return [], [citations]
    summary = hs.summarize(citations.whole, **_some(options, _FOR_SUMMARY))
    if options["as_json"]:
        sentences = {"sentences": json.loads(citations.to_json())["sentences"]}
        document = json.loads(summary.to_json()) | sentences
        console.show(json.dumps(document, indent=2, ensure_ascii=False))
    else:
        console.show(f"{citations}\n\n{summary}" if summarized else citations)
    return [citations.whole if options["keep"] == "all" else summary], [citations]


def _explain_spans(
    model: Any, question: Any, sources: Any, options: dict[str, Any]
) -> tuple[list[Any], list[Any]]:
    """Print the concepts of each span, and return what to save and what to show on pages."""
    games = hs.answer(model, question, sources, span=options["span"], **_some(options, _FOR_ANSWER))
    wholes = [hs.explain(game, **_some(options, _FOR_EXPLAIN)) for game in games]
    summaries = [hs.summarize(whole, **_some(options, _FOR_SUMMARY)) for whole in wholes]
    if options["as_json"]:
        documents = [summary.to_json().rstrip() for summary in summaries]
        console.show(documents[0] if len(documents) == 1 else "[" + ",\n".join(documents) + "]")
    else:
        console.show("\n\n".join(map(str, summaries)))
    return wholes if options["keep"] == "all" else summaries, summaries


@contextmanager
def _opened(models: list[str], asked: Any, options: dict[str, Any]) -> Iterator[list[Any]]:
    """Yield the models. A server's replies stay in a file until the command has succeeded."""
    if not options["url"]:
        yield [media_model(model, trust=options["trust"]) for model in models]
        return
    cache = options["cache"] or _own_cache([options["url"], *models, asked])
    try:
        settings = _some(options, _FOR_SERVER)
        yield [hs.served(options["url"], model, cache=cache, **settings) for model in models]
    except BaseException:
        if cache and cache.exists():
            click.echo(f"The replies so far are kept for the next run, in {cache}", err=True)
        raise
    if cache and not options["cache"]:
        cache.unlink(missing_ok=True)


def _own_cache(command: Any) -> Path | None:
    """The file in the user's cache folder for one command's calls, or None if none can be made."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "harsanyi"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        click.echo(f"{folder} cannot be made. To keep calls over a failure, use --cache.", err=True)
        return None
    return folder / f"calls-{hashlib.sha256(json.dumps(command).encode()).hexdigest()[:16]}.jsonl"


def _some(options: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: options[name] for name in names}


def _given(names: tuple[str, ...]) -> list[str]:
    """Those of some options that the user wrote."""
    source = click.get_current_context().get_parameter_source
    return [name for name in names if source(name) is not ParameterSource.DEFAULT]


def _numbered(path: Path | None, count: int) -> list[Path]:
    if path is None:
        return []
    return [path] if count < 2 else [path.with_stem(f"{path.stem}-{i + 1}") for i in range(count)]


def _read_sources(files: tuple[Path, ...], split: str | None) -> Any:
    if len(files) > 1:
        if len(set(files)) < len(files):
            raise ValueError("A file is named twice. Name each source once.")
        apart = len({path.name for path in files}) == len(files)
        return {path.name if apart else str(path): _read(path).strip() for path in files}
    if _is_json(files[0]):
        return _read_json(files[0])
    text = _read(files[0])
    if split not in _BREAKS:
        return text
    return [piece.strip() for piece in re.split(_BREAKS[split], text) if piece.strip()]


def _is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def _read_json(path: Path) -> Any:
    try:
        return json.loads(_read(path))
    except json.JSONDecodeError as error:
        raise ValueError(f"{path} is not valid JSON: {error}.") from None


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
