"""`read_table`: one reader for CSV, TSV, workbooks and Parquet."""

from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from harsanyi._core import checks
from harsanyi._core.feedback import notify
from harsanyi._core.wording import counted, printable
from harsanyi.files._cells import typed_frame
from harsanyi.files._layout import checked_names, find_table
from harsanyi.files._sheets import text_sheet, work_sheet

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")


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
) -> pd.DataFrame:
    """Read a table as people save it, and say on standard error what was inferred.

    The suffix tells workbooks (`.xlsx`, `.xls`, `.ods`) and Parquet from text. Title lines and
    blank rows are skipped, and spaces around a cell are dropped. Where a file can be read in two
    ways, a ValueError names the place and the option that settles it. Messages spell options as
    the command line does: `--sep` is `sep=`.

    Args:
        path: the file.
        sep: the character between cells. By default a comma, semicolon, tab or bar.
        decimal: the decimal mark, "." or ",".
        encoding: the name of a codec. By default UTF-8, UTF-16 or Windows-1252.
        header: the line that holds the column names, counted from 1; 0 if there is none.
        columns: names for all columns. Without these or a header they are x0, x1 and so on.
        missing: what stands for a missing value besides an empty cell, in place of the
            usual "?", "NA", "N/A", "NaN" and "NULL".
        sheet: the name of the worksheet, if several hold a table.
    """
    file = Path(path).expanduser()
    if sep is not None and (not isinstance(sep, str) or len(sep) != 1 or sep in '\r\n"'):
        raise ValueError(f"sep must be one character, such as ';', but is {sep!r}.")
    checks.one_of("decimal", decimal, (None, ".", ","))
    if header is not None:
        checks.whole_number("header", header, 0)
    columns = None if columns is None else checks.unique_names(columns)
    missing = [missing] if isinstance(missing, str) else missing
    if not file.exists() or file.is_dir():
        raise FileNotFoundError(f"There is no file {path}. Give a CSV, TSV, XLSX or Parquet file.")
    try:
        if file.suffix.lower() in _PARQUET:
            frame, inferred = _parquet(file, columns), []
        else:
            workbook = file.suffix.lower() in _WORKBOOKS
            source = work_sheet(file, sheet) if workbook else text_sheet(file, sep, encoding)
            grid = find_table(source, header, columns)
            frame, remarks = typed_frame(grid.columns, grid.lines, source.sep, decimal, missing)
            inferred = source.inferred + grid.inferred + remarks
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error
    if inferred:
        size = f"{counted(len(frame), 'row')} and {counted(frame.shape[1], 'column')}"
        notify(printable(f"Read {size} from {file.name}: {'; '.join(inferred)}."))
    return frame


def _parquet(file: Path, columns: Sequence[str] | None) -> pd.DataFrame:
    checks.require("pyarrow", "parquet")
    frame = pd.read_parquet(file, engine="pyarrow")
    if not len(frame):
        raise ValueError("it has no rows.")
    frame = frame.reset_index(drop=not any(frame.index.names))
    return frame.set_axis(checked_names([str(name) for name in frame], columns), axis=1)
