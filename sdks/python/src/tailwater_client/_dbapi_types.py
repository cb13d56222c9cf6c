"""DB-API 2.0's type objects and constructors. A column's type code is its Arrow type."""

from collections.abc import Callable
from datetime import date, datetime, time, timezone

import pyarrow as pa


class TypeObject:
    def __init__(self, *tests: Callable[[pa.DataType], bool]) -> None:
        self._tests = tests

    def __eq__(self, other: object) -> bool:
        if isinstance(other, pa.DataType):
            return any(test(other) for test in self._tests)
        return self is other

    __hash__ = object.__hash__


STRING = TypeObject(pa.types.is_string)
BINARY = TypeObject(pa.types.is_binary)
NUMBER = TypeObject(pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
DATETIME = TypeObject(pa.types.is_temporal)
ROWID = TypeObject()

Binary = bytes
Date = date
Time = time
Timestamp = datetime
DateFromTicks = date.fromtimestamp


def TimeFromTicks(ticks: float) -> time:
    return datetime.fromtimestamp(ticks).time()


def TimestampFromTicks(ticks: float) -> datetime:
    return datetime.fromtimestamp(ticks, timezone.utc).astimezone()
