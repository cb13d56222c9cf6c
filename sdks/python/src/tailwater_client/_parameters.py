"""Python values as parameters."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

from . import errors
from ._messages import sql_pb2

_Parameter = sql_pb2.Parameter
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


@dataclass(frozen=True, slots=True)
class Interval:
    """The parts are kept apart, since months and days differ in length."""

    months: int = 0
    days: int = 0
    microseconds: int = 0

    def to_timedelta(self) -> timedelta:
        """Counts a month as 30 days, as Postgres does."""
        return timedelta(days=self.months * 30 + self.days, microseconds=self.microseconds)


def encode_all(values: Sequence[object]) -> list[_Parameter]:
    if isinstance(values, str | bytes | Mapping):
        raise errors.ProgrammingError("parameters go in a list or a tuple, with the value of $1 first")
    parameters = []
    for number, value in enumerate(values, start=1):
        try:
            parameters.append(_encode(value))
        except (TypeError, ValueError) as cause:
            raise errors.DataError(f"cannot send ${number}: {cause}") from None
    return parameters


def _encode(value: object) -> _Parameter:
    match _without_pandas(value):
        case None:
            return _Parameter()
        case bool(flag):
            return _Parameter(bool_value=flag)
        case int(number) if -(2**63) <= number < 2**63:
            return _Parameter(int_value=number)
        case int() | Decimal():
            return _Parameter(numeric_value=str(value))
        case float(real):
            return _Parameter(double_value=real)
        case str(text):
            return _Parameter(text_value=text)
        case UUID():
            return _Parameter(text_value=str(value))
        case bytes() | bytearray() | memoryview() as data:
            return _Parameter(bytes_value=bytes(data))
        case datetime() as moment if moment.utcoffset() is None:
            return _Parameter(local_timestamp_value=_microseconds(moment, _EPOCH))
        case datetime() as moment:
            return _Parameter(timestamp_value=_microseconds(moment, _EPOCH.replace(tzinfo=timezone.utc)))
        case date() as day:
            return _Parameter(date_value=(day - _EPOCH.date()).days)
        case time() as clock if clock.tzinfo is None:
            return _Parameter(time_value=_microseconds(datetime.combine(_EPOCH, clock), _EPOCH))
        case timedelta() as span:
            # Python keeps -1 s as -1 day and 86,399 s. In SQL both parts have the same sign.
            sign, size = (-1 if span.days < 0 else 1), abs(span)
            return _encode(Interval(0, sign * size.days, sign * (size.seconds * 1_000_000 + size.microseconds)))
        case Interval(months, days, microseconds):
            return _Parameter(interval_value=sql_pb2.Interval(months=months, days=days, microseconds=microseconds))
        case dict():
            return _Parameter(text_value=json.dumps(value, allow_nan=False, ensure_ascii=False))
        case list() | tuple() as items:
            return _Parameter(array_value=sql_pb2.Array(items=[_encode(item) for item in items]))
    raise TypeError(f"SQL has no type for this {type(value).__name__}")


def _microseconds(moment: datetime, since: datetime) -> int:
    return (moment - since) // _MICROSECOND


def _without_pandas(value: object) -> object:
    """What comes out of a data frame, as Python's own types. Neither library is imported for this."""
    if (pandas := sys.modules.get("pandas")) and (value is pandas.NA or value is pandas.NaT):
        return None
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic | numpy.ndarray):
        # At a finer unit than Python's, times would turn into plain integers.
        kind = value.dtype.kind
        return (value.astype(f"{kind}8[us]") if kind in "mM" else value).tolist()
    return value
