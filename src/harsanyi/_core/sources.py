"""Each source's own importance to an answer, which is shown wherever its concepts are.

Two distractors can form an AND with a large positive effect, which only undoes counting their harm
twice. Their own importance, which is negative, keeps them from passing for the evidence.
"""

from harsanyi._core import wording
from harsanyi._core.lattice import Floats
from harsanyi._core.result import Result

_LOOKED_AT = 10  # of the strongest concepts
MEANING = (
    "A source's importance is its Shapley value: its share of all that the sources do for the "
    "answer. Evidence has a positive one, and a distractor a negative one."
)


def importances(result: Result) -> Floats:
    """The Shapley values, of which a summary keeps those of the result that it came from."""
    kept = result.evidence.shapley
    return result.terms.shapley_values() if kept is None else kept


def importance_texts(result: Result) -> list[str]:
    values = importances(result).tolist()
    return list(map(wording.signed_format(values), values))


def cautions(result: Result) -> list[str]:
    """A remark on the strongest concept that raises the odds, if its sources are distractors."""
    raising = [row for row in result.terms.strongest(_LOOKED_AT) if result.terms.mean[row] > 0]
    if not raising:
        return []
    term = result.terms.term(raising[0])
    if (importances(result)[list(term.members)] >= 0).any():
        return []
    label = wording.concept_label(term, wording.variable_labels(result))
    return [
        f"The concept “{label}” has a positive effect, but it is no evidence: all of its sources "
        "have a negative importance."
    ]
