"""`harsanyi demo`: a real model, its verdict and its scorecard."""

import io
import textwrap
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import harsanyi as hs
from harsanyi._core.writing import page_name, write_new

if TYPE_CHECKING:
    import pandas as pd

# From the data set's description in scikit-learn.
_NAMES = {
    "bp": "blood pressure",
    "s1": "cholesterol",
    "s2": "ldl",
    "s3": "hdl",
    "s4": "cholesterol/hdl",
    "s5": "triglycerides",
    "s6": "glucose",
}
_OUTPUT = "progression"
_SHOWN = 4  # concepts of one prediction


@click.command()
@click.option("--bayes", is_flag=True, help="Also compare a Bayesian with an ordinary network.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the pages, a picture, the model and its data.",
)
def demo(bayes: bool, out: Path | None) -> None:
    """Train a model on real data, review it, turn it into a scorecard and explain one row."""
    if bayes and not find_spec("torch"):
        raise ImportError('--bayes needs torch. In the harsanyi checkout: pip install ".[torch]"')
    model, patients = _trained()
    run = hs.review(model, patients, name=_OUTPUT)
    card = hs.distill(model, patients, size=3, name=_OUTPUT)
    verdict = " ".join(run.findings.sentences())
    click.echo(f"Boosted trees predict how diabetes progresses in {len(patients)} patients.\n")
    click.echo(f"{textwrap.fill(verdict, 96)}\n\n{card}")
    row = int(model.predict(patients).argmax())
    concepts = hs.explain(hs.tabular(model, patients.iloc[row], background=patients))
    _show_prediction(hs.summarize(concepts, size=_SHOWN, gates="and-or"), row)
    if bayes:
        from harsanyi._cli.compare import demo_comparison

        click.echo()
        demo_comparison(out)
    if out is not None:
        summary = hs.summarize(concepts, r2=0.99, gates="and-or")
        pages = {"review": run, "scorecard": card, "patient": summary}
        paths = [hs.report(shown, page_name(out / f"{name}.html")) for name, shown in pages.items()]
        files = {
            "scorecard.png": _picture(run, card),
            "diabetes.joblib": _pickled(model),
            "diabetes.csv": patients.to_csv(index=False).encode(),
        }
        paths += [write_new(out / name, content) for name, content in files.items()]
        click.echo(f"\nIn {out}: {', '.join(path.name for path in paths)}", err=True)


def _show_prediction(summary: "hs.Concepts", row: int) -> None:
    click.echo(f"\nRow {row} gets the highest prediction, for these reasons (R² {summary.r2:.2f}):")
    for concept, effect in summary.to_frame()[["concept", "effect"]].to_numpy():
        gate = " or " if isinstance(concept, hs.AnyOf) else " & "
        click.echo(f"  {effect:+7.1f}  {gate.join(concept)}")


def _picture(run: "hs.Run", card: Any) -> bytes:
    from matplotlib.figure import Figure

    figure, stream = Figure((13, 7.4), layout="constrained"), io.BytesIO()
    verdict, caption = run.findings.sentences()[0], f"Its scorecard has an R² of {card.r2:.2f}:"
    hs.plot.scorecard(card, title=f"{verdict}\n{caption}", figure=figure)
    figure.savefig(stream, format="png", dpi=100)
    return stream.getvalue()


def _pickled(model: Any) -> bytes:
    import joblib

    joblib.dump(model, stream := io.BytesIO())
    return stream.getvalue()


def _trained() -> tuple[Any, "pd.DataFrame"]:
    from sklearn.datasets import load_diabetes
    from sklearn.ensemble import GradientBoostingRegressor

    patients, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    patients = patients.rename(columns=_NAMES)
    model = GradientBoostingRegressor(n_estimators=50, min_samples_leaf=30, random_state=0)
    return model.fit(patients, progression), patients
