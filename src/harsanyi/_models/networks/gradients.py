"""How a torch model's values change with the baseline."""

import torch

from harsanyi._core import lattice
from harsanyi._core.game import Game
from harsanyi._core.lattice import Floats, Masks
from harsanyi._masking.maskers import ArrayMasker
from harsanyi._masking.model_game import ModelGame
from harsanyi._models import batches
from harsanyi._models.libraries.torch import TorchModel
from harsanyi._models.networks.devices import in_float64
from harsanyi._models.networks.returned import tensor_in


def baseline_gradient(game: ModelGame, masker: ArrayMasker, weights: Floats) -> Floats | None:
    """The gradient of Σ_T weights(T) v(T), or None if the model has none.

    It adds up batch by batch, so memory does not grow with the number of masks.
    """
    model = game.model
    assert isinstance(model, TorchModel)
    masker = masker.moved()
    baseline = model.tensor(masker.baseline).requires_grad_()
    inputs = model.inputs(masker, baseline=baseline)

    def accumulate(masks: Masks) -> torch.Tensor:
        with model.evaluating(gradients=True):
            outputs = in_float64(tensor_in(model.predict(inputs(masks))))
            outputs = outputs.reshape(model.draws or 1, len(masks), -1)
            values: torch.Tensor = game.scorer.differentiable(outputs).mean(dim=0)
            if values.requires_grad:
                shares = torch.from_numpy(weights[lattice.to_codes(masks)]).to(values)
                values.backward(shares, inputs=[baseline])  # and so to no weight of the model
        return values

    draws = len(getattr(model.module, "members", [0]))
    batch = batches.of_gradients(min(game.batch, model.batch), costly=game.costly, draws=draws)
    Game(accumulate, game.names, batch_size=batch).table()
    return None if baseline.grad is None else in_float64(baseline.grad).cpu().numpy()
