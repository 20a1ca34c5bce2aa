"""Where the files of the papers' data sets come from, and how they are checked."""

import hashlib
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import pooch


@dataclass(frozen=True)
class Source:
    """One file. With a `member`, the download is a zip archive that holds it."""

    url: str
    sha256: str | None = None
    member: str | None = None
    archive_hash: str | None = None
    subset: str | None = None  # the name of a smaller copy that may stand in for it


@dataclass(frozen=True)
class Found:
    """A file, and how it relates to the published one."""

    path: Path
    sha256: str
    origin: str  # "upstream", "subset", "unverified" (no checksum is known) or "modified"


_UCI = "https://archive.ics.uci.edu/"
_ADULT = _UCI + "ml/machine-learning-databases/adult/"
_TV_NEWS = "TV_News_Channel_Commercial_Detection_Dataset.zip"
_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist/"
_GLUE = "https://dl.fbaipublicfiles.com/glue/data/"
_SST2_HASH = "md5:9f81648d4199384278b86e315dac217c"

SOURCES = {
    "adult/adult.data": Source(
        _ADULT + "adult.data", "5b00264637dbfec36bdeaab5676b0b309ff9eb788d63554ca0a249491c86603d"
    ),
    "adult/adult.test": Source(
        _ADULT + "adult.test", "a2a9044bc167a35b2361efbabec64e89d69ce82d9790d2980119aac5fd7e9c05"
    ),
    "bike/hour.csv": Source(
        _UCI + "static/public/275/bike+sharing+dataset.zip",
        "e03de4ee4ef4dc376ac6e04bf829673c6269e8eba5c60fa121640fa2f829504f",
        member="hour.csv",
        archive_hash="b70182d0d0508e9abbb79306ce5c0cec34869000f8220175ac83d11dbe845401",
    ),
    f"tv_news/{_TV_NEWS}": Source(
        _UCI + "ml/machine-learning-databases/00326/" + _TV_NEWS,
        subset="tv_news_bbc_ndtv_subset.zip",
    ),
    "cifar10/cifar-10-binary.tar.gz": Source(
        "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
        archive_hash="md5:c32a1d4ab5d03f1284b67883e8d87530",
        subset="cifar-10-binary-jpeg-subset.tar.gz",
    ),
    **{
        f"mnist/{name}-ubyte.gz": Source(f"{_MNIST}{name}-ubyte.gz", digest)
        for name, digest in {
            "train-images-idx3": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
            "train-labels-idx1": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
            "t10k-images-idx3": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
            "t10k-labels-idx1": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
        }.items()
    },
    **{
        f"sst2/{name}.tsv": Source(_GLUE + "SST-2.zip", digest, f"{name}.tsv", _SST2_HASH)
        for name, digest in {
            "train": "48eac26399f8456935f81dd9e3a745c1430adb6c62e233ccfe22db4a0d15d1d1",
            "dev": "54a9c12c77e402fc14d6a66a506f24d999f596b0176eb777c972cccc2f9cc4b0",
        }.items()
    },
    **{
        f"cola/{name}.tsv": Source(_GLUE + "CoLA.zip", digest, f"original/raw/{name}.tsv")
        for name, digest in {
            "in_domain_train": "cb368ebeb9f27d7ad03720d27ddc95687a311bdb100781a2fe59a5f5b1bc0624",
            "in_domain_dev": "2dc8ae5dafcf3a46fa4d4215cd4882c7d05c17e5a7696de4f9c32b29286a530c",
            "out_of_domain_dev": "a95f976e24a27e81d287f224bc07672813b703c3faa399bfdfada5b976854a11",
        }.items()
    },
}


def fetch(name: str, source: Source, cache: Path) -> Found:
    """Find or download the file `name`. While HARSANYI_DATA is set, nothing is downloaded."""
    folder = os.environ.get("HARSANYI_DATA")
    path = _local(name, source, Path(folder)) if folder else _download(name, source, cache / "data")
    expected = source.sha256 or source.archive_hash
    if path.name == source.subset:
        origin = "subset"
    elif expected is None:
        origin = "unverified"
    else:
        origin = "upstream" if pooch.hashes.hash_matches(path, expected) else "modified"
    with path.open("rb") as file:
        return Found(path, hashlib.file_digest(file, "sha256").hexdigest(), origin)


def _local(name: str, source: Source, folder: Path) -> Path:
    path = folder.expanduser() / name
    for candidate in (path, path.with_name(source.subset or path.name)):
        if candidate.is_file():
            return candidate
    raise FileNotFoundError(
        f"The data file {path.name} is missing. {_how(source)} and put it at {path}, or unset "
        "HARSANYI_DATA to have it downloaded."
    )


def _download(name: str, source: Source, folder: Path) -> Path:
    target = (folder / name).with_name(source.url.rpartition("/")[2])
    try:
        found = pooch.retrieve(
            source.url,
            source.archive_hash if source.member else source.sha256 or source.archive_hash,
            fname=target.name,
            path=target.parent,
            processor=pooch.Unzip() if source.member else None,
            progressbar=True,
        )
        return _member(found, source) if source.member else Path(found)
    except (OSError, ValueError, BadZipFile) as error:
        if source.member:  # so that the next try starts afresh
            target.unlink(missing_ok=True)
            shutil.rmtree(f"{target}.unzip", ignore_errors=True)
        raise OSError(
            f"The data file {Path(name).name} could not be downloaded. {_how(source)}, put it at "
            f"FOLDER/{name} and set HARSANYI_DATA=FOLDER. The cause: {error}"
        ) from error


def _member(unpacked: list[str], source: Source) -> Path:
    for path in map(Path, unpacked):
        if path.match(str(source.member)):
            pooch.hashes.hash_matches(path, source.sha256, strict=True)
            return path
    raise FileNotFoundError(f"the archive holds no {source.member}.")


def _how(source: Source) -> str:
    return f"Take {source.member} from {source.url}" if source.member else f"Get {source.url}"
