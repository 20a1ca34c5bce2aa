"""Draw the README's picture: python docs/picture.py"""

import subprocess
import sys
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

import harsanyi as hs

with tempfile.TemporaryDirectory() as folder:
    subprocess.run([sys.executable, "-m", "harsanyi", "demo", "--out", folder], check=True)
    summary = hs.load(Path(folder) / "wine.npz")

figure = Figure(figsize=(13.5, 4.9), layout="constrained")
left, right = figure.subplots(1, 2)
hs.plot.waterfall(summary, ax=left)
hs.plot.graph(summary, ax=right)
figure.savefig(Path(__file__).with_name("picture.png"), dpi=110)
