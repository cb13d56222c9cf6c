import os
import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Timer
from uuid import uuid4

import pytest

from tailwater_client import Cancellation, Client, errors

ENDLESS_ROWS = "SELECT * FROM generate_series(1, 9000000000000000)"


def test_a_script_gives_its_last_result_and_all_notices(client):
    result = client.execute("ROLLBACK; SELECT 1; SET max_staleness = '5s'; SELECT 2 AS n")
    assert (list(result.dicts()), len(result.notices)) == ([{"n": 2}], 1)
    assert client.execute("SHOW max_staleness").rows() == [("off",)]
    assert client.execute("SHOW max_staleness", settings=result.settings).rows() == [("5s",)]
    with pytest.raises(errors.ProgrammingError, match="one result"):
        list(client.stream("SELECT 1; SELECT 2"))


def test_a_million_rows_stream_whole(client):
    with client.stream("SELECT n, 'row ' || n FROM generate_series(1, 1000000) s(n)") as rows:
        assert rows.row_count is None
        assert sum(n for n, text in rows if text[4:] == str(n)) == 500_000_500_000
        assert rows.row_count == 1_000_000


def test_a_row_or_an_error_of_any_size_arrives(client):
    rows = client.execute("SELECT repeat('é', n) FROM (VALUES (3000000), (1)) t(n)").rows()
    assert [text == "é" * n for (text,), n in zip(rows, [3_000_000, 1], strict=True)] == [True, True]
    with pytest.raises(errors.ProgrammingError):
        client.execute("SELECT 1", settings={"é" * 100_000: "1"})
    with pytest.raises(errors.LimitExceeded):
        client.execute("SELECT $1", ["x" * (17 << 20)])


@pytest.mark.parametrize(
    ("sql", "error_type", "kind", "sqlstate"),
    [
        ("SELEC 1", errors.ProgrammingError, "Syntax", "42601"),
        ("SELECT * FROM nowhere", errors.NotFound, "NotFound", "42P01"),
        ("LISTEN x", errors.NotSupportedError, "Unsupported", "0A000"),
    ],
)
def test_errors_are_typed(client, sql, error_type, kind, sqlstate):
    with pytest.raises(error_type) as raised:
        client.execute(sql)
    assert (raised.value.kind, raised.value.sqlstate) == (kind, sqlstate)
    assert raised.value.request_id


def test_an_error_after_some_rows_is_raised(client):
    rows = client.stream("SELECT 1 / (500000 - n) FROM generate_series(1, 1000000) s(n)")
    with pytest.raises(errors.DataError):
        rows.to_arrow()
    with pytest.raises(errors.InterfaceError):
        rows.to_arrow()


def test_a_write_applies_once_under_its_id(client, table):
    client.execute(f"CREATE TABLE {table} (n INT)")
    request_id = uuid4()
    for _ in range(2):
        assert client.execute(f"INSERT INTO {table} VALUES (1)", request_id=request_id).row_count == 1
    assert client.execute(f"SELECT n FROM {table}").rows() == [(1,)]


def test_a_deadline_bounds_the_statement_and_its_rows(client, endless):
    with pytest.raises(errors.Timeout):
        client.execute(endless, timeout=0.1)
    with pytest.raises(errors.Timeout):
        for _ in client.stream(ENDLESS_ROWS, timeout=0.5).batches():
            pass
    assert client.execute("SELECT 1", timeout=float("inf")).rows() == [(1,)]


def test_a_call_is_cancelled_from_another_thread_or_by_closing(client, endless):
    cancellation = Cancellation()
    Timer(0.1, cancellation.cancel).start()
    for sql in [endless, "SELECT 1"]:
        with pytest.raises(errors.Cancelled):
            client.execute(sql, cancellation=cancellation)
    with client.stream(ENDLESS_ROWS) as rows:
        assert next(iter(rows)) == (1,)
    with pytest.raises(errors.InterfaceError, match="closed"):
        list(rows)
    other = Client(os.environ["PLAIN_NODE"])
    Timer(0.1, other.close).start()
    for sql in [endless, "SELECT 1"]:
        with pytest.raises(errors.InterfaceError, match="closed"):
            other.execute(sql)


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda n: client.execute("SELECT $1", [n]).rows()[0][0], range(32))
    assert list(answers) == list(range(32))


def test_tokens_and_tls():
    node, authority = os.environ["SECURE_NODE"], os.environ["AUTHORITY"]
    with Client(node, token=os.environ["TOKEN"], tls_ca=authority) as full:
        [status] = full.cluster_status().nodes
        assert (status.address, status.role, status.state, status.leads_catalog) == (node, "all", "up", True)
        full.undrain(node)
    with Client(node, token=os.environ["READ_TOKEN"], tls_ca=authority) as reader:
        for change in [reader.drain, reader.undrain, reader.remove]:
            with pytest.raises(errors.PermissionDenied):
                change(node)
    with pytest.raises(errors.Unauthenticated):
        Client(node, token="wrong", tls_ca=authority)
    for untrusting in [os.environ["OTHER_AUTHORITY"], None]:
        with pytest.raises(errors.Unavailable, match=r"(?i)certificate"):
            Client(f"https://{node}", token=os.environ["TOKEN"], tls_ca=untrusting)


@pytest.mark.parametrize("options", [{"servers": "localhost"}, {"servers": []}, {"token": "a\n"}, {"tls_ca": __file__}])
def test_bad_options_are_refused(options):
    with pytest.raises(errors.InterfaceError):
        Client(**{"servers": os.environ["PLAIN_NODE"], **options})


def test_a_frozen_node_cuts_a_stream_off_and_is_passed_over():
    with Client([os.environ["DOOMED_NODE"], os.environ["PLAIN_NODE"]]) as client:
        rows = client.stream(ENDLESS_ROWS)
        os.kill(int(os.environ["DOOMED_PID"]), signal.SIGSTOP)
        with pytest.raises(errors.Unavailable):
            for _ in rows.batches():
                pass
        assert client.cluster_status().nodes[0].address == os.environ["PLAIN_NODE"]
