"""Uses a node through SQLAlchemy and pandas with their defaults. The argument is the database's URL."""

import sys
from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import psycopg
import sqlalchemy as sa
from sqlalchemy.ext.automap import automap_base
from sqlalchemy.orm import Session

ODD_NAME = 'It\'s "odd".x'
AT = datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC)


def check(got, wanted):
    assert got == wanted, f"got {got!r}, wanted {wanted!r}"


def refused(cause, work):
    try:
        work()
    except sa.exc.DBAPIError as error:
        assert isinstance(error.orig, cause), repr(error)
    else:
        raise AssertionError(f"no {cause.__name__}")


engine = sa.create_engine(sys.argv[1])

inspector = sa.inspect(engine)
check(inspector.get_schema_names(), ["public"])
check(sorted(inspector.get_table_names()), [ODD_NAME, "items", "orders"])
check(inspector.get_view_names(), ["cheap"])
check(inspector.get_view_definition("cheap"), "SELECT id FROM items WHERE price < 5")
check((inspector.has_table("items"), inspector.has_table("nowhere")), (True, False))
check(inspector.get_pk_constraint("orders")["constrained_columns"], ["_id"])
check((inspector.get_indexes("orders"), inspector.get_foreign_keys("orders")), ([], []))

metadata = sa.MetaData()
metadata.reflect(engine, views=True)
items = metadata.tables["items"]
check(
    [(column.name, column.type.compile(engine.dialect), column.nullable) for column in items.columns],
    [
        ("id", "BIGINT", False),
        ("price", "NUMERIC(8, 2)", True),
        ("tags", "TEXT[]", True),
        ("at", "TIMESTAMP WITH TIME ZONE", True),
        ("doc", "JSON", True),
    ],
)
check(metadata.tables[ODD_NAME].columns.keys(), ["A b"])

with engine.connect() as connection:
    query = sa.select(items).where(items.c.price < 3, items.c.id.in_([1, 2])).order_by(items.c.id).limit(5)
    check(connection.execute(query).all(), [(1, Decimal("2.50"), ["a"], AT, {"k": [1]})])
    refused(psycopg.errors.UndefinedColumn, lambda: connection.execute(sa.text("SELECT nothing FROM items")))

base = automap_base(metadata=metadata)
base.prepare()
with Session(engine) as session:
    check(session.get(base.classes.orders, "1"), None)

with engine.begin() as connection:
    connection.execute(items.insert(), [{"id": 3, "doc": {"k": 2}}, {"id": 4, "doc": [5]}])

# A write that failed leaves nothing to undo. One that stands cannot be undone, and the rollback says so.
with engine.connect() as connection:
    refused(
        psycopg.errors.NotNullViolation, lambda: connection.execute(sa.text("INSERT INTO items (id) VALUES (NULL)"))
    )
    connection.rollback()
    connection.execute(items.delete().where(items.c.id == 2))
    refused(psycopg.errors.FeatureNotSupported, connection.rollback)

frame = pd.read_sql("SELECT id, doc FROM items WHERE id > %(least)s ORDER BY id", engine, params={"least": 1})
check(frame.to_dict("list"), {"id": [3, 4], "doc": [{"k": 2}, [5]]})
frame = pd.read_sql("items", engine, index_col="id")
check((sorted(frame.index), frame.at[1, "price"], frame.at[1, "at"]), ([1, 3, 4], 2.5, AT))
check([len(part) for part in pd.read_sql("SELECT id FROM items", engine, chunksize=2)], [2, 1])

written = pd.DataFrame({"n": [1, 2], "share": [0.5, 1.25], "label": ["a", "b"]})
written.to_sql("written", engine, index=False)
check(pd.read_sql("SELECT * FROM written ORDER BY n", engine).to_dict("list"), written.to_dict("list"))
engine.dispose()
