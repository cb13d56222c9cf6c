"""A call's responses, decoded."""

import io
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TypeAlias

import pyarrow as pa

from . import errors
from ._messages import sql_pb2

Event: TypeAlias = "sql_pb2.Notice | pa.Schema | pa.RecordBatch | sql_pb2.Completion"


def decode(messages: Generator[bytes, None, None]) -> Generator[Event, None, None]:
    """Each statement gives its notices, then a schema and batches if it has a result, then its completion."""
    with closing(messages):
        responses = map(sql_pb2.ExecuteResponse.FromString, messages)
        for response in responses:
            match response.WhichOneof("event"):
                case "notice":
                    yield response.notice
                case "completion":
                    yield response.completion
                case "arrow_ipc":
                    reader = pa.ipc.open_stream(_Pieces(response.arrow_ipc, responses))
                    yield reader.schema
                    yield from reader


class _Pieces(io.RawIOBase):
    """One statement's Arrow stream as a file. Its reader stops at the end marker, and so leaves the completion."""

    def __init__(self, first: bytes, rest: Iterator[sql_pb2.ExecuteResponse]) -> None:
        self._piece, self._rest = memoryview(first), rest

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        parts = []
        while size > len(self._piece):
            parts.append(self._piece)
            size -= len(self._piece)
            response = next(self._rest, None)
            if response is None or response.HasField("completion"):
                raise errors.InternalError("the server's rows end early")
            self._piece = memoryview(response.arrow_ipc)
        parts.append(self._piece[:size])
        self._piece = self._piece[size:]
        return b"".join(parts)
