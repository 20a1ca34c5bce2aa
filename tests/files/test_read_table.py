import datetime
import logging

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harsanyi.files import read_table

EXPECTED = pd.DataFrame(
    {
        "age": [39, 50, 38],
        "home city": ["Zürich", "São Paulo", np.nan],
        "income": [1234.5, np.nan, -0.25],
        "member": [True, False, True],
    }
)
PLAIN = "age,home city,income,member\n39,Zürich,1234.5,True\n50,São Paulo,,False\n38,,-0.25,True\n"
GERMAN = PLAIN.replace(",", ";").replace(".", ",")
HEADER, BODY = PLAIN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


FORMS = {
    "plain": (PLAIN, ""),
    "byte-order mark": (PLAIN.encode("utf-8-sig"), ""),
    "UTF-16": (PLAIN.replace(",", "\t").encode("utf-16"), "encoding UTF-16"),
    "Windows": (PLAIN.replace("\n", "\r\n").encode("cp1252"), "Windows-1252, as in 'Zürich'"),
    "old Mac lines": (PLAIN.replace("\n", "\r"), ""),
    "decimal commas": (GERMAN, "semicolons (--sep); decimal commas"),
    "thousands": (GERMAN.replace("1234,5", "1.234,5"), "decimal commas"),
    "spaced thousands": (GERMAN.replace("1234,5", "1\u00a0234,5"), "decimal commas"),
    "quoted thousands": (PLAIN.replace("1234.5", '"1,234.5"'), ""),
    "sep line": ("sep=|\n" + PLAIN.replace(",", "|"), ""),
    "titles": ("Customers\nExported,2024-01-02\n\n" + PLAIN, "skipped 2 title lines"),
    "padded title": ("Customers, 2024;;;\n;;;\n" + GERMAN, "skipped 1 title line"),
    "blank rows": ("\n" + PLAIN.replace("\n", "\n\n,,,\n"), ""),
    "spaces": (PLAIN.replace(",", " , "), ""),
    "question marks": (PLAIN.replace(",,", ",?,"), "'?' for a missing value"),
    "spreadsheet error": (PLAIN.replace("Paulo,", "Paulo,#DIV/0!"), "'#DIV/0!' for a missing"),
    "trailing separators": (PLAIN.replace("\n", ",\n"), ""),
    "index": (EXPECTED.to_csv(), "left out column 1"),
    "units": (f"{HEADER}\nyears,,EUR,\n{BODY}", "line 2, which seems to hold units"),
    "footer": (PLAIN + "Source: a survey\n", "the note on line 5"),
    "no last newline": (PLAIN.rstrip(), ""),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_table_in_many_forms(read, form, caplog):
    content, notice = FORMS[form]
    with caplog.at_level(logging.WARNING, "harsanyi"):
        pd.testing.assert_frame_equal(read(content), EXPECTED)
    assert notice in caplog.text if notice else not caplog.text


@pytest.mark.parametrize("word", ["钞煎纠拔钞煎", "😀😀", "§±¶×÷", "=1+1", 'say "hi", twice\nover'])
def test_text_stays_as_written(read, word):
    frame = pd.DataFrame({"n": [1, 2], "text": [word, "plain"]})
    pd.testing.assert_frame_equal(read(frame.to_csv(index=False)), frame)


@given(
    rows=st.lists(
        st.tuples(
            st.integers(-(2**62), 2**62),
            st.floats(allow_nan=False),
            st.text('ab ,;\t"é|', max_size=6).map(lambda text: f"<{text}>"),
        ),
        min_size=1,
        max_size=8,
    ),
    form=st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ",")]),
)
def test_what_pandas_writes_comes_back(tmp_path_factory, rows, form):
    frame = pd.DataFrame([(1, 0.5, "x"), *rows], columns=["count", "size", "name"])
    path = tmp_path_factory.getbasetemp() / "written.csv"
    frame.to_csv(path, sep=form[0], decimal=form[1], index=False)
    pd.testing.assert_frame_equal(read_table(path), frame, check_exact=True)


def test_a_file_without_a_header_keeps_its_first_row(read, caplog):
    assert list(read(BODY)) == ["x0", "x1", "x2", "x3"]
    assert "no header" in caplog.text
    pd.testing.assert_frame_equal(read(BODY, columns=list(EXPECTED)), EXPECTED)


