"""The CPU time of a default comparison, and its verdicts over several seeds.

    python benchmarks/comparison.py [demo] [census]

`demo` is the comparison of `harsanyi demo --bayes`, and `census` that of `harsanyi compare`.
"""

import sys
import time

import pandas as pd
from common import CENSUS_COLUMNS, data_file
from sklearn.datasets import load_breast_cancer
from threadpoolctl import threadpool_limits

from harsanyi import bayes
from harsanyi._cli.compare import DEMO


def report(frame, label, seed, **options):
    start = time.process_time()
    result = bayes.compare_table(frame, label, seed=seed, progress=False, **options)
    print(f"seed {seed}: {time.process_time() - start:.0f} s")
    for pair in result.pairs:
        interval = f"{pair.ratio:.2f} ({pair.low:.2f} to {pair.high:.2f})"
        print(f"  {pair.bayesian} / {pair.ordinary}: {interval}, {pair.verdict}", flush=True)


def demo():
    data = load_breast_cancer(as_frame=True)
    frame = data.data.assign(diagnosis=data.target_names[data.target])
    for seed in range(5):
        report(frame, "diagnosis", seed, **DEMO)


def census():
    frame = pd.read_csv(data_file("adult/adult.data"), names=CENSUS_COLUMNS, skipinitialspace=True)
    report(frame, "income", seed=0)


if __name__ == "__main__":
    with threadpool_limits(1):
        for part in sys.argv[1:] or ("demo", "census"):
            {"demo": demo, "census": census}[part]()
