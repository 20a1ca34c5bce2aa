"""Rewrite the tables of docs/reproduction.md from the result files in this folder."""

import re
from pathlib import Path

from harsanyi import papers

FOLDER = Path(__file__).parent
PAGE = FOLDER.with_suffix(".md")


def updated(page):
    """The page with each block from `<!-- NAME -->` to `<!-- end -->` filled in."""

    def block(match):
        return (
            f"<!-- {match[1]} -->\n\n{papers.tables(FOLDER / f'{match[1]}.json')}\n\n<!-- end -->"
        )

    return re.sub(r"<!-- ([\w-]+) -->.*?<!-- end -->", block, page, flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
