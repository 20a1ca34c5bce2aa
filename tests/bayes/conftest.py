from itertools import pairwise

import numpy as np
import pytest

torch = pytest.importorskip("torch")


@pytest.fixture(scope="session")
def mlp():
    def build(*sizes, seed=0, activation=torch.nn.ReLU):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            layers = [part for p in pairwise(sizes) for part in (torch.nn.Linear(*p), activation())]
        return torch.nn.Sequential(*layers[:-1])

    return build


@pytest.fixture(scope="session")
def blobs():
    """Four inputs and a label that needs one pairwise interaction."""
    x = np.random.default_rng(0).normal(size=(400, 4))
    return x, (x[:, 0] + x[:, 1] * x[:, 2] > 0).astype(int)


@pytest.fixture(scope="session")
def trained(mlp, blobs):
    from harsanyi import bayes

    bnn = bayes.MeanField(mlp(4, 16, 2))
    bayes.fit(bnn, *blobs, epochs=60, lr=0.02)
    return bnn


@pytest.fixture(autouse=True)
def seeded_layers():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield
