"""The page of an answer's citations, on which a sentence lights its sources."""

from typing import Any

from harsanyi._citations import Citations
from harsanyi._core import wording
from harsanyi._core.support import Support, source_labels
from harsanyi._present.page import render

_COLUMNS = 8  # sources up to which the table has a column for each


def citations_page(citations: Citations) -> str:
    """Render the answer beside its sources, and a table of what each sentence rests on."""
    subject, used = citations.concepts[0].subject, citations.used()
    labels = list(map(wording.printable, source_labels(citations.names)))
    importances = citations.to_frame().to_numpy()
    signed = wording.signed_format(importances.ravel().tolist())
    ends = [citations.spans[0][0], *(stop for _, stop in citations.spans)]
    sentences: list[dict[str, Any]] = []
    for i, (support, r2) in enumerate(zip(citations.supports, citations.fits(), strict=True)):
        sentences.append(
            {
                "gap": citations.answer[ends[i] : citations.spans[i][0]],
                "text": citations.sentences[i],
                "kind": support.kind,
                "finding": citations.findings[i],
                "r2": r2,
                "roles": _roles(support, labels),
                "importances": {j: signed(importances[i, j]) for j in used},
            }
        )
    return render(
        "citations.html",
        citations=citations,
        subject=subject,
        opening=citations.answer[: ends[0]].lstrip(),
        closing=citations.answer[ends[-1] :].rstrip(),
        sentences=sentences,
        labels=labels,
        passages=citations.passages,
        meaning=wording.importance(subject),
        used=used,
        unused=sorted(set(range(len(labels))).difference(used)),
        columns=used if len(used) <= _COLUMNS else [],
    )


def _roles(support: Support, labels: list[str]) -> dict[int, str]:
    """What each cited source does for a sentence."""
    roles = dict.fromkeys(
        support.sources, "does more" if support.kind == "changed" else "supports it"
    )
    roles |= dict.fromkeys(support.less, "does less")
    for part in support.needs:
        for need in part:
            for source in need:
                if others := [labels[other] for other in need if other != source]:
                    roles[source] = f"backed up by {wording.and_list(others)}"
                elif len(part) > 1:
                    roles[source] = "needed"
    return roles
