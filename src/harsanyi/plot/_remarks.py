"""What a plot of concepts must say besides their effects."""

from typing import NamedTuple

from harsanyi._core import wording
from harsanyi._core.concepts import Concepts

_NAMED = 5  # variables that a remark lists


class Mark(NamedTuple):
    is_or: bool = False
    dagger: str = ""  # follows an effect whose dividend is 0 or of the other sign


def marks(summary: Concepts, rows: list[int]) -> list[Mark]:
    opposed = summary.unsupported(rows)
    return [Mark(summary.terms.term(row).is_or, "†" * (row in opposed)) for row in rows]


def remarks(summary: Concepts, rows: list[int], or_look: str = "A hatched bar is") -> list[str]:
    """Write the small print under a plot of `rows`. `or_look` says how that plot draws an OR."""
    subject, shown, lines = summary.subject, marks(summary, rows), []
    if any(mark.is_or for mark in shown):
        lines.append(f"{or_look} an OR: any one part is enough. An AND needs all.")
    if any(mark.dagger for mark in shown):
        lines.append("† It stands for others: its dividend is about 0 or of the other sign.")
    if subject.is_logarithm:
        lines.append("Effects add up to a logarithm, so each multiplies the prediction.")
    if subject.baselines and rows:
        lines.append("(vs …) is the baseline: the value that a variable takes when masked.")
    if subject.rows:
        averaged = f"Averaged over {wording.counted(subject.rows, 'background row')}"
        sampling = summary.sampling_text()
        drawn = f" of {subject.population:,}; {sampling}" if sampling else ""
        lines.append(f"{averaged}{drawn}.")
    if unchanged := subject.unchanged:
        names = [wording.isolated(summary.names[variable]) for variable in unchanged[:_NAMED]]
        more = f" and {len(unchanged) - _NAMED:,} more" if len(unchanged) > _NAMED else ""
        other = "every background row" if subject.rows else "the baseline"
        lines.append(f"No effect only because equal to {other}: {', '.join(names)}{more}.")
    return lines
