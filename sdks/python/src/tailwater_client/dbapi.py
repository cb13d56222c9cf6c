"""DB-API 2.0 (PEP 249). Every statement commits by itself."""

import os
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
from typing_extensions import Self

from . import _columns, _placeholders, errors
from ._call import Cancellation
from ._client import Client
from ._dbapi_types import *  # noqa: F403
from ._placeholders import Parameters
from ._results import Row, Rows, Stream
from .errors import DatabaseError as DatabaseError
from .errors import DataError as DataError
from .errors import Error as Error
from .errors import IntegrityError as IntegrityError
from .errors import InterfaceError as InterfaceError
from .errors import InternalError as InternalError
from .errors import NotSupportedError as NotSupportedError
from .errors import OperationalError as OperationalError
from .errors import ProgrammingError as ProgrammingError
from .errors import Warning as Warning

apilevel = "2.0"
threadsafety = 1
paramstyle = "pyformat"

# The first words of the statements, and of their tags, that store nothing.
_CONTROLS = {"BEGIN", "COMMIT", "DISCARD", "RESET", "ROLLBACK", "SET", "SYNC"}
_READS = _CONTROLS | {"EXPLAIN", "SELECT", "SHOW", "VALUES", "VERIFY", "WITH"}


class Column(NamedTuple):
    name: str
    type_code: pa.DataType
    display_size: None = None
    internal_size: None = None
    precision: int | None = None
    scale: int | None = None
    null_ok: None = None


def connect(
    servers: str | Sequence[str] = "127.0.0.1:7410",
    *,
    token: str | None = None,
    tls_ca: str | os.PathLike[str] | None = None,
    timeout: float | None = None,
    retry_window: float = 15,
) -> "Connection":
    """Takes what `Client` takes."""
    return Connection(Client(servers, token=token, tls_ca=tls_ca, timeout=timeout, retry_window=retry_window))


class Connection:
    """A `SET` lasts as long as the connection, also across a failover."""

    def __init__(self, client: Client) -> None:
        self._client: Client | None = client
        self._settings: dict[str, str] = {}
        self._cancellation = Cancellation()
        self._has_written = False

    def cursor(self, *, stream: bool = False) -> "Cursor":
        """With `stream`, rows are received as they are fetched, and not held whole."""
        self._open_client()
        return Cursor(self, stream)

    def commit(self) -> None:
        self._open_client()
        self._has_written = False

    def rollback(self) -> None:
        """Fails if something was written since the last `commit`, since that stands."""
        has_written = self._has_written
        self.commit()
        if has_written:
            raise NotSupportedError("nothing was undone: every statement commits by itself")

    def cancel(self) -> None:
        """Cancels the running statements, from any thread."""
        running, self._cancellation = self._cancellation, Cancellation()
        running.cancel()

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open_client(self) -> Client:
        if self._client is None:
            raise InterfaceError("the connection is closed")
        return self._client

    def _run(self, sql: str, parameters: Sequence[object], stream: bool) -> Rows:
        run = self._open_client().stream if stream else self._open_client().execute
        try:
            result: Rows = run(sql, parameters, settings=self._settings, cancellation=self._cancellation)
        except Error as error:
            self._has_written |= _may_have_written(sql, error)
            raise
        if result.tag:
            self._settings = result.settings
        self._has_written |= any(tag.partition(" ")[0] not in _CONTROLS for tag in result._commands)
        return result


class Cursor:
    def __init__(self, connection: Connection, stream: bool) -> None:
        self.connection = connection
        self.arraysize = 1
        self.result: Rows | None = None
        """The last statement's result, with its `notices`, `to_arrow()` and `to_pandas()`."""
        self._stream = stream
        self._rows: Iterator[Row] | None = None
        self._total: int | None = None
        self._closed = False

    @property
    def description(self) -> list[Column] | None:
        if self.result is None or not self.result.columns:
            return None
        return [_describe(field) for field in self.result.schema]

    @property
    def rowcount(self) -> int:
        count = self.result.row_count if self.result else self._total
        return -1 if count is None else count

    def execute(self, operation: str, parameters: Parameters | None = None) -> Self:
        self._check_open()
        self._forget()
        self.result = self.connection._run(*_placeholders.number(operation, parameters), self._stream)
        self._rows = iter(self.result) if self.result.columns else None
        return self

    def executemany(self, operation: str, seq_of_parameters: Iterable[Parameters]) -> Self:
        """Runs one statement for each set of parameters. Those before a failure stand."""
        self._check_open()
        self._forget()
        results = (self.connection._run(*_placeholders.number(operation, each), False) for each in seq_of_parameters)
        self._total = sum(result.row_count or 0 for result in results)
        return self

    def fetchone(self) -> Row | None:
        return next(iter(self), None)

    def fetchmany(self, size: int | None = None) -> list[Row]:
        return list(islice(self, self.arraysize if size is None else size))

    def fetchall(self) -> list[Row]:
        return list(self)

    def __iter__(self) -> Iterator[Row]:
        self._check_open()
        if self._rows is None:
            raise ProgrammingError("there is no result to fetch from")
        return self._rows

    def setinputsizes(self, sizes: object) -> None:
        pass

    def setoutputsize(self, size: int, column: int | None = None) -> None:
        pass

    def close(self) -> None:
        self._forget()
        self._closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _check_open(self) -> None:
        self.connection._open_client()
        if self._closed:
            raise InterfaceError("the cursor is closed")

    def _forget(self) -> None:
        if isinstance(self.result, Stream):
            self.result.close()
        self.result = self._rows = self._total = None


def _may_have_written(sql: str, error: Error) -> bool:
    """Of a call that failed. It errs towards yes."""
    *earlier, last = [statement.split()[0].upper() for statement in sql.split(";") if statement.strip()] or ["SELECT"]
    unanswered = isinstance(error, errors.Unavailable | errors.Timeout | errors.Cancelled)
    return not _READS.issuperset([*earlier, last] if unanswered else earlier)


def _describe(field: _columns.Field) -> Column:
    if pa.types.is_decimal(field.type):
        return Column(field.name, field.type, precision=field.type.precision, scale=field.type.scale)
    if pa.types.is_string(field.type) and _columns.text_type(field) is Decimal:
        return Column(field.name, pa.decimal256(76))
    return Column(field.name, field.type)
