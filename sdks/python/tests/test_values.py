from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tailwater_client import Interval, errors

ID = UUID("123e4567-e89b-12d3-a456-426614174000")
LONG = "123456789012345678901234567890123456789012345.678900"
MOMENT = datetime(1969, 12, 31, 23, 59, 58, 123456)


@pytest.mark.parametrize(
    ("column_type", "literal", "value"),
    [
        ("BOOLEAN", "true", True),
        ("SMALLINT", "-32768", -32768),
        ("BIGINT", "9223372036854775807", 2**63 - 1),
        ("REAL", "0.25", 0.25),
        ("DOUBLE PRECISION", "'-Infinity'", float("-inf")),
        ("NUMERIC(30, 4)", "-12345678901234567890123456.7890", Decimal("-12345678901234567890123456.7890")),
        ("NUMERIC", f"'{LONG}'", Decimal(LONG)),
        ("NUMERIC", "'NaN'", Decimal("NaN")),
        ("TEXT", "'it''s é'", "it's é"),
        ("BYTEA", r"'\x00ff'", b"\x00\xff"),
        ("DATE", "'1969-12-31'", date(1969, 12, 31)),
        ("DATE", "'infinity'", "infinity"),
        ("TIME", "'23:59:58.123456'", time(23, 59, 58, 123456)),
        ("TIME", "'24:00:00'", "24:00:00"),
        ("TIMESTAMP", "'1969-12-31 23:59:58.123456'", MOMENT),
        ("TIMESTAMPTZ", "'1970-01-01 01:59:58.123456+02'", MOMENT.replace(tzinfo=timezone.utc)),
        ("TIMESTAMPTZ", "'-infinity'", "-infinity"),
        ("INTERVAL", "'14 months -3 days 1.5 seconds'", Interval(14, -3, 1_500_000)),
        ("UUID", f"'{ID}'", ID),
        ("JSON", """'{"a": [9007199254740993, null]}'""", {"a": [2**53 + 1, None]}),
        ("INTEGER[]", "ARRAY[1, NULL]", [1, None]),
        ("TEXT[]", "'{}'", []),
        ("NUMERIC(5, 2)[]", "ARRAY[1.5, -20]", [Decimal("1.50"), Decimal("-20.00")]),
        ("NUMERIC[]", f"'{{1.50,{LONG}}}'", [Decimal("1.50"), Decimal(LONG)]),
        ("UUID[]", f"ARRAY['{ID}']", [ID]),
        ("INTERVAL[]", "ARRAY[INTERVAL '1 day', NULL]", [Interval(days=1), None]),
    ],
)
def test_each_type_is_the_same_from_a_literal_and_from_a_parameter(client, table, column_type, literal, value):
    client.execute(f"CREATE TABLE {table} (n INT, v {column_type}); INSERT INTO {table} VALUES (1, {literal})")
    assert client.execute(f"INSERT INTO {table} VALUES (2, $1), (3, $2)", [value, None]).row_count == 2
    result = client.execute(f"SELECT v FROM {table} ORDER BY n")
    assert repr(result.rows()) == repr([(value,), (value,), (None,)])

    # What a data frame holds means the same, too.
    client.execute(f"INSERT INTO {table} VALUES (4, $1)", [result.to_pandas()["v"][0]])
    assert repr(client.execute(f"SELECT v FROM {table} WHERE n = 4").rows()) == repr([(value,)])


@pytest.mark.parametrize(
    ("given", "returned"),
    [
        (2**64, Decimal(2**64)),
        (Decimal("1E+3"), Decimal(1000)),
        (timedelta(seconds=-1), Interval(microseconds=-1_000_000)),
        (datetime(2024, 1, 1, 2, tzinfo=timezone(timedelta(hours=2))), datetime(2024, 1, 1, tzinfo=timezone.utc)),
        (np.datetime64("2024-01-01T00:00:00", "ns"), datetime(2024, 1, 1)),
        (np.array([1, 2]), [1, 2]),
        (pd.NaT, None),
        ((1, 2.5), [1.0, 2.5]),
        ("'; DROP TABLE t; --", "'; DROP TABLE t; --"),
    ],
)
def test_other_spellings_of_a_parameter(client, given, returned):
    assert client.execute("SELECT $1", [given]).rows() == [(returned,)]


@pytest.mark.parametrize("value", [object(), {"a": float("nan")}, time(1, tzinfo=timezone.utc), [1, "a"], "\ud800"])
def test_a_bad_parameter_is_named(client, value):
    with pytest.raises(errors.DataError, match=r"\$2"):
        client.execute("SELECT $1, $2", [1, value])


def test_a_date_past_the_year_9999_is_an_error_with_a_way_out(client):
    result = client.execute("SELECT DATE '9999-12-31' + INTERVAL '1 day' AS far")
    with pytest.raises(errors.DataError, match=r"'far'.*Cast it to TEXT"):
        result.rows()
    assert result.to_arrow().num_rows == 1


def test_arrow_and_pandas_keep_large_integers_nulls_and_repeated_names(client):
    result = client.execute("SELECT a.n, b.n FROM (VALUES (9007199254740993), (NULL)) a(n), (VALUES ('x')) b(n)")
    assert result.to_arrow().schema.types == [pa.int64(), pa.string()]
    frame = result.to_pandas()
    assert list(frame.columns) == ["n", "n"]
    assert frame.iloc[:, 0].tolist() == [2**53 + 1, pd.NA]
    assert client.execute("SELECT 1 AS n WHERE false").to_pandas().shape == (0, 1)
