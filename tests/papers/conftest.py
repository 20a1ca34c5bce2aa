"""Small made-up data sets in the upstream formats."""

import gzip
import io
import struct
import tarfile
import zipfile

import numpy as np
import pytest

ROWS = 120


def adult(rng, ending):
    lines = []
    for i in range(ROWS):
        age, job = rng.integers(18, 80), "?" if i == 0 else rng.choice(["Private", "State-gov"])
        gain, loss, hours, years = rng.integers(1, 60, 4)
        kinds = [rng.choice([f"{letter}1", f"{letter}2"]) for letter in "morRsc"]
        fields = [age, job, 77516, "Bachelors", years, *kinds[:5], gain, loss, hours, kinds[5]]
        lines.append(", ".join(map(str, fields)) + (", >50K" if age > 50 else ", <=50K") + ending)
    return "\n".join(lines) + "\n\n"


def channel(rng, commercials):
    """Feature i is about i, and feature 1 tells the class."""
    lines = []
    for row in range(ROWS):
        label = 1 if row < commercials else -1
        values = {i: i + rng.normal() for i in [*range(1, 19), 4124, 4125]} | {1: label * 9}
        lines.append(f"{label}  " + " ".join(f"{i}:{v:.3f}" for i, v in values.items()) + " ")
    return "\r\n".join(lines)


def bike(rng):
    header = "instant,dteday,season,yr,mnth,hr,holiday,weekday,workingday,weathersit,temp,atemp"
    lines = [header + ",hum,windspeed,casual,registered,cnt"]
    for row, values in enumerate(rng.integers(0, 9, (ROWS, 12))):
        count = 10 * values[3] + 1
        lines.append(f"{row},2011-01-01,{','.join(map(str, values))},1,{count - 1},{count}")
    return "\r\n".join(lines)


def mnist(rng, folder):
    for split in ("train", "t10k"):
        labels = np.arange(40, dtype=np.uint8) % 10
        images = np.zeros((40, 28, 28), np.uint8)
        images[:, 4:24, 6:22] = rng.integers(0, 256, (40, 20, 16))
        images[:, 0, 1] = 255
        for name, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            packed = gzip.compress(header + array.tobytes())
            (folder / f"{split}-{name}-ubyte.gz").write_bytes(packed)


def cifar10(rng, path):
    with tarfile.open(path, "w:gz") as archive:
        for name in (*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"):
            records = rng.integers(0, 200, (10, 3073), dtype=np.uint8)
            records[:, 0], records[:, 1 + 1024 + 32 * 2 + 3] = np.arange(10), 255
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}.bin")
            member.size = records.size
            archive.addfile(member, io.BytesIO(records.tobytes()))


def sentences(rng):
    for row in range(40):
        words = rng.choice(["a", "film", "the", "plot", "is", "very"], 7)
        yield " ".join([*words, "good" if row % 2 else "bad"]), row % 2


@pytest.fixture(scope="session")
def made_up(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for name in ("adult", "bike", "tv_news", "mnist", "cifar10", "sst2", "cola"):
        (folder / name).mkdir()
    texts = {
        "adult/adult.data": adult(rng, ""),
        "adult/adult.test": "|1x3 Cross validator\n" + adult(rng, "."),
        "bike/hour.csv": bike(rng),
        "cola/out_of_domain_dev.tsv": 'x\t0\t*\t"Null, she said.\nx\t1\t\tnull',
    }
    for name in ("train", "dev"):
        rows = [f"{text} \t{label}\n" for text, label in sentences(rng)]
        texts[f"sst2/{name}.tsv"] = "sentence\tlabel\n" + "".join(rows)
        rows = [f"gj04\t{label}\t\t{text}.\n" for text, label in sentences(rng)]
        texts[f"cola/in_domain_{name}.tsv"] = "".join(rows)
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode())
    path = folder / "tv_news" / "TV_News_Channel_Commercial_Detection_Dataset.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name, commercials in (("BBC", 40), ("CNN", 50), ("NDTV", 5)):
            archive.writestr(f"{name}.txt", channel(rng, commercials))
    mnist(rng, folder / "mnist")
    cifar10(rng, folder / "cifar10" / "cifar-10-binary.tar.gz")
    return folder


@pytest.fixture(autouse=True)
def offline(made_up, monkeypatch, tmp_path):
    """With HARSANYI_DATA set, nothing is downloaded."""
    monkeypatch.setenv("HARSANYI_DATA", str(made_up))
    monkeypatch.setenv("HARSANYI_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
