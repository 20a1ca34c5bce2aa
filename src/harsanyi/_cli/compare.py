"""`harsanyi compare`: a Bayesian and an ordinary network on the user's table."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harsanyi._cli import console
from harsanyi._cli.table_options import TableReader, column_named, table_options
from harsanyi._core.writing import atomic, free_name, page_name, write_text

if TYPE_CHECKING:
    from harsanyi.bayes import Comparison

_SAVED = {"BNN": "bnn", "DNN": "dnn", "matched DNN": "matched-dnn"}
DEMO: dict[str, Any] = {
    "comparisons": ("mean", "matched", "learned"),
    "inputs": 10,
    "max_draws": 200,
    # A quarter of the usual steps at four times the rate, since sigma grows with their product.
    "training": {"epochs": 125, "lr": 4e-3},
}
_PNG_MARK = "harsanyi compare"
_COUNT = click.IntRange(min=1)
_POSITIVE = click.FloatRange(min=0, min_open=True)


@click.command()
@click.argument("data", type=click.Path(exists=True, dir_okay=False))
@click.option("--label", required=True, metavar="COLUMN", help="The column to predict.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the plot, page, numbers and networks.  [default: DATA's name-comparison]",
)
@click.option(
    "--only",
    "comparisons",
    type=click.Choice(["mean", "noise", "matched", "learned"]),
    multiple=True,
    help="Make this comparison, not all four. Repeatable.",
)
@click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="By default, text and up to 20 whole numbers are classes.",
)
@click.option("--layers", type=click.IntRange(min=2), help="Affine layers; by default, by rows.")
@click.option("--width", type=_COUNT, help="Units in a hidden layer; by default, by rows.")
@click.option(
    "--trainings",
    type=_COUNT,
    default=3,
    show_default=True,
    help="How often to train each network. With 1, a verdict does not cover the seed.",
)
@click.option("--epochs", type=_COUNT, help="By default, as many as make 4,000 steps.")
@click.option("--kl-weight", type=click.FloatRange(min=0), default=1.0, help="1 is the true ELBO.")
@click.option("--draws", type=_COUNT, help="Weight draws: 10 in the paper; by default, as needed.")
@click.option(
    "--max-draws",
    type=click.IntRange(min=4),
    default=400,
    show_default=True,
    help="The limit on the default --draws, over all trainings.",
)
@click.option(
    "--inputs", type=click.IntRange(min=2), default=20, show_default=True, help="Rows to explain."
)
@click.option(
    "--tau",
    type=_POSITIVE,
    default=0.5,
    show_default=True,
    help="Standard deviations by which a masked value moves towards its mean.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@table_options
def compare(
    data: str,
    label: str,
    out: Path | None,
    comparisons: tuple[str, ...],
    epochs: int | None,
    kl_weight: float,
    as_json: bool,
    read: TableReader,
    **options: Any,
) -> None:
    """Compare a Bayesian network's concepts with an ordinary one's.

    Trains both on the table DATA, several times, then prints and plots their concept strength
    by order. What averaging removes: the BNN against its mean network (mean), and the DNN with
    weight noise against itself (noise). What was never learned: the mean network against a DNN of
    equal training accuracy (learned). Both together: the BNN against that DNN (matched).
    `harsanyi explain` takes the saved networks.
    """
    from harsanyi import bayes

    frame = read(data)
    label = column_named(frame, label, "--label")
    out = Path(f"{Path(data).stem}-comparison") if out is None else out
    _check_writable(out)
    if comparisons:
        options["comparisons"] = comparisons
    training = {"epochs": epochs, "kl_weight": kl_weight}
    result = bayes.compare_table(frame, label, training=training, **options)
    console.show(_as_json(result) if as_json else str(result))
    if result.scores["collapsed"]["BNN"]:
        click.echo(
            "The BNN collapsed. If the columns can predict the label at all, try fewer --layers, "
            "a smaller --width, more --epochs or a --kl-weight below 1.",
            err=True,
        )
    _write(result, out)


def demo_comparison(out: Path | None) -> None:
    """Compare networks on scikit-learn's breast cancer data, and write the files to `out`."""
    from sklearn.datasets import load_breast_cancer

    from harsanyi import bayes

    data = load_breast_cancer(as_frame=True)
    frame = data.data.assign(diagnosis=data.target_names[data.target])
    click.echo("Bayesian and ordinary networks on the Wisconsin breast cancer data\n")
    result = bayes.compare_table(frame, "diagnosis", **DEMO)
    click.echo(str(result))
    if out is not None:
        _write(result, out)


def _check_writable(out: Path) -> None:
    """Fail before the training, not after it."""
    nearest = next(path for path in (out.absolute(), *out.absolute().parents) if path.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ValueError(f"Cannot write to {out}. Choose another folder with --out.")


def _as_json(result: "Comparison") -> str:
    return json.dumps(result.to_dict(), indent=2)


def _write(result: "Comparison", out: Path) -> None:
    import harsanyi as hs

    networks = {f"{stem}.safetensors": k for k, stem in _SAVED.items() if k in result.networks}
    wanted = ("comparison.png", "comparison.json", *networks)
    paths = [page_name(out / "comparison.html"), *(free_name(out / n, _is_ours) for n in wanted)]
    page, picture, numbers, *saved = paths
    for path, label in zip(saved, networks.values(), strict=True):
        result.networks[label].save(path)
    write_text(numbers, _as_json(result) + "\n")
    _plot(result, picture)
    hs.report(result, page)
    click.echo(f"Wrote {', '.join(path.name for path in paths)} to {out}", err=True)


def _is_ours(path: Path) -> bool:
    """Tell whether an earlier comparison wrote a file, by a mark that each kind of file has."""
    marks = {".png": _PNG_MARK.encode(), ".json": b'"meanings"', ".safetensors": b"table network"}
    return marks[path.suffix] in path.read_bytes()


def _plot(result: "Comparison", path: Path) -> None:
    """Save a panel for each pair, with the accuracies in its legend."""
    from matplotlib.figure import Figure

    import harsanyi as hs

    columns = min(len(result.pairs), 2)
    rows = -(-len(result.pairs) // columns)
    figure = Figure(figsize=(6.4 * columns, 4.4 * rows), layout="constrained")
    for number, pair in enumerate(result.pairs, start=1):
        ax = figure.add_subplot(rows, columns, number)
        tested = result.scores["test"].items()
        labels = {label: f"{label} (test {result.measure} {score:.3f})" for label, score in tested}
        curves = {labels.get(label, label): curve for label, curve in result.curves(pair).items()}
        hs.plot.orders(curves, ax=ax)
        ax.set_title(f"{pair.title}\nVerdict: {pair.verdict or 'none, collapsed'}", fontsize=10)
    with atomic(path) as stream:
        figure.savefig(stream, format="png", dpi=130, metadata={"Software": _PNG_MARK})
