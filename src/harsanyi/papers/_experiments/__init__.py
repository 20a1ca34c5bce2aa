"""The experiments, grouped by the claim that they test."""

from collections.abc import Callable
from typing import NamedTuple

from harsanyi.papers._experiments import attacks, faithfulness, noise, orders, sparsity
from harsanyi.papers._lab import Lab, Numbers, Outcome


class Procedure(NamedTuple):
    """How an experiment measures, and how its numbers become tables under their captions."""

    run: Callable[[Lab], Outcome]
    tabulate: Callable[[Numbers], Numbers]


PROCEDURES = {
    "icml-fig2": Procedure(noise.run_surrogate, noise.tabulate_surrogate),
    "icml-controls": Procedure(noise.run_controls, noise.tabulate_controls),
    "icml-fig3": Procedure(noise.run_sensitivity, noise.tabulate_sensitivity),
    "icml-theorem": Procedure(noise.run_theorem, noise.tabulate_theorem),
    "icml-fig4": Procedure(orders.run_strength, orders.tabulate_strength),
    "icml-ensembles": Procedure(orders.run_ensembles, orders.tabulate_ensembles),
    "icml-overfitting": Procedure(orders.run_overfitting, orders.tabulate_overfitting),
    "icml-fig5": Procedure(attacks.run_attacked_orders, attacks.tabulate_attacked_orders),
    "icml-table2": Procedure(attacks.run_robustness, attacks.tabulate_robustness),
    "icml-table3": Procedure(attacks.run_generalization, attacks.tabulate_generalization),
    "icml-fig1": Procedure(sparsity.run_sparsity, sparsity.tabulate_sparsity),
    "cvpr-sparsity": Procedure(sparsity.run_split, sparsity.tabulate_split),
    "cvpr-tictactoe": Procedure(sparsity.run_tictactoe, sparsity.tabulate_tictactoe),
    "cvpr-baselines": Procedure(sparsity.run_baselines, sparsity.tabulate_baselines),
    "cvpr-adversarial": Procedure(sparsity.run_adversarial, sparsity.tabulate_adversarial),
    "cvpr-adversarial-long": Procedure(sparsity.run_long_training, sparsity.tabulate_adversarial),
    "cvpr-table1": Procedure(faithfulness.run_planted, faithfulness.tabulate_planted),
    "cvpr-table2": Procedure(faithfulness.run_unfaithfulness, faithfulness.tabulate_unfaithfulness),
    "cvpr-conciseness": Procedure(faithfulness.run_conciseness, faithfulness.tabulate_conciseness),
    "cvpr-graphs": Procedure(faithfulness.run_graphs, faithfulness.tabulate_graphs),
}
