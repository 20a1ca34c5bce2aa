"""The pages of reviews and runs, in a headless browser, against the models' own outputs."""

import io
import re
from functools import cache
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import harsanyi as hs

HOSTILE = ["</script><script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "{{ 1 }} &amp;"]
TAG = " not on real rows"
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
    page.fill(".finder input", row)
    if by:
        page.select_option(".finder select", by)
    page.press(".finder input", "Enter")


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
    assert f"explains {run.additive_share:.1%} of its variance" in page.inner_text(".answer")

    variables = lines(page, ".variables")
    assert {line[0] for line in variables} == set(data)
    for name, importance, h2, partner in variables:
        others = [other for other in data if other != name]
        joint = truth.output - truth.value([name]) - truth.value(others)
        assert_shows(importance, np.abs(truth.shapley(name)).mean())
        assert_shows(h2, joint.var() / truth.output.var())
        assert partner == max(others, key=lambda b: np.abs(truth.dividend([name, b])).mean())

    interactions = lines(page, ".interactions")
    real = [s for s in subsets(truth.names) if len(s) > 1 and abs(truth.dividend(s)).max() > 1e-9]
    assert {line[0].removesuffix(TAG) for line in interactions} == {
        " & ".join(names) for names in real
    }
    for label, strength, _, h2 in interactions:
        names = label.removesuffix(TAG).split(" & ")
        dividend = truth.dividend(names)
        assert_shows(strength, np.abs(dividend).mean())
        assert_shows(h2, dividend.var() / truth.value(names).var())

    furthest = np.argsort(-np.abs(truth.joint))[:8]
    for (label, output, joint), row in zip(lines(page, ".joint"), furthest, strict=True):
        assert label == f"Row {data.index[row]}"
        assert_shows(output, truth.output[row])
        assert_shows(joint, truth.joint[row])

    assert "None is explained badly: in a sample of 12 rows" in page.inner_text(".worst")


def test_a_reader_goes_from_a_variable_to_an_interaction_to_a_row(show, sizes, boosted):
    run, data, truth = boosted
    page, pair = ready(show(run)), pd.Series(truth.dividend(["age", "dose"]), data.index)
    for size in sizes:
        page.set_viewport_size(size)
        assert_readable(page)
        follow(page, ".variables a:has-text('dose')")
        for dose, count, own, shapley in lines(page, "#by-value"):
            rows = data.dose == int(dose)
            assert int(count) == rows.sum()
            assert_shows(own, truth.dividend(["dose"])[rows].mean())
            assert_shows(shapley, truth.shapley("dose")[rows].mean())
        page.select_option("#together select", "age")
        cells = pair.groupby([data.age, data.dose])
        for part, expected in (("span", cells.mean()), ("small", cells.size())):
            shown = page.locator(f"#together td {part}").all_text_contents()
            for text, value in zip(shown, expected, strict=True):
                assert_shows(text, value)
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

    follow(page, ".interactions td.words a:has(.gate ~ .gate):not(:has-text('weight'))")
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
    assert {line[0] for line in lines(page, ".variables")} == {*HOSTILE, "const constant"}
    assert "4 of 5 rows explained, 1 failed" in page.inner_text(".opening")
    ((row, error),) = lines(page, "#failures")
    assert row == "3" and f"{a!r} is 9" in error and f"ValueError: {b}" in error
    for row, by, answer in ((b, "label", "2 rows"), ("3", "position", b), ("x", "label", "No")):
        find(page, row, by)
        assert answer in page.inner_text(".finder output")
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
    assert "No interaction has an effect" in page.inner_text(".interactions")
    for address in ("variable-0", "row-0"):
        visit(page, address)
        assert_readable(page)
    assert [float(text) for text in figures(page)] == [8, 5, 0, 13]


def test_a_thousand_categories(show, sizes):
    towns = pd.Series([f"T{k}" for k in [*range(1000), *[7] * 100]])
    data = pd.get_dummies(towns, prefix="town").assign(size=np.arange(1100) % 5)
    model = DecisionTreeRegressor(max_depth=3).fit(data, data["size"] * (towns == "T7"))
    page = ready(show(hs.review(model, data, n_jobs=1), viewport=sizes[1]))
    follow(page, ".variables a:has-text('town')")
    values = lines(page, "#by-value")
    assert [line[:2] for line in (values[0], values[-1])] == [
        ["T7", "101"],
        ["(others)", "981"],
    ]
    assert "Of 1,000 values" in page.inner_text("#by-value")
    assert_readable(page)


def test_a_wide_page_stays_small_and_says_what_it_sampled(show, sizes, tmp_path):
    data = np.random.default_rng(0).normal(size=(1500, 200))
    model = DecisionTreeRegressor(max_depth=3).fit(data, data[:, 0] + data[:, 1] * (data[:, 0] > 0))
    page = ready(show(hs.review(model, data), viewport=sizes[1]))
    assert (tmp_path / "page.html").stat().st_size < 500_000
    assert "a sample of 1,000 rows" in page.inner_text("#sampled")
    assert page.locator(".variables tbody tr:visible").count() == 12
    page.fill(".variables .filter", "199")
    assert page.locator(".variables tbody tr:visible").count() == 1
    follow(page, ".joint a")
    row = int(page.inner_text("#heading").split()[1])
    assert_shows(figures(page)[3], model.predict(data)[row])
    assert_readable(page)


def test_the_rows_of_explain_many_open_and_the_lowest_r2_is_first(show, sizes):
    names = [f"a_long_name_without_any_space_to_break_at_{k}" for k in range(4)]
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(12, 4)), columns=names)

    def make_game(row):
        return hs.tabular(lambda rows: np.tanh(rows.sum(axis=1)), row, baseline=0)

    run = hs.explain_many(make_game, data, size=2, n_jobs=1)
    page, fits = ready(show(run, viewport=sizes[1])), np.array([summary.r2 for summary in run])
    assert_readable(page)
    lowest = np.argsort(fits)[: min((fits < 0.9).sum(), 8)]
    assert [line[0] for line in lines(page, ".worst")] == [f"Row {row}" for row in lowest]
    follow(page, ".worst a")
    assert_shows(figures(page)[3], np.tanh(data.sum(axis=1))[lowest[0]])
    visit(page, "variable-0")
    assert_readable(page)


