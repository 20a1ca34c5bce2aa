"""The examples in the README and the manual run. A page's blocks share one namespace."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = {
    page.name: "\n".join(blocks)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text(EXAMPLES[page], "utf-8")
    run = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    if page == "README.md":
        assert "R² = 0.9" in run.stdout.decode()


def test_the_reproduction_page_shows_the_stored_results():
    page = (ROOT / "docs/reproduction.md").read_text("utf-8")
    assert runpy.run_path(ROOT / "docs/reproduction/update.py")["updated"](page) == page
    shown = set(re.findall(r"<!-- ([\w-]+) -->", page)) - {"end"}
    assert shown == {path.stem for path in ROOT.glob("docs/reproduction/*.json")}
