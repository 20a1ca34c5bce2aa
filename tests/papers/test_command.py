import json
import math
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image, ImageColor

from harsanyi import bayes, papers
from harsanyi._cli import main
from harsanyi.papers._pictures import COLOURS

pytestmark = pytest.mark.filterwarnings("ignore::harsanyi.bayes.CollapseWarning")

DATA = {
    "icml-fig1": ["tv_news", "sst2"],
    "icml-fig2": ["cifar10"],
    "icml-fig3": ["tv_news", "mnist"],
    "icml-theorem": [],
    "icml-overfitting": ["census"],
    "cvpr-tictactoe": [],
    "cvpr-table1": [],
    "cvpr-table2": [],
    "cvpr-conciseness": ["bike"],
    "cvpr-graphs": ["sst2", "mnist"],
    "cvpr-adversarial-long": [],
}


def run(*arguments):
    return CliRunner().invoke(main, ["reproduce", *arguments])


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One cache for all experiments, so that each network is trained once."""
    return tmp_path_factory.mktemp("cache")


def test_the_list_names_every_experiment_without_loading_torch():
    code = (
        "import sys; from harsanyi._cli import main; "
        "main(['reproduce', '--list'], standalone_mode=False); "
        "assert not {'torch', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert [line.split()[0] for line in lines] == list(papers.EXPERIMENTS)
    assert json.loads(run("--list", "--json").stdout) == dict(papers.EXPERIMENTS)


@pytest.mark.parametrize("name", papers.EXPERIMENTS)
def test_an_experiment_writes_its_numbers_and_pictures(name, shared):
    data = [f"--data={key}" for key in DATA.get(name, ["tv_news"])]
    done = run(name, "--scale", "tiny", f"--cache={shared}", *data)
    assert done.exit_code == 0, done.output
    path = Path("reproduction", f"{name}.json")
    result = json.loads(path.read_text(encoding="utf-8"))
    assert done.stdout == papers.tables(path) + "\n" and "nan" not in done.stdout
    assert result["scale"] == "tiny" and result["models"]["rows"]
    assert all(table["rows"] for table in result["numbers"].values())
    for title, files in result["data"].items():
        assert f"{title} (" in done.stdout, "made-up data must not pass for the published data"
        assert all(len(file["sha256"]) == 64 for file in files.values())
    assert result["pictures"]
    for picture in result["pictures"]:
        with Image.open(path.with_name(picture)) as image:
            drawn = {colour for _, colour in image.convert("RGB").getcolors()}
        if name != "cvpr-graphs":  # which the library's own plots draw
            first_series = ImageColor.getrgb(COLOURS[0]), (127, 184, 216)  # also at half opacity
            assert min(math.dist(a, b) for a in drawn for b in first_series) < 12


def numbers(name, table, cache, *options):
    done = run(name, "--scale=tiny", "--json", f"--cache={cache}", *options)
    found = json.loads(done.stdout)["numbers"][table]
    return pd.DataFrame(found["rows"], columns=found["columns"])


def test_dividends_recover_planted_concepts_and_every_masked_output(shared):
    overlap = numbers("cvpr-table1", "overlaps", shared).set_index(["model", "method"])["overlap"]
    assert overlap["sum", "dividends"] == overlap["weighted sum", "dividends"] == 1
    mean = numbers("cvpr-table2", "errors", shared).set_index(["method", "terms"])["mean"]
    assert mean["all dividends", 4095] < 1e-20 < mean["fitted", 12] < mean["Shapley values", 12]


def test_the_controls_stand_beside_the_claims(shared):
    pairs = numbers("icml-fig4", "pairs", shared, "--data=tv_news").set_index("comparison")
    assert set(pairs["verdict"]["control: untrained + noise / untrained"]) == {"collapsed"}
    attacked = numbers("icml-table2", "scores", shared, "--data=tv_news")["network"]
    assert attacked.tolist() == ["BNN", "mean network", "matched DNN", "DNN"]


def test_a_narrower_posterior_is_further_from_the_baseline_distribution(shared):
    errors = numbers("icml-controls", "surrogate", shared, "--data=tv_news").set_index("fit")
    baseline = errors["baseline"]
    assert baseline["a tenth of the weight noise"] > baseline["layer by layer"]


def test_a_run_repeats_exactly_and_a_second_one_measures_nothing(monkeypatch):
    def result(cache):
        return papers.reproduce(
            "icml-table2", scale="tiny", data="census", cache=cache
        ).read_bytes()

    first = result("one")
    assert result("two") == first
    monkeypatch.delattr(bayes, "pgd")
    assert result("one") == first


def test_a_result_replaces_an_earlier_one_and_no_file_of_the_users(shared):
    Path("reproduction").mkdir()
    Path("reproduction/icml-theorem.png").write_text("mine")
    for _ in range(2):
        papers.reproduce("icml-theorem", scale="tiny", cache=shared)
    written = {path.name for path in Path("reproduction").iterdir()}
    assert written == {"icml-theorem.json", "icml-theorem.png", "icml-theorem-2.png"}
    assert Path("reproduction/icml-theorem.png").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--list"),
        (["icml-figure4"], "Did you mean icml-fig4?"),
        (["icml-table2", "--data", "mnist"], "Its data sets are census, tv_news"),
        (["icml-table2", "--quick", "--scale", "paper"], "disagree"),
    ],
)
def test_bad_arguments_get_one_message(arguments, message):
    done = run(*arguments)
    assert done.exit_code and message in done.stderr and not done.stdout
    assert not Path("reproduction").exists()


def test_missing_data_is_reported_before_any_training(made_up, monkeypatch, tmp_path):
    (tmp_path / "adult").symlink_to(made_up / "adult")
    monkeypatch.setenv("HARSANYI_DATA", str(tmp_path))
    done = run("icml-table2", "--quick")
    assert done.exit_code == 1 and not (tmp_path / "cache").exists()
    assert (
        "https://archive.ics.uci.edu/" in done.stderr and str(tmp_path / "tv_news") in done.stderr
    )


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pooch", None)
    assert 'pip install ".[papers]"' in run("cvpr-table1").stderr


@pytest.mark.parametrize(
    ("text", "message"), [('{"format": 2}', "Upgrade"), ("[]", "not a result"), ("{", "damaged")]
)
def test_other_files_are_refused(text, message):
    Path("result.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        papers.tables("result.json")


def test_a_figure_4_of_the_first_release_shows_all_that_it_holds():
    columns = ["data", "seed", "comparison", "ratio", "ratio at order 1", "verdict", "setting"]
    row = ["Census", 0, "1: mean network", 0.19842, 0.97744, "weaker", "enough draws"]
    header = {"format": 1, "experiment": "icml-fig4", "scale": "reduced", "settings": {}}
    numbers = {"pairs": {"columns": columns, "rows": [row]}}
    Path("result.json").write_text(json.dumps(header | {"data": {}, "numbers": numbers}))
    shown = papers.tables("result.json")
    assert all(str(cell) in shown for cell in [*columns, *row])


def test_the_manual_shows_the_stored_results():
    folder = Path(__file__).parents[2] / "docs" / "reproduction"
    page = (folder / "results.md").read_text("utf-8")
    assert runpy.run_path(folder / "update.py")["updated"](page) == page
    shown = set(re.findall(r"<!-- ([\w-]+) -->", page)) - {"end"}
    assert shown == {path.stem for path in folder.glob("*.json")} == set(papers.EXPERIMENTS)
