"""A real timm model against its own transform. `make test-timm` runs this in a process of its own.

timm imports torchvision, whose compiled operators do not load beside a CPU build of torch. Nothing
here calls them, so declaring two is enough. transformers would fail on finding such a torchvision,
which is why the two packages stay out of the environment of the other tests.
"""

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.datasets import load_sample_image

import harsanyi as hs


@pytest.fixture(scope="module")
def timm():
    if torch.__version__.endswith("+cpu"):
        for name in ("nms", "qnms"):
            torch.library.define(f"torchvision::{name}", "(Tensor a, Tensor b, float c) -> Tensor")
    import timm

    return timm


@pytest.mark.parametrize("crop", ["center", "squash"])
def test_a_timm_model_gets_what_its_own_transform_makes(crop, timm):
    model = timm.create_model("resnet10t", pretrained_cfg_overlay={"crop_mode": crop}).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    photograph = Image.fromarray(load_sample_image("china.jpg"))
    game, given = hs.image(model, photograph, grid=1, output="value", target=7), []
    model.register_forward_pre_hook(lambda module, inputs: given.extend(inputs[0]))
    value, own = game([True]), transform(photograph)
    np.testing.assert_allclose(given[0], own, atol=1e-5)
    assert value == pytest.approx(model(own[None])[0, 7].item(), abs=1e-5)
