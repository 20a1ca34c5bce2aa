"""Wrappers, outputs and files that are each one step away from a plain one."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.svm import SVC

import harsanyi as hs

X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 3)), columns=["a", "b", "c"])


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_numeric_marker_is_missing_in_any_file(suffix, tmp_path):
    frame, path = pd.DataFrame({"a": [1.5, -999.0], "b": [-999, 2]}), tmp_path / f"table.{suffix}"
    getattr(frame, f"to_{suffix}".replace("xlsx", "excel"))(path, index=False)
    read = hs.files.read_table(path, missing="-999")
    assert read.equals(pd.DataFrame({"a": [1.5, np.nan], "b": [np.nan, 2]}))


def test_parquet_takes_types_and_dates(tmp_path):
    frame = pd.DataFrame({"code": [7, 8], "day": ["01/02/2020", "03/02/2020"]})
    frame.to_parquet(path := tmp_path / "table.parquet")
    read = hs.files.read_table(path, types={"code": str}, date_format="%d/%m/%Y")
    assert (read.code.tolist(), read.day.dt.day.tolist()) == (["7", "8"], [1, 3])


@pytest.mark.parametrize("codes", [["1.10", "1.1", "1.2"], ["1", "01", "1.0"], ["1", "2", "?"]])
def test_catboosts_codes_that_look_like_numbers_stay_apart(codes, tmp_path):
    catboost = pytest.importorskip("catboost")
    frame = X.assign(code=codes * 30)
    options = {"one_hot_max_size": 5, "verbose": 0, "allow_writing_files": False}
    model = catboost.CatBoostRegressor(20, cat_features=["code"], **options)
    model.fit(frame, [0, 3, 6] * 30)
    frame.to_csv(tmp_path / "table.csv", index=False)
    read = hs.files.read_table(tmp_path / "table.csv", model=model)
    assert read.code.tolist() == frame.code.tolist()


def test_a_multi_label_head_inside_a_users_module_gives_each_labels_own_logit():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b"]
    tokenizer = transformers.BertTokenizer({word: i for i, word in enumerate(words)})
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 7}
    head = {
        "num_labels": 3,
        "problem_type": "multi_label_classification",
    }

    class Tempered(torch.nn.Module):
        def __init__(self):
            super().__init__()
            config = transformers.BertConfig(
                intermediate_size=8, initializer_range=1.0, **sizes, **head
            )
            self.inner = transformers.BertForSequenceClassification(config)

        def forward(self, input_ids, attention_mask=None, token_type_ids=None):
            return self.inner(input_ids, attention_mask, token_type_ids).logits / 2

    model = Tempered().eval()
    own = model(**tokenizer("a b", return_tensors="pt"))[0, 1].item()
    game = hs.text(model, "a b", tokenizer=tokenizer, target=1)
    assert hs.explain(game).prediction == approx(own, abs=1e-5)


@pytest.mark.parametrize("ending", ["logsigmoid", "tanh", "scaled", "shifted", "argmax"])
def test_bounded_outputs_and_class_numbers_are_asked_about(ending):
    torch = pytest.importorskip("torch")
    last = {
        "logsigmoid": torch.nn.functional.logsigmoid,
        "tanh": torch.tanh,
        "scaled": lambda x: 5 * x.sigmoid(),
        "shifted": lambda x: torch.nn.functional.softplus(x) + 1e-3,
        "argmax": lambda x: x.argmax(1),
    }[ending]

    class Network(torch.nn.Linear):
        def forward(self, x):
            return last(super().forward(x))

    with pytest.raises(ValueError, match="output="):
        hs.tabular(Network(3, 3), X.to_numpy()[1], background=X.to_numpy())


def test_scores_of_pairs_and_numbers_of_components_are_refused():
    machine = SVC(kernel="linear", decision_function_shape="ovo")
    wrapped = RFE(machine, n_features_to_select=2).fit(X, np.arange(90) % 3)
    with pytest.raises(ValueError, match="pairs of classes"):
        hs.tabular(wrapped, X[:1], background=X)
    with pytest.raises(ValueError, match="classes or clusters"):
        hs.tabular(GaussianMixture(3, random_state=0).fit(X).predict, X[:1], background=X)


@pytest.mark.parametrize("option", ["sample_weight", "background_weight", "y"])
def test_a_series_in_another_order_than_the_rows_is_refused(option):
    with pytest.raises(ValueError, match=f"{option} has the index of the rows in another order"):
        hs.review(lambda rows: rows.a, X.sort_values("a"), **{option: X.b.abs()})


def test_a_certain_row_is_explained_as_a_probability_whatever_the_background():
    model = CalibratedClassifierCV(LogisticRegression(), method="isotonic", cv=2)
    shares = model.fit(X, X.a + X.b**3 > 0).predict_proba(X)[:, 1]
    is_open = (shares > 0) & (shares < 1)
    concepts = hs.explain(hs.tabular(model, X[~is_open][:1], background=X[is_open]))
    assert (concepts.unit, concepts.prediction) == ("probability", approx(1))


def test_a_subclass_of_catboost_gets_its_categories_as_they_are():
    catboost = pytest.importorskip("catboost")

    class Scaled(catboost.CatBoostRegressor):
        def predict(self, rows):
            return super().predict(rows) * rows["rooms"].to_numpy()

    frame = X.assign(rooms=np.arange(90) % 4)
    model = Scaled(3, cat_features=["rooms"], verbose=0, allow_writing_files=False).fit(frame, X.a)
    game = hs.tabular(model, frame[2:3], background=frame)
    assert game([[True] * 4, [False] * 4]) == approx(
        [model.predict(frame)[2], model.predict(frame).mean()]
    )


@pytest.mark.filterwarnings("error")
def test_truth_values_match_the_categories_that_an_encoder_holds_as_numbers(tmp_path):
    frame = X.assign(flag=pd.Categorical(X.b > 0))
    model = HistGradientBoostingRegressor(max_iter=3).fit(frame, X.b)
    frame.to_csv(tmp_path / "table.csv", index=False)
    for rows in (frame, hs.files.read_table(tmp_path / "table.csv", model=model)):
        game = hs.tabular(model, rows[:1], background=rows)
        assert game([False] * 4) == approx(model.predict(frame).mean())
