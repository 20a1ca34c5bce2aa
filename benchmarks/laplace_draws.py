"""Draws from an outside library: laplace-torch's samples, checked against its own predictions.

Needs `pip install laplace-torch`.
"""

import copy

import numpy as np
import torch
from laplace import Laplace
from sklearn.datasets import load_wine
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import harsanyi as hs
from harsanyi import bayes

DRAWS = 100

wines, kinds = load_wine(return_X_y=True, as_frame=True)
wines = (wines.iloc[:, :8] - wines.iloc[:, :8].mean()) / wines.iloc[:, :8].std()
X, y = torch.tensor(wines.to_numpy(np.float32)), torch.tensor(kinds.to_numpy())
torch.manual_seed(0)
module = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 3))
bayes.fit(module, X, y, epochs=30, lr=0.02, weight_decay=0.01)

posterior = Laplace(
    copy.deepcopy(module), "classification", subset_of_weights="all", hessian_structure="full"
)
posterior.fit(DataLoader(TensorDataset(X, y), batch_size=64))
posterior.optimize_prior_precision(pred_type="glm")
torch.manual_seed(1)
model = bayes.from_samples(module, posterior.sample(DRAWS))
torch.manual_seed(1)  # so that it predicts with the same samples
own = posterior(X[:1], pred_type="nn", link_approx="mc", n_samples=DRAWS)[0, 0].logit().item()

row = wines.iloc[0]
print(
    hs.summarize(
        hs.explain(hs.tabular(model, row, background=wines, masking="baseline", target=0)), size=5
    )
)
mean = hs.explain(
    hs.tabular(model.predictive(), row, background=wines, masking="baseline", target=0)
)
print(f"\nLog-odds: {mean.prediction:.6f} from the concepts, {own:.6f} from laplace-torch\n")
print(bayes.compare_models({"Laplace network": model, "trained network": module}, wines, kinds))
