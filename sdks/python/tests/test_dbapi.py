import os
from decimal import Decimal
from threading import Timer

import pandas as pd
import pytest

from tailwater_client import dbapi


@pytest.fixture
def connection():
    with dbapi.connect(os.environ["PLAIN_NODE"]) as connection:
        yield connection


@pytest.mark.parametrize("stream", [False, True])
def test_a_cursor_describes_and_fetches(connection, table, stream):
    cursor = connection.cursor(stream=stream)
    assert (cursor.description, cursor.rowcount) == (None, -1)
    cursor.execute(f"CREATE TABLE {table} (name TEXT, price NUMERIC(5, 2), weight NUMERIC, day DATE)")
    with pytest.raises(dbapi.ProgrammingError):
        cursor.fetchone()
    cursor.executemany(f"INSERT INTO {table} (name, price) VALUES (%s, %s)", [(name, 1) for name in "abcd"])
    assert cursor.rowcount == 4

    cursor.execute(f"SELECT * FROM {table} ORDER BY name")
    assert [column[1] for column in cursor.description] == [dbapi.STRING, dbapi.NUMBER, dbapi.NUMBER, dbapi.DATETIME]
    assert cursor.description[1][4:6] == (5, 2)
    assert cursor.fetchone() == ("a", Decimal("1.00"), None, None)
    assert [[row[0] for row in rows] for rows in (cursor.fetchmany(2), cursor.fetchall())] == [["b", "c"], ["d"]]
    assert (cursor.fetchone(), cursor.rowcount) == (None, 4)
    cursor.close()
    with pytest.raises(dbapi.InterfaceError):
        cursor.execute("SELECT 1")


def test_placeholders(connection):
    execute = connection.cursor().execute
    named = execute("SELECT %(a)s AS x, %(b)s AS y, %(a)s || '%%' AS z", {"b": 2, "a": "%s", "unused": object()})
    assert named.fetchall() == [("%s", 2, "%s%")]
    assert execute("SELECT 7 % 4").fetchall() == [(3,)]
    for sql, parameters in [("%s", []), ("%s", [1, 2]), ("%d", [1]), ("%s", {}), ("%(a)s", {}), ("%s", "a")]:
        with pytest.raises(dbapi.ProgrammingError):
            execute(f"SELECT {sql}", parameters)


def test_a_rollback_never_claims_to_have_undone_a_write(connection, table):
    cursor = connection.cursor()
    cursor.execute(f"CREATE TABLE {table} AS SELECT 0 AS n WHERE false")
    with pytest.raises(dbapi.NotSupportedError):
        connection.rollback()
    cursor.execute(f"TRUNCATE {table}")
    connection.commit()
    cursor.execute("SELECT 1")
    with pytest.raises(dbapi.ProgrammingError):
        cursor.execute("INSERT INTO nowhere VALUES (1)")
    connection.rollback()

    cursor.execute(f"INSERT INTO {table} VALUES (1)")
    with pytest.raises(dbapi.NotSupportedError):
        connection.rollback()
    with pytest.raises(dbapi.ProgrammingError):
        cursor.execute(f"INSERT INTO {table} VALUES (2); SELECT * FROM nowhere")
    with pytest.raises(dbapi.NotSupportedError):
        connection.rollback()
    assert cursor.execute(f"SELECT count(*) FROM {table}").fetchone() == (2,)


def test_a_setting_lasts_and_a_cancel_does_not(connection, endless):
    cursor = connection.cursor()
    cursor.execute("SET max_staleness = '5s'")
    Timer(0.5, connection.cancel).start()
    with pytest.raises(dbapi.OperationalError, match="cancelled"):
        cursor.execute(endless)
    assert cursor.execute("SHOW max_staleness").fetchone() == ("5s",)


@pytest.mark.filterwarnings("ignore:pandas only supports SQLAlchemy")
def test_pandas_reads_through_it(connection):
    frame = pd.read_sql("SELECT n FROM generate_series(1, 9) s(n) WHERE n > %s ORDER BY n", connection, params=[7])
    assert frame["n"].tolist() == [8, 9]
