"""`harsanyi demo`."""

from importlib.util import find_spec
from pathlib import Path

import click

import harsanyi as hs


@click.command()
@click.option("--bayes", is_flag=True, help="Also compare a Bayesian with an ordinary network.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder for the result and its page.",
)
def demo(bayes: bool, out: Path | None) -> None:
    """Train a small network on real data and explain one prediction."""
    if bayes and not find_spec("torch"):
        raise ImportError('--bayes needs torch. In the harsanyi checkout: pip install ".[torch]"')
    summary = hs.summarize(hs.explain(_wine_game()), r2=0.98, gates="and-or")
    click.echo(summary)
    if out is not None:
        hs.save(summary, out / "wine.npz")
        click.echo(f"\nWrote {hs.report(summary, out / 'wine.html')}", err=True)
    if bayes:
        from harsanyi._cli.compare import demo_comparison

        click.echo()
        demo_comparison(out)


def _wine_game() -> "hs.Game":
    from sklearn.datasets import load_wine
    from sklearn.model_selection import train_test_split
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    wines, kinds = load_wine(return_X_y=True, as_frame=True)
    wines = wines.rename(columns={"od280/od315_of_diluted_wines": "od280/od315"})
    labels = "cultivar " + (kinds + 1).astype(str)
    train, test, known, truth = train_test_split(wines, labels, stratify=labels, random_state=0)
    network = MLPClassifier((32, 32), max_iter=1000, random_state=0)
    model = make_pipeline(StandardScaler(), network).fit(train, known)
    click.echo(
        f"A neural network learned to tell the cultivar of {len(train)} Italian wines from "
        f"{train.shape[1]} measurements,\nand gets {model.score(test, truth):.0%} of "
        f"{len(test)} others right. Here is why it names the first of those as it does.\n"
        "A concept is a set of measurements that moves the output when all are present or,\n"
        'if it says "any of", when one is.\n'
    )
    return hs.tabular(model, test.iloc[0], background=train)
