"""A result that is held whole, and one that is read as it arrives."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from inspect import GEN_CLOSED, getgeneratorstate
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeAlias

import pyarrow as pa
from typing_extensions import Self

from . import _columns, _events, errors
from ._messages import sql_pb2

if TYPE_CHECKING:
    import pandas as pd

Row: TypeAlias = tuple[Any, ...]


class Rows(ABC):
    """Iterating gives tuples."""

    def __init__(self) -> None:
        self.schema: pa.Schema = pa.schema([])
        """It has no columns if the statement has no result."""
        self.notices: list[str] = []
        self.tag = ""
        """What the last statement to end did, as Postgres puts it: `SELECT 3`, `INSERT 0 1`."""
        self.settings: dict[str, str] = {}
        """The settings in effect at the end. Give them to the next call to carry a `SET` over."""
        self._is_query = False
        self._commands: list[str] = []
        """The tags of the statements that had no result. That of `CREATE TABLE AS` looks like a query's."""

    @abstractmethod
    def batches(self) -> Iterator[pa.RecordBatch]: ...

    @property
    def columns(self) -> list[str]:
        return self.schema.names

    @property
    def row_count(self) -> int | None:
        """How many rows the last statement returned or wrote, once it has ended and if its tag says."""
        count = self.tag.rpartition(" ")[2]
        return int(count) if count.isdigit() else None

    def __iter__(self) -> Iterator[Row]:
        fields = list(self.schema)
        return chain.from_iterable(
            zip(*map(_columns.to_python, fields, batch.columns), strict=True) for batch in self.batches()
        )

    def dicts(self) -> Iterator[dict[str, Any]]:
        """Of columns that share a name, the last is kept."""
        names = self.columns
        return (dict(zip(names, row, strict=True)) for row in self)

    def to_arrow(self) -> pa.Table:
        return pa.Table.from_batches(list(self.batches()), self.schema)

    def to_pandas(self) -> "pd.DataFrame":
        return _columns.to_pandas(self.to_arrow())

    def _note(self, event: _events.Event) -> None:
        if isinstance(event, sql_pb2.Notice):
            self.notices.append(event.message)
        elif isinstance(event, pa.Schema):
            self._is_query = True
        elif isinstance(event, sql_pb2.Completion):
            if not self._is_query:
                self._commands.append(event.tag)
            self.tag, self.settings, self._is_query = event.tag, dict(event.settings), False


class Result(Rows):
    """The whole result of a call's last statement, and the notices of all of them."""

    def __init__(self, messages: Generator[bytes, None, None]) -> None:
        super().__init__()
        self._batches: list[pa.RecordBatch] = []
        schema, batches = pa.schema([]), []
        for event in _events.decode(messages):
            self._note(event)
            if isinstance(event, pa.RecordBatch):
                batches.append(event)
            elif isinstance(event, pa.Schema):
                schema = event
            elif isinstance(event, sql_pb2.Completion):
                self.schema, self._batches = schema, batches
                schema, batches = pa.schema([]), []

    def batches(self) -> Iterator[pa.RecordBatch]:
        return iter(self._batches)

    def rows(self) -> list[Row]:
        return list(self)


class Stream(Rows):
    """Rows as they arrive, to be read once. Closing it early cancels the statement."""

    def __init__(self, messages: Generator[bytes, None, None]) -> None:
        super().__init__()
        self._events = _events.decode(messages)
        self._has_schema = self._ended = False
        # A failure before the first rows can still be retried unseen.
        self._first = self._next_batch()

    def batches(self) -> Iterator[pa.RecordBatch]:
        while (batch := self._first if self._first is not None else self._next_batch()) is not None:
            self._first = None
            yield batch

    def close(self) -> None:
        self._events.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def row_count(self) -> int | None:
        return super().row_count if self._ended else None

    def _next_batch(self) -> pa.RecordBatch | None:
        if not self._ended and getgeneratorstate(self._events) == GEN_CLOSED:
            # Or a part of the rows would pass for all of them.
            raise errors.InterfaceError("the stream was closed, or failed, before its end")
        for event in self._events:
            self._note(event)
            if isinstance(event, pa.RecordBatch):
                return event
            if isinstance(event, pa.Schema):
                if self._has_schema:
                    self.close()
                    raise errors.ProgrammingError("a stream has one result", "Send each query by itself")
                self.schema, self._has_schema = event, True
        self._ended = True
        return None
