"""Loading by name, and the real models where they can be had."""

import json

import numpy as np
import pytest

import harsanyi as hs

torch = pytest.importorskip("torch")


@pytest.fixture
def load(transformers):
    def pipeline(task, name):
        try:
            return transformers.pipeline(task, name, device="cpu")
        except OSError as error:
            pytest.skip(f"{name} cannot be had: {error}")

    return pipeline


def probability(log_odds):
    return 1 / (1 + np.exp(-log_odds))


def yields_summary_graph_and_page(concepts, path):
    hs.report(hs.and_or_graph(hs.summarize(concepts)), path)
    return concepts.names[-1] in path.read_text(encoding="utf-8")


def test_distilbert_reads_a_negation(load, tmp_path):
    pipeline = load(
        "text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    )
    concepts = hs.explain(hs.text(pipeline, "It's not bad."))
    (own,) = pipeline("It's not bad.")
    assert concepts.target == own["label"] == "POSITIVE"
    assert probability(concepts.prediction) == pytest.approx(own["score"], abs=1e-5)
    assert concepts["not", "bad"] > 0 > concepts["bad"]
    assert yields_summary_graph_and_page(concepts, tmp_path / "page.html")


def test_distilgpt2_shares_prefixes(load, packs, tmp_path):
    pipeline = load("text-generation", "distilbert/distilgpt2")
    game = hs.text(pipeline, "The Statue of Liberty is in New", fixed=["The", "is in"])
    assert game([1, 1, 1, 1]) > game([1, 1, 0, 1])  # as an end token, "Liberty" counted against
    packs.clear()
    concepts = hs.explain(game)
    assert concepts.target == " York" and packs
    pipeline.model.register_forward_hook(lambda *args: None)
    plain = hs.explain(game)
    np.testing.assert_allclose([e for _, e in concepts], [e for _, e in plain], atol=2e-3)
    assert yields_summary_graph_and_page(concepts, tmp_path / "page.html")


def test_resnet_50_on_a_photograph(load, tmp_path):
    from PIL import Image
    from sklearn.datasets import load_sample_image

    pipeline = load("image-classification", "microsoft/resnet-50")
    photograph = Image.fromarray(load_sample_image("china.jpg"))
    concepts = hs.explain(hs.image(pipeline, photograph, grid=(1, 2)))
    own = pipeline(photograph)[0]
    assert concepts.target == own["label"]
    assert probability(concepts.prediction) == pytest.approx(own["score"], abs=1e-4)
    assert yields_summary_graph_and_page(concepts, tmp_path / "page.html")


def test_a_model_that_cannot_be_downloaded(transformers, monkeypatch):
    def offline(*args, **options):
        raise OSError("We couldn't connect.\nA long explanation follows.")

    monkeypatch.setattr(transformers.AutoConfig, "from_pretrained", offline)
    monkeypatch.setattr(transformers.utils, "find_adapter_config_file", offline)
    with pytest.raises(ValueError, match=r"'some/model' could not be loaded: We.*connect\. Check"):
        hs.text("some/model", "good")


def test_folders_that_hold_no_suitable_model(bert, wordpiece, tmp_path):
    with pytest.raises(ValueError, match="not a folder"):
        hs.text(tmp_path / "missing", "good")
    with pytest.raises(ValueError, match="save_pretrained"):
        hs.text(tmp_path, "good")
    bert.save_pretrained(tmp_path / "alone")
    with pytest.raises(ValueError, match="tokenizer"):
        hs.text(tmp_path / "alone", "good")
    with pytest.raises(ValueError, match="must be an image classifier"):
        hs.image(tmp_path / "alone", np.ones((4, 4)))
    bert.bert.save_pretrained(tmp_path / "headless")
    with pytest.raises(ValueError, match="is a BertModel"):
        hs.text(tmp_path / "headless", "good", tokenizer=wordpiece)
    bert.config.architectures = [type(bert).__name__]
    bert.config.save_pretrained(tmp_path / "headless")
    with pytest.raises(ValueError, match="would be random"):
        hs.text(tmp_path / "headless", "good", tokenizer=wordpiece)


def test_code_in_a_folder_is_not_run(transformers, tmp_path):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(ValueError, match="code of its own"):
        hs.text(tmp_path, "good")
    assert not (tmp_path / "ran").exists()


def test_a_folder_is_read_again_once_it_changes(bert, wordpiece, tmp_path):
    def value():
        bert.save_pretrained(tmp_path), wordpiece.save_pretrained(tmp_path)
        return hs.text(str(tmp_path), "good", target="sweet")([1])

    before = value()
    bert.classifier.bias.data[1] += 1
    assert value() == pytest.approx(before + 1, abs=1e-4)