def test_overrides(read):
    assert list(read("2019,2020\n1,2\n", header=1)) == ["2019", "2020"]
    assert read("a,b\nc,d\n", header=0).shape == (2, 2)
    assert read("a b\n1 2\n", sep=" ").to_dict("list") == {"a": [1], "b": [2]}
    assert read("a,b\nМосква,1\n".encode("cp1251"), encoding="cp1251")["a"][0] == "Москва"
    kept = read("land,n\nNA,-999\n?,2\n", missing=["-999"])
    assert kept["land"].tolist() == ["NA", "?"]
    assert kept["n"].isna().tolist() == [True, False]


def test_a_mark_that_could_be_either_is_never_guessed(read):
    content = "a;b\n1;12\n2;1.234\n"
    with pytest.raises(ValueError, match=r"line 3 has '1.234' in the column 'b'.*--decimal"):
        read(content)
    assert read(content, decimal=".")["b"][1] == 1.234
    assert read(content, decimal=",")["b"][1] == 1234
    assert read("a;b\n0,5;12\n2;1.234\n")["b"][1] == 1234  # the other column settles it
    with pytest.raises(ValueError, match="decimals or for thousands"):
        read('a,b\n1,"1,234"\n')


@pytest.mark.parametrize("cell", ["about 3", "(3)", "3%"])
def test_a_cell_that_spoils_a_numeric_column_is_named(read, cell, caplog):
    assert read(f"a,b\n1,1\n2,2\n{cell},3\n")["a"].tolist() == ["1", "2", cell]
    assert f"line 4 has '{cell}' in the column 'a'" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("a,b\n", "no rows"),
        ("a,b,a\n1,2,3\n", "several columns are named 'a'"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3 has 2 cells"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells"),
        ('a,b\n1,2\n3,"open\n4,5\n', "line 3 .* never closes"),
        ("a,b,,d\n1,2,3,4\n5,6,7,8\n", "--header 1"),
        (bytes(range(256)) * 4, "--encoding"),
    ],
)
def test_bad_files_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=f"Cannot read .*table.csv: .*{message}"):
        read(content)


def test_workbooks(tmp_path, read):
    path = tmp_path / "book.xlsx"
    dated = EXPECTED.assign(since=datetime.datetime(2024, 1, 2))
    with pd.ExcelWriter(path) as book:
        dated.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
        book.sheets["data"]["A1"] = "Customers"
    found = read_table(path)
    pd.testing.assert_frame_equal(found.drop(columns="since"), EXPECTED)
    assert (found["since"] == dated["since"]).all()

    with pd.ExcelWriter(path, mode="a") as book:
        EXPECTED.head(2).to_excel(book, sheet_name="more", index=False)
    with pytest.raises(ValueError, match=r"'data', 'more'.*--sheet"):
        read_table(path)
    assert len(read_table(path, sheet="more")) == 2
    with pytest.raises(ValueError, match="no workbook"):
        read(PLAIN, "false.xlsx")


def test_parquet_keeps_its_dtypes(tmp_path, read):
    pytest.importorskip("pyarrow")
    frame = EXPECTED.astype({"home city": "category", "age": "int16"})
    frame.set_axis([7, 3, 5]).to_parquet(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.parquet"), frame)
    with pytest.raises(ValueError, match="Cannot read"):
        read(PLAIN, "false.parquet")


def test_census_as_published(data_dir):
    path = data_dir / "adult" / "adult.test"
    truth = pd.read_csv(path, header=None, skiprows=1, skipinitialspace=True, na_values="?")
    pd.testing.assert_frame_equal(read_table(path), truth.add_prefix("x"))


@pytest.mark.parametrize("day", ["2024-03-01", "01.03.2024", "3/1/24", "1 March 2024 09:30"])
def test_dates_stay_as_spelled_with_a_notice(read, caplog, day):
    with caplog.at_level(logging.WARNING, "harsanyi"):
        assert list(read(f"day,n\n{day},1\n{day},2\n")["day"]) == [day, day]
    assert f"line 2 has {day!r} in the column 'day', whose dates stay text" in caplog.text


def test_values_that_differ_in_letter_case_get_a_notice(read, caplog):
    with caplog.at_level(logging.WARNING, "harsanyi"):
        assert list(read("n,paid\n1,yes\n2,no\n3,Yes\n")["paid"]) == ["yes", "no", "Yes"]
    assert "line 4 has 'Yes' in the column 'paid', which counts as another value" in caplog.text