def test_a_run_over_texts_shows_its_texts_and_its_mistakes(show, sizes):
    texts = ["not bad", "Not <b>so</b> bad", "bad film", "fine"]

    def model(batch):
        return [3.0 * ("not" in t.lower() and "bad" in t) - ("bad" in t) - 0.5 for t in batch]

    def make_game(text):
        return hs.text(model, text, output="logits", target=1)

    run = hs.explain_many(make_game, texts, y=[1, 0, 0, 0], n_jobs=1)
    page = ready(show(run, viewport=sizes[1]))
    assert lines(page, ".recurring")[0][:3] == ["not & bad", "1.50", "2 of 2"]
    assert lines(page, "#mistakes") == [[texts[1], "0", "1", "not & bad"]]
    follow(page, "#mistakes a")
    assert page.inner_text("#view .quoted") == texts[1]
    assert lines(page, "#shapley") == [["Not", "+1.50"], ["bad", "+0.50"]]
    assert_readable(page)


def test_two_reviews_are_compared_by_what_changed(show):
    data = pd.DataFrame({"a": [1.0, 2.0, 4.0], "b": [3.0, 1.0, 0.0]})
    first, second = (
        hs.review(model, data) for model in (lambda x: 9 * x.a + x.b, lambda x: 9 * x.a)
    )
    ((name, change, *_),) = lines(ready(show(first, other=second)), "#versus")
    assert name == "b"
    assert_shows(change, (data.b - data.b.mean()).abs().mean())


@pytest.fixture(scope="module")
def rentals():
    """Counts by the hour, a skewed column, and a model whose trees add up to a logarithm."""
    generator = np.random.default_rng(0)
    data = pd.DataFrame({"hour": np.arange(1440) % 24, "working": generator.integers(0, 2, 1440)})
    data["rain"] = generator.exponential(size=1440).round(1) ** 3
    data["year"] = 2019 + generator.integers(0, 2, 1440)
    rate = 100 * np.exp(np.sin(data.hour / 4) * (1 + data.working) - 0.1 * np.log1p(data.rain))
    model = HistGradientBoostingRegressor(loss="poisson", max_iter=15).fit(data, rate)
    return hs.review(model, data, name="rentals"), data, model


def test_a_log_link_reads_in_amounts_and_per_cent(show, rentals):
    run, data, model = rentals
    page = ready(show(run))
    assert "margin" not in page.inner_text("main") and "changes in rentals" in page.inner_text(
        "main"
    )
    follow(page, ".variables a:has-text('hour')")
    own = run.audit("hour").by_value()["own"]
    assert [line[0] for line in lines(page, "#by-value")] == [str(hour) for hour in range(24)]
    for line, effect in zip(lines(page, "#by-value"), own, strict=True):
        assert_shows(line[2], 100 * np.expm1(effect))
    assert page.locator("#together tbody tr").count() == 24
    page.click("#close")
    find(page, "1,234")
    page.wait_for_selector("#view[data-shows='#row-1234']")
    assert_shows(figures(page)[3], model.predict(data)[1234])
    assert_shows(figures(page)[0], np.exp(np.log(model.predict(data)).mean()))
    assert "geometric mean" in page.inner_text("#view .card")


def test_a_skewed_column_fills_its_axis(show, rentals):
    page = ready(show(rentals[0]))
    follow(page, ".variables a:has-text('rain')")
    across = page.eval_on_selector_all(
        "#by-value circle", "all => all.map(e => e.cx.baseVal.value)"
    )
    assert np.ptp(np.quantile(across, [0.05, 0.95])) > 0.4 * np.ptp(across)


