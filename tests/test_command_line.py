import os
import subprocess
import sys

from click.testing import CliRunner

import harsanyi as hs
from harsanyi._cli import main


def test_the_demo_prints_concepts_and_writes_a_page_that_report_writes_again(tmp_path):
    demo = CliRunner().invoke(main, ["demo", "--out", str(tmp_path)])
    assert demo.exit_code == 0
    assert str(hs.load(tmp_path / "wine.npz")) in demo.stdout
    again = ["report", str(tmp_path / "wine.npz"), "--out", str(tmp_path / "again.html")]
    assert CliRunner().invoke(main, again).exit_code == 0
    assert (tmp_path / "again.html").read_bytes() == (tmp_path / "wine.html").read_bytes()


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
