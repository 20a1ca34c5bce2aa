"""The pages of reviews and runs, in a headless browser, against the models' own outputs."""

import re
from functools import cache
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

import harsanyi as hs
from harsanyi._present.review import packing, summaries
from harsanyi._present.review import page as review_page

HOSTILE = ["</script><script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "{{ 1 }} &amp;"]
CELLS = "lines => lines.map(line => [...line.cells].map(cell => cell.textContent.trim()))"
TOO_WIDE = """() => [...document.querySelectorAll("html, #view, .box, table, td.words")]
    .filter(node => node.scrollWidth > node.clientWidth + 1).map(node => node.id || node.tagName)"""


class Truth:
    """Marginal masking by brute force, for all rows at once."""

    def __init__(self, predict, data):
        self.names, count = tuple(data), len(data)
        rows = data.iloc[np.repeat(range(count), count)].reset_index(drop=True)
        background = data.iloc[np.tile(range(count), count)].reset_index(drop=True)

        @cache
        def value(kept):
            mixed = background.assign(**{name: rows[name] for name in kept})
            return np.asarray(predict(mixed)).reshape(count, count).mean(axis=1)

        self.value = lambda kept: value(frozenset(kept))
        self.output = self.value(self.names)
        self.joint = self.output - self.value(()) - sum(self.dividend([n]) for n in self.names)

    def dividend(self, names):
        return sum((-1) ** (len(names) - len(s)) * self.value(s) for s in subsets(names))

    def shapley(self, name):
        others, n = [other for other in self.names if other != name], len(self.names)
        steps = ((self.value([*s, name]) - self.value(s), len(s)) for s in subsets(others))
        return sum(step / n / comb(n - 1, size) for step, size in steps)


def subsets(names):
    return [part for size in range(len(names) + 1) for part in combinations(names, size)]


def assert_shows(text, value):
    """The text is the value, to the digits that it has."""
    digits = text.removesuffix("%").replace(",", "")
    assert float(digits) == pytest.approx(value, abs=0.51 * 10.0 ** -len(digits.partition(".")[2]))


def lines(page, selector):
    found = page.eval_on_selector_all(f"{selector} tbody tr", CELLS)
    return [[cell for cell in line if cell] for line in found]


def figures(page):
    return page.locator("#view .card strong").all_inner_texts()


def ready(page):
    page.wait_for_selector(".ready")
    return page


def follow(page, selector):
    link = page.locator(selector).first
    address = link.get_attribute("href")
    link.click()
    page.wait_for_selector(f"#view[data-shows='{address}']")


def visit(page, address):
    page.evaluate("address => { location.hash = address; }", address)
    page.wait_for_selector(f"#view[data-shows='#{address}']")


def assert_readable(page):
    page.evaluate("() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    assert not page.evaluate(TOO_WIDE)
    drawn = page.eval_on_selector("main", "main => main.innerHTML")
    assert not re.search(r"NaN|undefined|Infinity|\bnan\b|\bnull\b|\[object", drawn)


def find(page, row, by=None):
    page.fill("#finder input", row)
    if by:
        page.select_option("#finder select", by)
    page.press("#finder input", "Enter")


@pytest.fixture(autouse=True)
def few_summaries(monkeypatch):
    monkeypatch.setattr(summaries, "_MOST", 10)


@pytest.fixture(scope="module")
def boosted():
    generator = np.random.default_rng(0)
    columns = {name: generator.integers(0, 4, 80) for name in ("age", "dose", "sex")}
    data = pd.DataFrame(columns | {"weight": generator.normal(size=80)}, index=range(579, 499, -1))
    target = data.age * data.dose + 3 * data.weight + data.sex * data.age * (data.weight > 0)
    model = GradientBoostingRegressor(n_estimators=25, random_state=0).fit(data, target)
    return hs.review(model, data, n_jobs=1), data, Truth(model.predict, data)


def test_the_overview_shows_the_models_own_figures(show, boosted):
    run, data, truth = boosted
    page = show(run, java_script_enabled=False)
    share = 1 - truth.joint.var() / truth.output.var()
    assert f"explain {share:.1%} of its variance over these 80 rows" in page.inner_text(".answer")

    variables = lines(page, "#variables")
    assert {line[0] for line in variables} == set(data)
    for name, importance, h2, partner in variables:
        others = [other for other in data if other != name]
        joint = truth.output - truth.value([name]) - truth.value(others)
        assert_shows(importance, np.abs(truth.shapley(name)).mean())
        assert_shows(h2, joint.var() / truth.output.var())
        assert partner == max(others, key=lambda b: np.abs(truth.dividend([name, b])).mean())

    interactions = lines(page, "#interactions")
    real = [s for s in subsets(truth.names) if len(s) > 1 and abs(truth.dividend(s)).max() > 1e-9]
    assert {line[0] for line in interactions} == {" & ".join(names) for names in real}
    for label, strength, h2 in interactions:
        dividend = truth.dividend(label.split(" & "))
        assert_shows(strength, np.abs(dividend).mean())
        assert_shows(h2, dividend.var() / truth.value(label.split(" & ")).var())

    furthest = np.argsort(-np.abs(truth.joint))[:8]
    for (label, output, joint), row in zip(lines(page, "#joint"), furthest, strict=True):
        assert label == f"Row {data.index[row]}"
        assert_shows(output, truth.output[row])
        assert_shows(joint, truth.joint[row])

    worst = lines(page, "#worst")
    assert [line[1] for line in worst] == sorted(line[1] for line in worst)
    assert_shows(worst[0][1], run[data.index.get_loc(int(worst[0][0].split()[1]))].r2)
    assert "in a sample of 10 rows" in page.inner_text("#worst")


def test_a_reader_goes_from_a_variable_to_an_interaction_to_a_row(
    show, sizes, boosted, monkeypatch
):
    run, data, truth = boosted
    monkeypatch.setattr(packing, "AT_ONCE", 3 * len(data))
    page, pair = ready(show(run)), pd.Series(truth.dividend(["age", "dose"]), data.index)
    for size in sizes:
        page.set_viewport_size(size)
        assert_readable(page)
        follow(page, "#variables a:has-text('dose')")
        for dose, count, own, shapley in lines(page, "#by-value"):
            rows = data.dose == int(dose)
            assert int(count) == rows.sum()
            assert_shows(own, truth.dividend(["dose"])[rows].mean())
            assert_shows(shapley, truth.shapley("dose")[rows].mean())
        page.select_option("#together select", "age")
        means = pair.groupby([data.dose, data.age]).mean()
        for dose, *cells in lines(page, "#together"):
            for text, mean in zip(cells, means[int(dose)], strict=True):
                assert_shows(text, mean)
        page.wait_for_selector("#together path.line")
        assert_readable(page)

        follow(page, "#partners a:has-text('age')")
        assert_shows(figures(page)[0], pair.abs().mean())
        label, _, dividend = lines(page, "#most")[0]
        row = data.index.get_loc(int(label.split()[1]))
        assert_shows(dividend, pair.iloc[row])
        assert abs(pair.iloc[row]) == pytest.approx(pair.abs().max())

        follow(page, "#most a")
        masked, joint, output = truth.value(())[row], truth.joint[row], truth.output[row]
        parts = (masked, output - masked - joint, joint, output)
        for text, value in zip(figures(page), parts, strict=True):
            assert_shows(text, value)
        for label, shapley, own in lines(page, "#shapley"):
            name, value = label.split(" = ")
            assert_shows(value, data[name].iloc[row])
            assert_shows(shapley, truth.shapley(name)[row])
            assert_shows(own, truth.dividend([name])[row])
        dividends = lines(page, "#dividends")
        for label, dividend in dividends:
            assert_shows(dividend, truth.dividend(re.findall(r"(\w+) =", label))[row])
        largest = max((truth.dividend(s)[row] for s in subsets(truth.names) if len(s) > 1), key=abs)
        assert_shows(dividends[0][1], largest)
        assert_readable(page)

        page.click("#back")
        page.wait_for_selector("#view[data-shows^='#interaction']")
        page.keyboard.press("Escape")
        page.wait_for_selector("dialog", state="hidden")
        assert page.evaluate("document.activeElement.textContent") == "dose"

    follow(page, "#interactions td.words a:has(.gate ~ .gate):not(:has-text('weight'))")
    triple = truth.dividend(["age", "dose", "sex"])
    combined = lines(page, "#together")
    assert len(combined) == 10
    for label, count, mean in combined:
        rows = data.eval(label.replace("=", "=="))
        assert int(count) == rows.sum()
        assert_shows(mean, triple[rows].mean())
    page.click("#close")
    for text, by, heading in (("570", "label", "Row 570"), ("2", "position", "Row 577")):
        find(page, text, by)
        page.wait_for_selector(f"#heading:has-text('{heading}')")
        page.click("#close")


@pytest.mark.filterwarnings("ignore:.*rows failed")
def test_text_stays_text_and_an_or_is_no_and(show, sizes):
    a, b, town = HOSTILE
    columns = {a: [1, 0, 1, 9, 0], b: [1, 1, 0, 0, 0], town: [a, b, a, a, None], "const": 7}
    data = pd.DataFrame(columns, index=[a, b, b, "bad", "last"])

    def model(rows):
        if (rows[a] == 9).any():
            raise ValueError(b)
        return 4.0 * ((rows[a] == 1) | (rows[b] == 1)) + (rows[town] == a)

    run = hs.review(model, data, background=data[4:], n_jobs=1)
    page = ready(show(run, viewport=sizes[1]))
    assert {line[0] for line in lines(page, "#variables")} == {*HOSTILE, "const constant"}
    assert "4 of 5 rows explained, 1 failed" in page.inner_text(".opening")
    assert lines(page, "#failures") == [["3", f"ValueError: {b}"]]
    for row, by, answer in ((b, "label", "2 rows"), ("3", "position", b), ("x", "label", "No")):
        find(page, row, by)
        assert answer in page.inner_text("#finder output")
    assert_readable(page)
    for rank in range(4):
        visit(page, f"variable-{rank}")
        assert_readable(page)
        if page.inner_text("#heading") == town:
            assert [line[0] for line in lines(page, "#by-value")] == [a, b, "(missing)"]

    visit(page, "row-0")
    assert page.inner_text("#heading") == f"Row {a}"
    either, alone = [f"any of: {a} = 1 or {b} = 1", "+4.00"], [f"{town} = {a}", "+1.00"]
    assert lines(page, "#summary") == [either, alone]
    assert page.locator("#summary td .gate.or, #summary .bar.any").count() == 2
    assert lines(page, "#dividends") == [[f"{a} = 1 & {b} = 1", "-4.00"]]
    assert_readable(page)


def test_one_row_and_an_additive_model(show, sizes):
    data = pd.DataFrame({"a": [3.0, 1.0], "b": [5.0, 1.0]})
    run = hs.review(lambda rows: rows.a + 2 * rows.b, data[:1], background=data, n_jobs=1)
    page = ready(show(run, viewport=sizes[1]))
    assert "does not vary over 1 row" in page.inner_text(".answer")
    assert "No interaction has an effect" in page.inner_text("#interactions")
    for address in ("variable-0", "row-0"):
        visit(page, address)
        assert_readable(page)
    assert [float(text) for text in figures(page)] == [8, 5, 0, 13]


def test_a_thousand_categories(show, sizes):
    towns = pd.Series([f"T{k}" for k in [*range(1000), *[7] * 100]])
    data = pd.get_dummies(towns, prefix="town").assign(size=np.arange(1100) % 5)
    model = DecisionTreeRegressor(max_depth=3).fit(data, data["size"] * (towns == "T7"))
    page = ready(show(hs.review(model, data, n_jobs=1), viewport=sizes[1]))
    follow(page, "#variables a:has-text('town')")
    values = lines(page, "#by-value")
    assert [line[:2] for line in (values[0], values[-1])] == [
        ["T7", "101"],
        ["(others)", "981"],
    ]
    assert "Of 1,000 values" in page.inner_text("#by-value")
    assert_readable(page)


def test_a_wide_page_keeps_to_its_size_and_says_what_it_sampled(show, sizes, tmp_path, monkeypatch):
    data = np.random.default_rng(0).normal(size=(150, 200))
    model = DecisionTreeRegressor(max_depth=3).fit(data, data[:, 0] + data[:, 1] * (data[:, 0] > 0))
    run = hs.review(model, data, n_jobs=1)
    monkeypatch.setattr(review_page, "MOST_BYTES", 260_000)
    page = ready(show(run, viewport=sizes[1]))
    assert (tmp_path / "page.html").stat().st_size <= 260_000
    assert (
        16 < int(re.search(r"opens a sample of (\d+) rows", page.inner_text("#sampled"))[1]) < 150
    )
    assert page.locator("#variables tbody tr:visible").count() == 12
    page.fill("#variables .filter", "199")
    assert page.locator("#variables tbody tr:visible").count() == 1
    follow(page, "#joint a")
    row = int(page.inner_text("#heading").split()[1])
    assert_shows(figures(page)[3], model.predict(data)[row])
    assert_readable(page)


def test_the_page_of_many_rows_fits_a_phone_and_lists_the_lowest_r2_first(show, sizes, tmp_path):
    names = [f"a_long_name_without_any_space_to_break_at_{k}" for k in range(4)]
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(12, 4)), columns=names)

    def make_game(row):
        return hs.tabular(lambda rows: np.tanh(rows.sum(axis=1)), row, baseline=0)

    run = hs.explain_many(make_game, data, out=tmp_path / "run", size=3, n_jobs=1)
    page = show(run, viewport=sizes[1])
    assert not page.evaluate(TOO_WIDE)
    lowest = np.argsort([summary.r2 for summary in run])[:10]
    assert [int(line[0]) for line in lines(page, "#worst")] == lowest.tolist()


def test_two_reviews_are_compared(tmp_path):
    data = pd.DataFrame({"a": [1.0, 2.0, 4.0], "b": [3.0, 1.0, 0.0]})
    first, second = (hs.review(model, data) for model in (lambda x: x.a * x.b, lambda x: x.a))
    page = hs.report(first, tmp_path / "page.html", other=second).read_text(encoding="utf-8")
    assert f"<strong>{first.similarity(second)['jaccard'].median():.2f}</strong>" in page
    assert "share of rows in which it has an effect" in page