def test_links_do_what_they_say(show, rentals):
    page = ready(show(rentals[0], address="#variable-0", viewport={"width": 1280, "height": 500}))
    page.click("#back")
    page.wait_for_selector("dialog", state="hidden")
    assert page.url.endswith("page.html")
    visit(page, "row-99999")
    assert "No explained row goes by “99999”" in page.inner_text("#view")
    visit(page, "variable-0")
    follow(page, "#view .lead a")
    assert page.inner_text("#heading") == "hour & working"
    page.locator("#most a").first.scroll_into_view_if_needed()
    scrolled = page.evaluate("document.getElementById('view').scrollTop")
    follow(page, "#most a")
    page.click("#back")
    page.wait_for_selector("#view[data-shows^='#interaction']")
    assert page.evaluate("document.getElementById('view').scrollTop") == scrolled > 0


def test_the_printed_page_has_each_leading_view_once_and_no_control(show, rentals):
    pypdf = pytest.importorskip("pypdf")
    page = ready(show(rentals[0], address="#row-7"))
    sheets = [sheet.extract_text() for sheet in pypdf.PdfReader(io.BytesIO(page.pdf())).pages]
    text = " ".join(" ".join(sheets).split())
    assert " ".join(page.inner_text(".answer").split()) in text
    assert not re.search(r"Press|Open any|Show all|Close|Back\b", text)
    starts = [sheet.splitlines()[0] for sheet in sheets]
    assert starts.count("Position 7 in the data") == text.count("Position 7 in the data") == 1
    assert {"Variable 1 of 4, by importance", "Interaction of 2 variables"} <= set(starts)
    assert all(len(sheet) > 100 for sheet in sheets)


def test_every_class_has_its_line_and_its_views(show, sizes):
    generator = np.random.default_rng(0)
    data = pd.DataFrame(generator.integers(0, 3, (120, 3)), columns=["income", "sex", "age"])
    labels = np.where(data.income > 0, "a", np.where(data.sex * data.age > 0, "b", "c"))
    model = DecisionTreeClassifier(random_state=0).fit(data, labels)
    page = ready(show(hs.review(model, data), viewport=sizes[1]))
    assert {line[0] for line in lines(page, "#classes") if "sex" in line[2]} == {"b", "c"}
    page.click("#targets button:has-text('class c')")
    follow(page, ".target:visible .joint a")
    row = int(page.inner_text("#heading").split()[1])
    assert_shows(figures(page)[3], model.predict_proba(data)[row, 2])
    assert "for class c" in page.inner_text("dialog .kicker")
    assert_readable(page)


def test_a_difference_of_counts_shows_both_models_own_amounts(show):
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (200, 2)), columns=["a", "b"])
    counts = 10 * 3.0**data.a
    new, old = (
        HistGradientBoostingRegressor(loss="poisson", max_iter=20).fit(data, y)
        for y in (counts * (1 + data.b), counts)
    )
    page = ready(show(hs.review(hs.difference(new, old), data, name="rentals")))
    ticks = page.locator(".change text:not(.title)").all_text_contents()
    assert ticks and all(10 <= float(tick) <= 300 for tick in ticks)
    visit(page, "row-0")
    before, after = (model.predict(data[:1])[0] for model in (old, new))
    for text, amount in zip(
        page.locator("#view .lead b").all_inner_texts(), (before, after), strict=True
    ):
        assert_shows(text, amount)
    assert_shows(figures(page)[-1], 100 * (after / before - 1))


def test_a_run_over_texts_of_a_difference_opens_its_rows(show):
    change = hs.difference(lambda ts: [2.0 * ("not" in t) for t in ts], lambda ts: [0.5] * len(ts))
    run = hs.explain_many(lambda text: hs.text(change, text), ["not bad", "not so"], n_jobs=1)
    page = ready(show(run))
    assert page.inner_text(".answer").endswith("is “not”.")
    follow(page, ".changed a")
    assert_shows(figures(page)[-1], 1.5)


def test_a_difference_and_a_shift_open_with_what_moved(show, sizes):
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (200, 2)), columns=["a", "b"])
    change = hs.difference(lambda x: 5 * x.a + 2.0 * (x.b == 2), lambda x: 5.0 * x.a)
    page = ready(show(hs.review(change, data), viewport=sizes[1]))
    assert page.inner_text("h1") == "What changed between the two models?"
    assert lines(page, ".variables")[0][0] == "b" and lines(page, ".changed")[0][1] == "+2.00"
    assert_readable(page)

    later = data.assign(b=np.maximum(data.b, 1))
    page = ready(
        show(hs.review(lambda x: x.a + 3 * x.b, later, background=data), viewport=sizes[1])
    )
    assert page.inner_text("h1") == "What moved the model's output?"
    name, part, value, before, after = lines(page, ".shift")[0]
    assert (name, value) == ("b", "1")
    assert_shows(part, 3 * (later.b.mean() - data.b.mean()))
    assert_shows(before, 100 * (data.b == 1).mean())
    assert_shows(after, 100 * (later.b == 1).mean())
    assert_readable(page)
