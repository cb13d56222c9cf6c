"""Uses a node through psycopg with its defaults. The arguments are the connection string and a MongoDB URL."""

import sys
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import psycopg
from psycopg import sql
from psycopg.pq import TransactionStatus

conninfo, mongo_url = sys.argv[1:]

VALUES = [
    None,
    True,
    -7,
    2**31 - 1,
    -(2**63),
    10**30,
    0.1,
    float("-inf"),
    Decimal("-12345678901234567890123456.000100"),
    Decimal("0.00005"),
    Decimal("1E+8"),
    Decimal(0),
    "",
    "it's \\ é; --",
    b"\x00\xff",
    date(1, 1, 1),
    time(23, 59, 59, 5),
    datetime(1969, 12, 31, 23, 59, 59, 999999, tzinfo=UTC).replace(tzinfo=None),
    datetime(9999, 1, 2, 3, 4, 5, tzinfo=UTC),
    timedelta(days=-3, seconds=3725, microseconds=7),
    [1, None, 70000],
    [Decimal("1.5"), Decimal("0.25")],
]


def check(got, wanted, context=None):
    assert got == wanted, f"{context}: got {got!r}, wanted {wanted!r}"


with psycopg.connect(conninfo) as connection:
    notices = []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))

    for value in VALUES:
        for placeholder in ["%s", "%t", "%b"]:
            for binary in [False, True]:
                row = connection.execute(f"SELECT {placeholder}", [value], binary=binary).fetchone()
                check(row, (value,), (placeholder, binary))
    # psycopg gives a list of strings no type.
    texts = ["a,b", "NULL", None, '"\\', ""]
    for placeholder, binary in [("%t", True), ("%b", False)]:
        check(connection.execute(f"SELECT {placeholder}::text[]", [texts], binary=binary).fetchone(), (texts,))
    check(connection.execute("SELECT CAST(%s AS INT[])", [["1", "2"]]).fetchone(), ([1, 2],))
    check(connection.info.transaction_status, TransactionStatus.INTRANS)
    # By now psycopg has prepared statements, and a rollback makes it drop them.
    connection.rollback()
    check(connection.info.transaction_status, TransactionStatus.IDLE)

    connection.execute(sql.SQL("CREATE LOCATION l WITH (SOURCE = 'MONGODB', URL = {})").format(mongo_url))
    connection.execute("CREATE STREAM s LOCATION = 'l' COLLECTION = 'app.orders'")
    connection.execute("CREATE CDC TABLE orders (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED)")
    connection.execute("ALTER CDC TABLE orders ATTACH STREAM s; ALTER CDC TABLE orders RESUME")
    check(connection.execute("SYNC CDC TABLE orders").statusmessage, "SYNC CDC TABLE")
    connection.commit()

    for binary in [False, True]:
        rows = connection.execute("SELECT doc, doc.tags FROM orders WHERE _id = %s", ["1"], binary=binary).fetchall()
        check(rows, [({"_id": 1, "total": 5, "tags": ["a"]}, ["a"])])
    for total in [10, 10.5, Decimal("10.25")]:
        query = "SELECT _id FROM orders WHERE doc.total > %(total)s AND doc.who = %(who)s"
        check(connection.execute(query, {"total": total, "who": "O'Neil"}).fetchall(), [("2",)], total)
    check(connection.execute("SELECT _id FROM orders WHERE _id = ANY(%s)", [["2", "3"]]).fetchall(), [("2",)])

    with connection.pipeline():
        cursors = [connection.execute("SELECT %s * 2", [n]) for n in range(10)]
    check([cursor.fetchone()[0] for cursor in cursors], list(range(0, 20, 2)))
    # After the pipeline, which would otherwise inherit the client's single-row mode.
    check(list(connection.cursor().stream("SELECT _id FROM orders ORDER BY 1 LIMIT %s", [1])), [("1",)])

    try:
        with connection.transaction():
            connection.execute("SELECT * FROM nowhere WHERE 1 = %s", [1])
    except psycopg.errors.UndefinedTable as error:
        assert "nowhere" in error.diag.message_primary, error
    else:
        raise AssertionError("a missing table was no error")

    check(notices, [])
    connection.execute("ALTER CDC TABLE orders PAUSE")
    check(connection.execute("SELECT count(*) FROM orders").fetchone(), (2,))
    assert len(notices) == 1 and "paused" in notices[0], notices
