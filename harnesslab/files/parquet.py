"""Parquet files. Cells keep their types."""

from importlib.util import find_spec

from harnesslab.errors import InputError
from harnesslab.files.rows import MAX_CELLS, ParsedTable, require_distinct, too_many_cells


def read_parquet(name: str, data: bytes) -> ParsedTable:
    if not find_spec("pyarrow"):
        raise InputError(f"{name}: reading Parquet needs pyarrow. Run: pip install pyarrow")
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data))
        if file.metadata.num_rows * file.metadata.num_columns > MAX_CELLS:
            raise too_many_cells(name)
        names = [column for column in file.schema_arrow.names if not column.startswith("__index_level_")]
        require_distinct(name, names)
        columns = [
            # Widened directly, a float32 of 0.1 would be 0.10000000149.
            column.cast("string").cast("float64") if column.type == pyarrow.float32() else column
            for column in file.read().select(names).columns
        ]
        rows = zip(*(column.to_pylist(maps_as_pydicts="strict") for column in columns), strict=True)
    except (pyarrow.ArrowException, OSError, KeyError, OverflowError) as error:
        raise InputError(f"{name} is damaged, or is not a Parquet file ({error}).") from None
    lines = range(1, file.metadata.num_rows + 1)
    return ParsedTable(name, [column.strip() for column in names], list(rows), lines, "row")
