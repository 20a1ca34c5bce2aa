import csv
import datetime
import gzip
import logging
import re
import zipfile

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
    "comment with commas": ("# survey, wave 3, cleaned, final\n" + PLAIN, "1 title line above"),
    "long comments": ("# a, b, c, d, e, f\n# 1, 2, 3, 4\n" + PLAIN, "2 title lines above line 3"),
    "total": (PLAIN + "Total,,1234.25,\n", "left out line 5, which says 'Total'"),
    "total and note": (PLAIN + ",SUM:,1234.25,\nSource: a survey\n", "line 5, which says 'SUM:'"),
    "gzip": (gzip.compress(PLAIN.encode(), mtime=0), ""),
    "separated by spaces": (EXPECTED.to_csv(sep=" ", index=False, na_rep="NA"), "by spaces"),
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
    assert list(read("Na,glass\n1,a\n2,b\n")) == ["Na", "glass"]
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
        ("Made by Ann Lee, 2024\nage,town\n1,x\n2,y\n", "line 1 is followed by words on line 2"),
        (b"PK\x03\x04" + bytes(40), "it is compressed"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-12], "Compressed file ended"),
        (bytes(range(256)) * 4, "--encoding"),
    ],
)
def test_bad_files_name_the_cause(read, content, message):
    with pytest.raises(ValueError, match=f"Cannot read .*table.csv: .*{message}"):
        read(content)


def test_workbooks(tmp_path, read):
    path = tmp_path / "book.xlsx"
    dated = EXPECTED.assign(since=datetime.datetime(2024, 1, 2))
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        dated.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
        book.sheets["data"]["A1"] = "Customers"
    found = read_table(path)
    pd.testing.assert_frame_equal(found.drop(columns="since"), EXPECTED)
    assert (found["since"] == dated["since"]).all()

    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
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


@pytest.mark.parametrize("gap", ["-", "None", "NONE", " - ", "n.a.", "?", "Null"])
def test_a_first_row_of_missing_numbers_is_kept(read, gap):
    rows = f"{gap},{gap},red\n1,2,blue\n3,4,green\n5,6,blue\n"
    for frame in (read("a,b,c\n" + rows), read(rows)):
        assert frame.iloc[:, 2].tolist() == ["red", "blue", "green", "blue"]
        np.testing.assert_array_equal(frame.iloc[:, 0], [np.nan, 1, 3, 5])


def test_a_first_row_is_no_row_of_units_if_it_has_values_of_the_data(read):
    assert len(read("a,b,c\nlost,lost,red\n1,2,red\n3,4,blue\n")) == 3
    assert len(read("a,b\nlost,lost\n1,2\n3,4\n", missing="lost")) == 3
    assert len(read("wind speed,heat\nm/s,K\n1,2\n3,4\n")) == 2


def test_a_table_of_text_says_what_its_first_line_was_taken_for(read, caplog):
    assert read("red,small\nblue,large\nred,large\nblue,small\n").shape == (4, 2)
    assert "no header, so line 1 is data" in caplog.text
    assert list(read("Ann,Bonn\nBob,Rome\n")) == ["Ann", "Bonn"]
    assert "line 1 is the header (--header" in caplog.text


def test_a_value_named_total_stays(read):
    assert len(read("firm,n\nTotal,1\nShell,2\nTotal,3\n")) == 3
    assert len(read("film,n\nAlien,1\nTotal Recall,3\n")) == 2


def test_a_column_type_decides_between_two_readings(read, caplog):
    content = "zip\tsalary\n01234\t1.250\n99999\t980\n"
    assert read(content).to_dict("list") == {"zip": [1234, 99999], "salary": [1.25, 980]}
    assert "line 2 has '01234' in the column 'zip', which loses its leading zeros" in caplog.text
    assert "line 2 has '1.250' in the column 'salary', whose mark may be" in caplog.text
    typed = read(content, types={"ZIP": str, "salary": int})
    assert typed.to_dict("list") == {"zip": ["01234", "99999"], "salary": [1250, 980]}
    assert read("a\tb\n1.000\t2\n", types={"a": int})["a"][0] == 1


def test_spaces_separate_only_where_nothing_else_does(read):
    aligned = "   a     b\n 1,5    20\n12,5     3\n"
    assert read(aligned).to_dict("list") == {"a": [1.5, 12.5], "b": [20, 3]}
    assert read("full name\nAnn Lee\nBob Ray\n").shape == (2, 1)
    assert list(read("My table\na, b\n1, 2\n3, 4\n")) == ["a", "b"]


def test_hidden_sheets_and_formulas_without_values(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"a": [1, 2], "b": [3, "=A3+1"]}).to_excel(book, sheet_name="old", index=False)
        EXPECTED.to_excel(book, sheet_name="data", index=False)
        book.sheets["old"].sheet_state = "hidden"
    pd.testing.assert_frame_equal(read_table(path), EXPECTED)
    with pytest.raises(ValueError, match="cell B3 of the sheet 'old' has a formula without"):
        read_table(path, sheet="old")

    def storing(value):
        with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "new.xlsx", "w") as new:
            for name in old.namelist():
                content = re.sub(rb"<v ?/>|<v></v>", b"<v>%d</v>" % value, old.read(name))
                new.writestr(name, content)
        return read_table(tmp_path / "new.xlsx", sheet="old")

    assert storing(7)["b"].tolist() == [3, 7]
    with pytest.raises(ValueError, match="cell B3"):
        storing(0)  # what XlsxWriter stores


def test_a_cell_may_be_long_and_a_column_empty(read):
    limit, essay = csv.field_size_limit(), "word " * 40_000 + "end"
    frame = read(f'n,essay,nothing\n1,"{essay}",\n2,short,\n')
    assert frame["essay"].tolist() == [essay, "short"] and frame["nothing"].isna().all()
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("word", ["€5", "°C", "½", "a–b", "§±¶×÷", "Ærø"])
def test_signs_that_a_detector_takes_for_noise(read, word, encoding):
    assert read(f"n;text\r\n1;{word}\r\n22;plain\r\n".encode(encoding))["text"][0] == word


def test_a_space_before_a_quotation_mark(read):
    assert read('a, b\n1, "x, y"\n2, z\n')["b"].tolist() == ["x, y", "z"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("word", ["Ü", "é", "ÄÖÜß"])
def test_a_table_of_many_accents_is_text_all_the_same(read, word, encoding):
    assert read(("a,b\n" + f"{word}5,{word}\n" * 50).encode(encoding))["b"][0] == word


def test_a_row_of_dashes_under_the_header_is_no_data(read):
    assert read("a,b,c\n-,,-\n1,x,2\n3,y,4\n")["a"].tolist() == [1, 3]
