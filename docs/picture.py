"""Draw the README's picture: python docs/picture.py"""

import subprocess
import sys
import tempfile
from pathlib import Path

import joblib
import pandas as pd
from matplotlib.figure import Figure

import harsanyi as hs

with tempfile.TemporaryDirectory() as folder:
    subprocess.run([sys.executable, "-m", "harsanyi", "demo", "--out", folder], check=True)
    model = joblib.load(Path(folder) / "diabetes.joblib")
    run = hs.review(model, pd.read_csv(Path(folder) / "diabetes.csv"))

figure = Figure(figsize=(13.5, 4.2), layout="constrained")
left, middle, right = figure.subplots(1, 3, width_ratios=(1, 1, 1.15))
hs.plot.beeswarm(run, ax=left)
left.set_title(f"own effects explain {run.additive_share:.0%}", loc="left", fontsize=10)
hs.plot.own_effect(run, "bmi", ax=middle)
hs.plot.joint_effect(run, "bmi", bins=6, ax=right)
figure.savefig(Path(__file__).with_name("picture.png"), dpi=110)
