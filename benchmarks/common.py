"""What the benchmarks share: the papers' MLP, real data, and fair timing."""

import os
import resource
import sys
import time
from pathlib import Path

import numpy as np

CENSUS_COLUMNS = [
    "age",
    "workclass",
    "fnlwgt",
    "education",
    "education-num",
    "marital-status",
    "occupation",
    "relationship",
    "race",
    "sex",
    "capital-gain",
    "capital-loss",
    "hours-per-week",
    "native-country",
    "income",
]


def race(jobs, rounds, rest=0.0, clock=time.perf_counter):
    """The median seconds of each job. They take turns, so that a slow spell hits all alike.

    A `rest` before each lets the threads of another job's BLAS stop spinning.
    """
    times = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            if rest:
                time.sleep(rest)
            start = clock()
            job()
            times[name].append(clock() - start)
    return {name: float(np.median(seconds[1:])) for name, seconds in times.items()}


def cpu_seconds():
    """Of this process and of its finished children. Other work on the machine hardly moves it."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def mlp(inputs, layers=8, outputs=2):
    """The papers' MLP: `layers` affine layers of width 100."""
    import torch
    from torch import nn

    torch.manual_seed(0)
    parts = [nn.Linear(inputs, 100)]
    for width in [100] * (layers - 2) + [outputs]:
        parts += [nn.ReLU(), nn.Linear(100, width)]
    return nn.Sequential(*parts).eval()


def all_masks(n):
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)


def data_file(name):
    path = Path(os.environ.get("HARSANYI_DATA", "")) / name
    if not path.exists():
        sys.exit(f"{path} is missing. Set HARSANYI_DATA as docs/reproduction.md describes.")
    return path


def census():
    """Census as the papers use it: a frame of 12 mixed columns, and 0 or 1 for the income."""
    import pandas as pd

    options = {"names": CENSUS_COLUMNS, "skipinitialspace": True, "na_values": "?"}
    frame = pd.read_csv(data_file("adult/adult.data"), **options).dropna(ignore_index=True)
    return frame.drop(columns=["fnlwgt", "education", "income"]), (frame.income == ">50K") * 1


def standardised(frame):
    """Categories as codes, and every column with mean 0 and deviation 1."""
    import pandas as pd

    words = frame.select_dtypes(exclude="number")
    numbers = frame.assign(**{name: pd.factorize(words[name], sort=True)[0] for name in words})
    return ((numbers - numbers.mean()) / numbers.std()).to_numpy(np.float32)
