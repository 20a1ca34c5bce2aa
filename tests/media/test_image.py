import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import harsanyi as hs

torch = pytest.importorskip("torch")
nn = torch.nn
PIXELS = np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8)


def total(batch):
    return np.asarray(batch, dtype=float).reshape(len(batch), -1).sum(axis=1)


def first_input(image, **options):
    seen = []
    hs.image(lambda batch: seen.append(batch) or total(batch), image, **options)
    return seen[0][0]


def convnet(channels=3):
    layers = [nn.Conv2d(channels, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.AdaptiveMaxPool2d(1)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, 2))


def log_odds(logits, index=1):
    return pytest.approx(float(logits.detach().double().softmax(-1)[0, index].logit()), abs=1e-5)


def test_a_planted_pair_of_patches_is_found():
    game = hs.image(lambda x: x[:, 0, 0] * x[:, -1, 2], np.full((6, 6), 2.0), baseline=0)
    found = {concept: effect for concept, effect in hs.explain(game) if effect}
    assert found == {("r1c1", "r3c2"): 4.0}


@given(st.integers(4, 19), st.integers(4, 19), st.integers(1, 4), st.integers(1, 4))
def test_any_grid_covers_each_pixel_once_in_nearly_equal_patches(height, width, rows, columns):
    game = hs.image(total, np.ones((height, width)), grid=(rows, columns), baseline=0)
    areas = game(np.eye(rows * columns))
    assert areas.sum() == height * width
    assert areas.min() >= (height // rows) * (width // columns)
    assert areas.max() <= -(-height // rows) * -(-width // columns)


@pytest.mark.parametrize("first", [True, False])
def test_channels_may_come_first_or_last(first):
    pixels = PIXELS.astype(float)
    image = np.moveaxis(pixels, -1, 0) if first else pixels
    game = hs.image(total, image, grid=(1, 2), baseline=[1, 2, 3])
    assert game([1, 0]) == pixels[:, :20].sum() + 30 * 20 * 6


def test_segments_keep_their_labels_and_negative_ones_stay():
    segments = np.array([[7, 7, -1], [2, 2, 2]])
    game = hs.image(total, np.ones((2, 3)), segments=segments, baseline=0)
    assert game.names == ("segment 2", "segment 7")
    assert game([[0, 0], [1, 0], [0, 1]]).tolist() == [1, 4, 3]
    assert game.baseline.tolist() == [[0, 0, 1], [0, 0, 0]]


def test_the_papers_sample_is_central_and_the_rest_stays_masked():
    def sampled(seed):
        return hs.image(total, np.ones((28, 28)), grid=7, sample=12, baseline=0, seed=seed)

    game = sampled(0)
    assert len(game.names) == 12 and not set("17") & set("".join(game.names))
    assert game(np.ones(12)) == 12 * 16
    assert game.names == sampled(0).names != sampled(1).names
    assert hs.perturb(game, draws=2)(np.zeros(12)).tolist() == [0, 0]


@pytest.mark.parametrize("overshoot", [False, True])
def test_tau_moves_each_value_towards_the_mean_image(overshoot):
    data = np.random.default_rng(0).normal(size=(50, 2, 5, 5)) * np.reshape([1, 9], (2, 1, 1))
    game = hs.image(total, data[0], background=data, tau=0.5, overshoot=overshoot)
    gap, step = data.mean(0) - data[0], 0.5 * data.std(axis=(0, 2, 3)).reshape(2, 1, 1)
    expected = np.sign(gap) * step if overshoot else gap.clip(-step, step)
    np.testing.assert_allclose(game.baseline - data[0], expected, atol=1e-12)


def test_constant_mean_blur_and_picture_baselines():
    def masked(baseline):
        return hs.image(total, PIXELS, baseline=baseline).baseline

    assert (masked(None) == PIXELS.mean(axis=(0, 1)).round()).all()
    assert (masked("red") == (255, 0, 0)).all() and masked("red").dtype == np.uint8
    assert (masked(0.5) == 0.5).all()
    assert (masked(Image.fromarray(255 - PIXELS)) == 255 - PIXELS).all()
    blurred = masked("blur")
    assert 0 < blurred.std() < PIXELS.std() / 5
    np.testing.assert_allclose(blurred.mean(axis=(0, 1)), PIXELS.mean(axis=(0, 1)), atol=1)


def test_a_baseline_is_learned_within_the_scale():
    image = torch.rand(3, 8, 8)
    game = hs.image(convnet(), image, grid=2, scale=[1, 2, 3])
    learned = hs.learn_baseline(game, steps=8)
    assert learned.after < learned.before
    assert (
        np.abs(learned.baseline - game.baseline).max(axis=(1, 2)) <= [0.101, 0.201, 0.301]
    ).all()
    with pytest.raises(ValueError, match="scale"):
        hs.learn_baseline(hs.image(convnet(), image))


@pytest.mark.parametrize("mode", ["RGB", "L", "P", "1", "RGBA", "LA", "CMYK"])
def test_files_of_any_mode_arrive_in_rgb(mode, tmp_path):
    picture = Image.fromarray(PIXELS).convert(mode)
    picture.save(path := tmp_path / "picture.tiff")
    assert (first_input(path) == np.asarray(picture.convert("RGB"))).all()
    for channels in (1, 3):
        assert len(hs.image(convnet(channels), str(path)).names) == 9


def test_transparency_lies_on_white_and_16_bits_are_scaled():
    assert (first_input(Image.new("RGBA", (4, 4), (9, 9, 9, 0))) == 255).all()
    assert (first_input(Image.fromarray(np.full((4, 4), 0x8000, np.uint16))) == 128).all()


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(path := tmp_path / "turned.png", exif=exif)
    assert (first_input(path) == np.rot90(PIXELS, -1)).all()


def test_every_form_of_an_image_gives_the_models_own_output():
    model, tensor = convnet(), torch.tensor(PIXELS).permute(2, 0, 1)
    before = {name: value.clone() for name, value in model.state_dict().items()}
    forms = (Image.fromarray(PIXELS), PIXELS, tensor, tensor / 255, (tensor / 255)[None].numpy())
    values = [hs.image(model, form, target=1)(np.ones(9)) for form in forms]
    assert model.training and all(torch.equal(v, before[k]) for k, v in model.state_dict().items())
    assert values == [log_odds(model.eval()(tensor[None] / 255))] * 5


def test_a_function_gets_tensors_for_a_tensor():
    assert first_input(torch.ones(1, 4, 4, requires_grad=True)).dtype == torch.float32


def test_models_over_flat_rows():
    from sklearn.linear_model import LinearRegression

    data = np.random.default_rng(0).random((40, 4, 4))
    model = LinearRegression().fit(data.reshape(40, -1), data[:, 0, 3])
    game = hs.image(model, data[0], grid=2, baseline=0)
    assert hs.explain(game)["r1c2"] == pytest.approx(data[0, 0, 3])
    assert game.baseline.shape == (4, 4)
    grey, layer = Image.fromarray(PIXELS[:4, :4]).convert("L"), nn.Linear(16, 2)
    row = torch.tensor(np.array(grey)).reshape(1, 16) / 255
    assert hs.image(layer, grey, target=1)(np.ones(9)) == log_odds(layer(row))


def test_a_transformers_model_by_object_folder_and_pipeline(resnet, transformers, tmp_path):
    model, processor = resnet
    model.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)
    picture = Image.fromarray(PIXELS)
    inputs = processor(picture, return_tensors="pt")
    pipeline = transformers.pipeline(
        "image-classification", model, image_processor=processor, device="cpu"
    )
    games = [
        hs.image(model, picture, preprocess=processor, target="tabby"),
        hs.image(model, inputs["pixel_values"], target="tabby"),
        hs.image(tmp_path, PIXELS / 255, target="tabby"),
        hs.image(pipeline, PIXELS, target="tabby"),
    ]
    assert [game(np.ones(9)) for game in games] == [log_odds(model(**inputs).logits, 0)] * 4
    with pytest.raises(ValueError, match="preprocess="):
        hs.image(model, picture)


def test_a_fault_in_our_call_of_the_processor_is_refused(resnet, monkeypatch):
    from harsanyi._masking.image import pictures

    model, processor = resnet
    right = pictures._processed
    monkeypatch.setattr(pictures, "_processed", lambda *given: np.flip(right(*given), 0))
    with pytest.raises(ValueError, match="for the input as you passed it"):
        hs.image(model, PIXELS, preprocess=processor)


def test_the_picture_colours_and_segments_follow_the_crop(resnet):
    model, processor = resnet
    pixels, segments = np.zeros((64, 128, 3), np.uint8), np.zeros((64, 128), int)
    pixels[:, 76:], segments[:, 76:], segments[:, :10] = (200, 100, 50), 1, 5
    game = hs.image(model, pixels, preprocess=processor, segments=segments, baseline="black")
    assert game.names == ("segment 0", "segment 1")
    picture, shown = game.subject.picture, game.subject.segments
    assert ((picture[..., 0] > 100) == (shown == 1)).all() and (shown == 1).sum() == 24 * 6
    assert picture[0, -1].tolist() == [200, 100, 50]
    np.testing.assert_allclose(game.baseline, -1, atol=1e-6)


def test_a_timm_configuration_is_followed():
    model = convnet().eval()
    model.pretrained_cfg = {
        "input_size": (3, 12, 12),
        "crop_pct": 0.8,
        "interpolation": "bilinear",
        "mean": (0.5, 0.4, 0.3),
        "std": (0.2, 0.2, 0.2),
    }
    picture = Image.fromarray(PIXELS)
    cropped = picture.resize((20, 15), Image.Resampling.BILINEAR).crop((4, 2, 16, 14))
    inputs = (torch.tensor(np.array(cropped)) / 255 - torch.tensor([0.5, 0.4, 0.3])) / 0.2
    assert hs.image(model, picture, target=1)(np.ones(9)) == log_odds(
        model(inputs.permute(2, 0, 1)[None])
    )


def test_large_images_come_in_small_batches_and_previews():
    sizes = []
    game = hs.image(
        lambda b: sizes.append(b.size) or total(b), np.ones((600, 900), np.uint8), grid=2
    )
    hs.explain(game)
    assert max(sizes) <= 1 << 22
    assert game.subject.picture.shape[:2] == game.subject.segments.shape == (171, 256)


def test_running_out_of_memory_halves_the_batch():
    model, image, sizes = convnet(), torch.rand(3, 8, 8), []
    expected = hs.image(model, image).table().values

    def cramped(module, args):
        sizes.append(len(args[0]))
        if len(args[0]) > 100:
            raise torch.OutOfMemoryError("CUDA out of memory")

    game = hs.image(model, image)
    model.register_forward_pre_hook(cramped)
    np.testing.assert_allclose(game.table().values, expected, atol=1e-5)
    assert sizes == [512, 256, 128] + [64] * 8


def test_inputs_are_built_on_the_models_device():
    from harsanyi._masking.model_game import bind
    from harsanyi._models.adapt import adapt

    def stop(_, inputs):
        raise InterruptedError(inputs[0])

    model = convnet().to("meta")
    model.register_forward_pre_hook(stop)
    with pytest.raises(InterruptedError) as stopped:
        bind(adapt(model), hs.image(total, torch.rand(3, 8, 8)).masker)(np.ones((512, 9), bool))
    batch = stopped.value.args[0]
    assert (batch.device.type, batch.shape) == ("meta", (512, 3, 8, 8))


def test_unreadable_files(tmp_path):
    whole = io.BytesIO()
    Image.fromarray(PIXELS).save(whole, "PNG")
    (tmp_path / "text.png").write_text("no picture")
    (tmp_path / "cut.png").write_bytes(whole.getvalue()[:500])
    for name in ("text.png", "cut.png", "missing.png", "."):
        with pytest.raises(ValueError, match="cannot be read"):
            hs.image(total, tmp_path / name)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"image": np.ones((2, 3, 8, 8))}, ValueError, "one image"),
        ({"image": np.ones(64)}, ValueError, "Reshape"),
        ({"image": None}, TypeError, "An image is"),
        ({"image": np.ones((8, 8, 3))}, ValueError, r"failed on images of shape \(batch, 8, 8, 3"),
        ({"grid": 9}, ValueError, "finer"),
        ({"grid": 0}, ValueError, "at least 1"),
        ({"grid": 2.5}, TypeError, "grid must"),
        ({"grid": 2, "segments": np.zeros((8, 8), int)}, ValueError, "one of them"),
        ({"segments": np.zeros((4, 4), int)}, ValueError, r"\(4, 4\).*\(8, 8\)"),
        ({"segments": np.zeros((8, 8))}, TypeError, "whole numbers"),
        ({"segments": np.full((8, 8), -1)}, ValueError, "no label"),
        ({"grid": 4, "sample": 12}, ValueError, "4 central patches"),
        ({"baseline": "fuzzy"}, ValueError, '"blur"'),
        ({"baseline": "black"}, ValueError, "own units"),
        ({"baseline": [0, 0]}, ValueError, "3 channels"),
        ({"baseline": np.nan}, ValueError, "finite"),
        ({"background": np.ones((5, 8, 8))}, ValueError, "count, 3, 8, 8"),
        ({"background": np.ones((5, 3, 8, 8), np.uint8)}, ValueError, "8-bit"),
        ({"overshoot": True}, ValueError, "tau"),
        ({"scale": 0}, ValueError, "positive"),
        ({"labels": ["a"]}, ValueError, "1 class labels"),
    ],
)
def test_bad_input_gets_a_plain_message(options, error, message):
    with pytest.raises(error, match=message):
        hs.image(convnet(), **{"image": np.ones((3, 8, 8))} | options)
