"""The CVPR slides on adversarial training, with all of the paper's epochs for one network."""

from .._lab import Lab, Outcome
from .adversarial import compare_trainings, tables

__all__ = ["run", "tables"]


def run(lab: Lab) -> Outcome:
    epochs = lab.setting("epochs", (500, 500, 20, 1))
    return compare_trainings(lab, [(data, "MLP-2") for data in lab.datasets], epochs)
