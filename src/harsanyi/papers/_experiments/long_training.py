"""The CVPR slides on adversarial training, with all of the paper's epochs for two networks."""

from .._lab import Lab, Outcome
from .adversarial import compare_trainings, tables

__all__ = ["run", "tables"]


def run(lab: Lab) -> Outcome:
    epochs = lab.setting("epochs", (500, 500, 20, 1))
    networks = [(data, model) for data in lab.datasets for model in ("MLP-2", "MLP-5")]
    return compare_trainings(lab, networks, epochs)
