"""`harsanyi demo`."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import harsanyi as hs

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
_SHOWN = 4  # concepts of one prediction


@click.command()
@click.option("--bayes", is_flag=True, help="Also compare a Bayesian with an ordinary network.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the pages, the model and its data.",
)
def demo(bayes: bool, out: Path | None) -> None:
    """Train a model on real data, review it, and explain one prediction."""
    if bayes and not find_spec("torch"):
        raise ImportError('--bayes needs torch. In the harsanyi checkout: pip install ".[torch]"')
    model, patients = _trained()
    click.echo("Boosted trees predict the course of diabetes over a year. Their review:")
    run = hs.review(model, patients)
    click.echo(run)
    row = int(model.predict(patients).argmax())
    game = hs.tabular(model, patients.iloc[row], background=patients, masking="marginal")
    concepts = hs.explain(game)
    _show_prediction(hs.summarize(concepts, size=_SHOWN, gates="and-or"), row)
    if bayes:
        from harsanyi._cli.compare import demo_comparison

        click.echo()
        demo_comparison(out)
    if out is not None:
        import joblib

        review = hs.report(run, out / "review.html")
        page = hs.report(hs.summarize(concepts, r2=0.99, gates="and-or"), out / "patient.html")
        joblib.dump(model, out / "diabetes.joblib")
        patients.to_csv(out / "diabetes.csv", index=False)
        click.echo(f"Wrote {review} and {page}, beside the model and its data.", err=True)


def _show_prediction(summary: "hs.Concepts", row: int) -> None:
    click.echo(
        f"\nRow {row} gets the highest prediction. These concepts explain it with an R² of "
        f"{summary.r2:.2f}:"
    )
    for concept, effect in summary.to_frame()[["concept", "effect"]].to_numpy():
        gate = " or " if isinstance(concept, hs.AnyOf) else " & "
        click.echo(f"  {effect:+10.2f}  {gate.join(concept)}")


def _trained() -> tuple[Any, "pd.DataFrame"]:
    from sklearn.datasets import load_diabetes
    from sklearn.ensemble import GradientBoostingRegressor

    patients, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    patients = patients.rename(columns=_NAMES)
    return GradientBoostingRegressor(random_state=0).fit(patients, progression), patients
