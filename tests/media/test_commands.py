"""`harsanyi answer`, and the options of `harsanyi explain` for a text and an image."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

import harsanyi as hs
from harsanyi._cli import main

MODELS = """
import math

def planted(prompts, answer):
    known = ["wrote" in p and ("born" in p or "home" in p) for p in prompts]
    return [[("In", -1.0), (" Bath", -math.log1p(math.exp(2 - 6 * k)))] for k in known]

def unread(prompts, answer):
    return [[("In", -1.0), (" Bath", -math.log1p(math.exp(-2)))] for _ in prompts]

def length(texts, *answer):
    return [-float(len("".join(text))) - 1 for text in texts]

def brightness(images):
    return images.mean((1, 2, 3))
"""
PASSAGES = ["Ada wrote it.", "Ada was born in Bath.", "Bath is her home.", "It rained."]
ASK = ["answer", "planted_models.py:planted", "Where?", "--answer", "In Bath"]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("planted_models.py").write_text(MODELS)
    Path("notes.txt").write_text("\n\n".join(PASSAGES))
    Path("list.json").write_text(json.dumps(PASSAGES))
    Path("named.json").write_text(json.dumps(dict(zip("abcd", PASSAGES, strict=True))))
    Path("latin.txt").write_bytes("Köln".encode("latin-1"))
    Path("empty.txt").write_text("\n")
    Path("cut.json").write_text('["a", ')
    for name, passage in zip("abcd", PASSAGES, strict=True):
        Path(f"{name}.txt").write_text(passage)


def printed(*arguments):
    result = CliRunner().invoke(main, [*arguments, "--json"])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    "sources",
    [
        ["notes.txt"],
        ["notes.txt", "--split", "lines"],
        ["notes.txt", "--split", "paragraphs"],
        ["list.json"],
        ["named.json"],
        ["a.txt", "b.txt", "c.txt", "d.txt"],
        [f"--source={passage}" for passage in PASSAGES],
    ],
)
def test_sources_in_any_form_get_their_shapley_values(sources):
    found = printed(*ASK, *sources, "--span", "Bath")
    assert (found["question"], found["answer"], found["target"]) == ("Where?", "In Bath", "Bath")
    assert list(found["importance"].values()) == pytest.approx([4, 1, 1, 0])


def test_sources_that_back_each_other_up_are_one_or_concept():
    (concept,) = printed(
        *ASK, "b.txt", "c.txt", "d.txt", "--template", "wrote {context}{question}"
    )["concepts"]
    assert (concept["gate"], concept["concept"]) == ("or", ["b.txt", "c.txt"])


def test_what_changed_from_an_older_model():
    found = printed(*ASK, "notes.txt", "--minus", "planted_models.py:unread", "--span", "Bath")
    assert list(found["importance"].values()) == pytest.approx([4, 1, 1, 0])
    assert found["prediction"] == pytest.approx(4 - 2)


def test_several_spans_write_numbered_files():
    options = ["--span", "In", "--span", "Bath", "--out", "why.npz", "--html", "why.html"]
    first, second = printed(*ASK, "list.json", *options, "--keep", "all")
    assert (first["concepts"], second["target"]) == ([], "Bath")
    assert hs.load("why-2.npz")[0, 1] == pytest.approx(6)
    assert "<mark>In</mark> Bath" in Path("why-1.html").read_text("utf-8")


def test_a_template_and_a_separator_may_spell_line_breaks():
    options = ["--template", r"{context}\n", "--separator", r"\n\n", "--answer", "a"]
    found = printed("answer", "planted_models.py:length", "", "a.txt", "d.txt", *options)
    assert found["prediction"] == pytest.approx(-len("Ada wrote it.\n\nIt rained.\n") - 1)


def test_a_folder_generates_its_answer(causal, byte_pairs):
    model = causal()
    model.save_pretrained("tiny"), byte_pairs.save_pretrained("tiny")
    found = printed("answer", "tiny", "who?", "a.txt", "b.txt", "--max-new-tokens", "2")
    with pytest.warns(hs.HarsanyiWarning, match="not finished"):
        own = hs.answer(model, "who?", PASSAGES[:2], tokenizer=byte_pairs, max_new_tokens=2)
    assert found["answer"] == own.answer
    assert found["prediction"] == pytest.approx(own([1, 1]), abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (ASK, 2, "either as FILES or with --source"),
        ([*ASK, "list.json", "--split", "lines"], 2, "one text file"),
        ([*ASK, "notes.txt", "--out", "notes.txt"], 2, "in use"),
        ([*ASK, "notes.txt", "--out", "why.json"], 2, ".npz"),
        ([*ASK, "notes.txt", "--html", "why.pdf"], 2, ".html"),
        ([*ASK, "a.txt", "a.txt"], 1, "twice"),
        ([*ASK, "latin.txt"], 1, "not UTF-8"),
        ([*ASK, "empty.txt"], 1, "is empty"),
        ([*ASK, "cut.json"], 1, "not valid JSON"),
        ([*ASK, "notes.txt", "--template", "{question}"], 1, "no {context}"),
        ([*ASK, "notes.txt", "--answer", ""], 1, "answer is empty"),
        ([*ASK[:3], "notes.txt"], 1, "with --answer"),
        (["explain", "m.py:f", "--image", "a.png", "--fixed", "a"], 2, "--fixed needs --text"),
    ],
)
def test_bad_input_gets_a_plain_message(arguments, status, message):
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, result.stdout) == (status, "") and message in result.stderr


@pytest.mark.parametrize(
    ("options", "names", "masked"),
    [
        (["--baseline", ""], ["Tip", "Go", "on", "Stop"], ":  . ."),
        (["--fixed", "Tip", "--fixed", "on", "--baseline", "_"], ["Go", "Stop"], "Tip: _ on. _."),
        (["--variables", "sentences", "--baseline", ""], ["Tip: Go on.", "Stop."], " "),
        (["--variables", "Go on", "--variables", "Stop"], ["Go on", "Stop"], None),
        (["--pair", "No", "--fixed", "Tip: Go on."], ["Stop", "No"], "Tip: Go on. ."),
    ],
)
def test_a_texts_variables_fixed_parts_and_baseline(options, names, masked):
    found = printed("explain", "planted_models.py:length", "--text", "Tip: Go on. Stop.", *options)
    assert found["names"] == names
    assert found["masked_output"] == -len(masked or "Tip: . .") - 1


def test_an_images_baseline():
    Image.new("RGB", (4, 4), "black").save("a.png")
    options = ["--image", "a.png", "--grid", "1", "--baseline", "white"]
    assert printed("explain", "planted_models.py:brightness", *options)["masked_output"] == 255
