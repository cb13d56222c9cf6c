"""Arrow columns as Python values and as data frames."""

from collections.abc import Callable
from datetime import timedelta, timezone
from decimal import Decimal
from itertools import pairwise
from typing import TYPE_CHECKING, Any, TypeAlias
from uuid import UUID

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from . import errors
from ._parameters import Interval

if TYPE_CHECKING:
    import pandas as pd

Array: TypeAlias = "pa.Array[Any]"
Field: TypeAlias = "pa.Field[Any]"

_FROM_TEXT: dict[bytes, Callable[[str], object]] = {b"numeric": Decimal, b"uuid": UUID}


def text_type(field: Field) -> Callable[[str], object] | None:
    """What the column's text, or that of its items, stands for."""
    return _FROM_TEXT.get((field.metadata or {}).get(b"tailwater.type", b""))


def to_python(field: Field, column: Array) -> list[Any]:
    try:
        return _values(field, column)
    except (OverflowError, ValueError, RecursionError) as cause:
        raise errors.DataError(
            f"cannot convert column {field.name!r}: {cause}", "Cast it to TEXT, or read the result as Arrow"
        ) from None


def _values(field: Field, column: Array) -> list[Any]:
    def each(convert: Callable[[Any], object], values: Array = column) -> list[Any]:
        return [None if value is None else convert(value) for value in values.to_pylist()]

    if isinstance(column, pa.ListArray):
        items, present = _values(field, column.values), column.is_valid().to_pylist()
        bounds = pairwise(column.offsets.to_pylist())
        return [items[start:end] if valid else None for (start, end), valid in zip(bounds, present, strict=True)]
    if isinstance(column.type, pa.JsonType):
        # One parse for the column is several times faster than one for each value.
        texts = column.cast(pa.string()).to_pylist()
        return list(orjson.loads(f"[{','.join(text or 'null' for text in texts)}]"))
    if specials := _special_times(column):
        ordinary = _values(
            field, column.take(pa.array([None if text else at for at, text in enumerate(specials)], "int32"))
        )
        return [text or value for text, value in zip(specials, ordinary, strict=True)]
    if pa.types.is_timestamp(column.type) and column.type.tz:
        # Arrow would look the zone up for each value.
        return each(lambda moment: moment.replace(tzinfo=timezone.utc), column.cast(pa.timestamp("us")))
    if pa.types.is_interval(column.type):
        return each(lambda value: Interval(value.months, value.days, value.nanoseconds // 1000))
    if pa.types.is_duration(column.type):
        return each(lambda value: Interval(microseconds=value // timedelta(microseconds=1)))
    if pa.types.is_string(column.type) and (from_text := text_type(field)):
        return each(from_text)
    return column.to_pylist()


def _special_times(column: Array) -> list[str | None] | None:
    """The text of each value that is on no calendar or clock, if there is one."""
    numbers: Array
    if pa.types.is_date32(column.type):
        numbers, texts = column.view(pa.int32()), {2**31 - 1: "infinity", -(2**31): "-infinity"}
    elif pa.types.is_timestamp(column.type):
        numbers, texts = column.view(pa.int64()), {2**63 - 1: "infinity", -(2**63): "-infinity"}
    elif pa.types.is_time64(column.type):
        numbers, texts = column.view(pa.int64()), {86_400_000_000: "24:00:00"}
    else:
        return None
    if pc.min(numbers).as_py() not in texts and pc.max(numbers).as_py() not in texts:
        return None
    return [texts.get(number or 0) for number in numbers.to_pylist()]


def to_pandas(table: pa.Table) -> "pd.DataFrame":
    try:
        import pandas as pd
    except ImportError:
        raise errors.InterfaceError("pandas is not installed", "Install tailwater-client[pandas]") from None

    # By default a NULL would turn a column of integers into doubles, which round the large ones.
    nullable: dict[pa.DataType, pd.api.extensions.ExtensionDtype] = {
        pa.bool_(): pd.BooleanDtype(),
        pa.int16(): pd.Int16Dtype(),
        pa.int32(): pd.Int32Dtype(),
        pa.int64(): pd.Int64Dtype(),
    }

    def series(field: Field, column: "pa.ChunkedArray[Any]") -> "pd.Series[Any]":
        nested = isinstance(field.type, pa.JsonType | pa.ListType) or pa.types.is_interval(field.type)
        if nested or text_type(field) or any(map(_special_times, column.chunks)):
            return pd.Series([value for chunk in column.chunks for value in to_python(field, chunk)], dtype=object)
        return column.to_pandas(types_mapper=nullable.get)

    # By position, since columns can share a name.
    frame = pd.DataFrame(dict(enumerate(map(series, table.schema, table.columns))), copy=False)
    return frame.set_axis(table.column_names, axis="columns")
