"""The experiments by name. This module loads nothing heavy, so listing them is quick."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

__all__ = ["CATALOGUE", "EXPERIMENTS", "SCALES", "Entry"]

SCALES = ("paper", "reduced", "quick", "tiny")


@dataclass(frozen=True)
class Entry:
    module: str  # in _experiments; it defines run(lab) -> Outcome and tables(numbers)
    title: str
    data: tuple[str, ...]


_TWO = ("census", "tv_news")
_FOUR = (*_TWO, "mnist", "cifar10")
_TABLES = (*_TWO, "bike")

CATALOGUE = {
    "icml-fig1": Entry("sparsity", "Few concepts are salient", (*_FOUR, "sst2", "cola")),
    "icml-fig2": Entry("surrogate", "Feature noise mimics weight noise (also Table 1)", _FOUR),
    "icml-fig3": Entry("sensitivity", "Variance and stability by order", _FOUR),
    "icml-fig4": Entry("strength", "Strength by order in BNNs and DNNs", _FOUR),
    "icml-fig5": Entry("attacked_orders", "Which orders an attack moves", _FOUR),
    "icml-table2": Entry("robustness", "Accuracy under PGD", _TWO),
    "icml-table3": Entry("generalization", "Generalisation by order", _TWO),
    "icml-controls": Entry("controls", "Why Tables 1 and 2 hold only in part", _TWO),
    "icml-ensembles": Entry("ensembles", "Strength by order in ensembles and dropout", _TWO),
    "cvpr-sparsity": Entry("split", "Sparsity by training and measure", (*_TWO, "mnist", "sst2")),
    "cvpr-table1": Entry("planted", "Recovery of planted concepts", ()),
    "cvpr-table2": Entry("unfaithfulness", "Unfaithfulness of other explanations", ("census",)),
    "cvpr-conciseness": Entry("conciseness", "Explained ratio and graph size", _TABLES),
    "cvpr-baselines": Entry("baselines", "Mean against learned baselines", _TABLES),
    "cvpr-graphs": Entry("graphs", "And-Or graphs of text and digits", ("sst2", "cola", "mnist")),
    "cvpr-adversarial": Entry("adversarial", "Concepts after adversarial training", _TABLES),
    "cvpr-adversarial-long": Entry("long_training", "The same for all 500 epochs", ("census",)),
}
EXPERIMENTS: Mapping[str, str] = MappingProxyType({k: e.title for k, e in CATALOGUE.items()})
