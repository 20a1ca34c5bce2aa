import json
import os
import subprocess
import sys
from pathlib import Path

import joblib
import pandas as pd
from click.testing import CliRunner

import harsanyi as hs
from harsanyi._cli import main


def test_the_demo_prints_one_screen_and_leaves_files_that_give_its_review_again(tmp_path):
    (tmp_path / "diabetes.csv").write_text("mine")
    demo = CliRunner().invoke(main, ["demo", "--out", str(tmp_path)])
    assert demo.exit_code == 0
    lines = demo.output.splitlines()
    assert len(lines) <= 36 and max(map(len, demo.stdout.splitlines())) <= 100
    assert (tmp_path / "diabetes.csv").read_text() == "mine"
    model = joblib.load(tmp_path / "diabetes.joblib")
    run = hs.review(model, pd.read_csv(tmp_path / "diabetes-2.csv"), name="progression")
    assert str(run).partition("  rows:")[0] in demo.stdout
    readme = (Path(__file__).parent.parent / "README.md").read_text("utf-8")
    quoted = readme.partition("```text\n")[2].partition("\n```")[0]
    assert all(paragraph in demo.stdout for paragraph in quoted.split("\n\n"))
    pages = {page.stem for page in tmp_path.glob("*.html")}
    assert pages == {"review", "scorecard", "patient"}


def test_report_writes_the_page_of_a_saved_result(tmp_path):
    summary = hs.summarize(hs.explain(hs.tabular(lambda x: x.prod(1), [2, 3], baseline=0)))
    hs.save(summary, tmp_path / "saved.npz")
    assert CliRunner().invoke(main, ["report", str(tmp_path / "saved.npz")]).exit_code == 0
    page = hs.report(summary, tmp_path / "page.html")
    assert (tmp_path / "saved.html").read_bytes() == page.read_bytes()


def test_bad_input_gets_one_plain_message(tmp_path):
    (tmp_path / "notes.npz").write_text("no result")
    result = CliRunner().invoke(main, ["report", str(tmp_path / "notes.npz")])
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert "damaged" in result.stderr


def test_explaining_needs_numpy_alone_and_writes_nowhere(tmp_path):
    """Root can write to a read-only folder, so every attempt to write is caught instead."""
    script = """
import os, sys
def guard(event, args):
    assert event != "os.mkdir" and not (event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR))
sys.addaudithook(guard)
import harsanyi as hs
print(hs.summarize(hs.explain(hs.tabular(lambda x: x.prod(1), [2, 3], baseline=0)))[0, 1])
print({"pandas", "scipy", "sklearn", "torch", "matplotlib"} & set(sys.modules))
"""
    environment = os.environ | {"HOME": str(tmp_path / "none")}
    printed = subprocess.check_output([sys.executable, "-B", "-c", script], env=environment)
    assert printed.split() == [b"6.0", b"set()"]


def run_command(*arguments, cwd):
    command = [sys.executable, "-m", "harsanyi", *arguments]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=True)


def test_a_name_of_our_choosing_replaces_only_our_own_page(tmp_path):
    hs.save(hs.explain(hs.Game(lambda masks: masks.sum(1), ["a", "b"])), tmp_path / "row.npz")
    (tmp_path / "row.html").write_text("mine")
    for _ in range(2):
        result = CliRunner().invoke(main, ["report", str(tmp_path / "row.npz")])
        assert result.stdout.strip() == str(tmp_path / "row-2.html")
    assert (tmp_path / "row.html").read_text() == "mine"


def test_only_json_reaches_standard_output_whatever_the_model_prints(tmp_path):
    (tmp_path / "loud.py").write_text(
        "import ctypes, os\n"
        "print('loading')\n"
        "def model(rows):\n"
        "    os.write(1, b'from a descriptor'); ctypes.CDLL(None).puts(b'from C')\n"
        "    return rows['a'] * rows['b']\n"
    )
    (tmp_path / "data.csv").write_text("a,b\n1,2\n3,5\n")
    done = run_command("explain", "loud.py:model", "data.csv", "--row", "1", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["prediction"] == 15
    assert all(noise in done.stderr for noise in ("loading", "descriptor", "from C"))


def test_a_warning_is_printed_once_with_flags_and_a_name_cannot_reorder_the_line(tmp_path):
    (tmp_path / "sure.py").write_text("model = lambda rows: 1.0 * (rows.iloc[:, 0] > 2)\n")
    (tmp_path / "data.csv").write_text("a\u202eb,c\n1,2\n3,5\n", "utf-8")
    options = ["--row", "1", "--output", "probabilities", "--unit", "log-odds"]
    files = [f"{tmp_path / 'sure.py'}:model", str(tmp_path / "data.csv")]
    printed = CliRunner().invoke(main, ["explain", *files, *options]).output
    assert printed.count("clipped") == 1 and "--unit probability" in printed
    assert "unit=" not in printed and "\u202e" not in printed and "a\\u202eb" in printed
