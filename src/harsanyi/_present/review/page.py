"""Chooses the rows that fit in the page, and puts it together."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from harsanyi._core import wording
from harsanyi._present.page import render
from harsanyi._present.review import packing
from harsanyi._present.review.interactions import MAPPED, Interactions, interactions_of
from harsanyi._present.review.rows import labels_of, rows_of
from harsanyi._present.review.summaries import Summaries, summaries_of
from harsanyi._present.review.variables import variables_of
from harsanyi._runs import findings
from harsanyi._runs.ledger import Ledger
from harsanyi._runs.store import Store

MOST_BYTES = 4_800_000
_CELLS = 400_000  # rows times variables, which is about what those bytes hold
_ROWS = 20_000
_DOTS = 600
_LISTED = 8  # rows in each list of the overview
_FAILURES = 500
_ROUNDING = 1e-9  # of the largest output, below which a row's interactions are nothing


def review_page(store: Store) -> str:
    ledger = store.ledger(None)
    variables = variables_of(ledger)
    interactions = interactions_of(ledger, variables)
    generator = np.random.default_rng(store.manifest.settings.seed)
    shuffled = generator.permutation(ledger.outline.positions).tolist()
    joint = _most_joint(ledger)
    summaries = summaries_of(store, variables.ranks, joint, shuffled)
    worst = summaries.worst(_LISTED)

    listed = [
        row["position"]
        for entry in (*variables.entries, *interactions.entries)
        for row in entry.get("most", ())
    ]
    sampled = summaries.entries if len(summaries.entries) < len(shuffled) else ()
    wanted = [*dict.fromkeys([*joint, *worst, *sampled, *shuffled[:_DOTS], *listed, *shuffled])]
    overview = _overview(store, interactions, summaries, joint, worst)
    shared = {
        "total": len(shuffled),
        "odds": ledger.outline.subject.unit == "log-odds",
        "mapped": MAPPED,
        "variables": variables.entries,
        "interactions": interactions.entries,
        "labels": dict(zip(listed, labels_of(ledger, listed), strict=True)),
        "failures": dict(overview["failures"]),
    }

    count = min(len(wanted), _ROWS, max(_CELLS // len(variables.entries), 2 * _LISTED))
    while True:
        held = set(wanted[:count])
        dots = [row for row in shuffled[:_DOTS] if row in held]
        data = shared | {
            "rows": rows_of(ledger, interactions, wanted[:count], dots),
            "summaries": {row: entry for row, entry in summaries.entries.items() if row in held},
        }
        page = render(
            "review/page.html",
            **overview,
            variables=variables.entries,
            held=count,
            dots=len(dots),
            data=packing.packed(data),
        )
        size = len(page.encode(errors="replace"))
        if size <= MOST_BYTES or count <= 2 * _LISTED:
            return page
        count = max(int(0.9 * count * MOST_BYTES / size), 2 * _LISTED)


def _most_joint(ledger: Ledger) -> list[int]:
    """The positions of the rows that interactions move furthest."""
    joint = ledger.rows["interaction"].to_numpy()
    floor = _ROUNDING * ledger.rows["prediction"].abs().max()
    places = packing.largest(np.where(np.abs(joint) > floor, joint, 0), _LISTED)
    return list(ledger.outline.positions[places].tolist())


def _overview(
    store: Store,
    interactions: Interactions,
    summaries: Summaries,
    joint: list[int],
    worst: list[int],
) -> dict[str, Any]:
    """What the page says before any script has run."""
    ledger, failures = store.ledger(None), store.failures
    share = ledger.additive_share
    partners: dict[int, int] = {}
    for entry in interactions.entries:
        if len(members := entry["members"]) == 2:
            partners = dict(zip(members, members[::-1], strict=True)) | partners
    return {
        "subject": ledger.outline.subject,
        "estimated": ledger.outline.estimated,
        "sentences": findings.sentences(ledger),
        "cautions": findings.cautions(ledger),
        "status": store.status,
        "finished": store.finished,
        "asked": store.manifest.rows,
        "share": None if math.isnan(share) else findings.percent(share),
        "used": int((ledger.variables["importance"] > 0).sum()),
        "partners": partners,
        "interactions": interactions,
        "summaries": summaries,
        "joint": _listed(ledger, joint),
        "worst": _listed(ledger, worst),
        "failures": [(row, wording.printable(failures[row][:300])) for row in failures][:_FAILURES],
        "failed": len(failures),
        "signed_format": wording.signed_format,
        "plain_format": _plain_format,
    }


def _listed(ledger: Ledger, positions: list[int]) -> list[dict[str, Any]]:
    rows = ledger.rows.iloc[ledger.outline.positions.searchsorted(positions)]
    return list(rows.assign(label=labels_of(ledger, positions)).to_dict("records"))


def _plain_format(values: Iterable[float]) -> Callable[[float | None], str]:
    signed = wording.signed_format(values)
    return lambda value: "–" if value is None else signed(value).removeprefix("+")
