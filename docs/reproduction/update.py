"""Rewrite the tables of results.md from the result files beside it."""

import re
from pathlib import Path

from harsanyi import papers

FOLDER = Path(__file__).parent
PAGE = FOLDER / "results.md"


def updated(page):
    """Fill in each block from `<!-- NAME -->` to `<!-- end -->`."""

    def block(match):
        tables = papers.tables(FOLDER / f"{match[1]}.json")
        return f"<!-- {match[1]} -->\n\n{tables}\n\n<!-- end -->"

    return re.sub(r"<!-- ([\w-]+) -->.*?<!-- end -->", block, page, flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
