"""`read_table`: one reader for CSV, TSV, workbooks and Parquet."""

import zlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from harsanyi._core import checks
from harsanyi._core.checks import OptionError, listing
from harsanyi._core.feedback import notify
from harsanyi._core.wording import counted, printable
from harsanyi.files._cells import MISSING, Flag, typed_frame
from harsanyi.files._layout import find_table
from harsanyi.files._sheets import sheet_rows, text_rows

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_table(
    path: str | PathLike[str],
    *,
    sep: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    header: int | None = None,
    columns: Sequence[str] | None = None,
    missing: Collection[str] | None = None,
    sheet: str | None = None,
    types: Mapping[str, type] | None = None,
) -> pd.DataFrame:
    """Read a table as people save it, and say on standard error what was inferred.

    The suffix tells workbooks and Parquet from text. A notice names each line that is left out.
    Where a file can be read in two ways, a ValueError names the place and the option to pass.

    Args:
        sep: the character between cells. By default a comma, semicolon, tab, bar or spaces.
        decimal: the decimal mark, "." or ",".
        encoding: the name of a codec. By default UTF-8, UTF-16 or Windows-1252.
        header: the line that holds the column names, counted from 1; 0 if there is none.
        columns: names for all columns. Without these or a header they are x0, x1 and so on.
        missing: what stands for a missing value besides an empty cell, in place of the
            usual "?", "NA", "N/A", "NaN" and "NULL".
        sheet: the name of the worksheet, if several hold a table.
        types: by column, `str` to keep 01234 as text, or `int` to read 1.250 as 1250.
    """
    file = Path(path).expanduser()
    if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '\r\n"'):
        raise ValueError(f"sep must be one character, such as ';', but is {sep!r}.")
    checks.one_of("decimal", decimal, (None, ".", ","))
    header = None if header is None else checks.whole_number("header", header, 0)
    columns = None if columns is None else checks.unique_names(columns)
    if not file.exists() or file.is_dir():
        raise FileNotFoundError(f"There is no file {path}. Give a CSV, TSV, XLSX or Parquet file.")
    missing = [missing] if isinstance(missing, str) else missing
    markers = {"", *(MISSING if missing is None else missing)}
    types = {name.casefold(): kind for name, kind in (types or {}).items()}
    try:
        if file.suffix.lower() in (".parquet", ".pq"):
            return _named(_parquet(file), columns)
        if file.suffix.lower() in _WORKBOOKS:
            rows, remarks = sheet_rows(file, sheet)
        else:
            rows, sep, remarks = text_rows(file, sep, encoding)
        cells = _named(find_table(rows, header, markers, remarks), columns)
        frame = typed_frame(cells, sep, decimal, markers, types, remarks)
    except (ValueError, EOFError, zlib.error) as error:
        pieces = error.args if isinstance(error, OptionError) else [str(error)]
        raise OptionError(f"Cannot read {path}: ", *pieces) from error
    if remarks:
        size = f"{counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}"
        notify(printable(f"Read {size} from {file.name}: {'; '.join(remarks)}."))
    return frame


def _parquet(file: Path) -> pd.DataFrame:
    checks.require("pyarrow", "parquet")
    frame = pd.read_parquet(file, engine="pyarrow")
    if not len(frame):
        raise ValueError("it has no rows.")
    return frame.reset_index(drop=not any(frame.index.names))


def _named(frame: pd.DataFrame, given: Sequence[str] | None) -> pd.DataFrame:
    names, option = list(given or map(str, frame)), Flag("columns")
    if len(names) != frame.shape[1]:
        raise OptionError(f"it has {frame.shape[1]} columns, but ", option, f" names {len(names)}.")
    if repeated := listing(name for name, count in Counter(names).items() if count > 1):
        raise OptionError(f"several columns are named {repeated}. Rename, or give ", option, ".")
    return frame.set_axis(names, axis=1)
