import os
from collections.abc import Mapping, Sequence
from typing import TypedDict
from uuid import UUID, uuid4

from google.protobuf.message import Message
from typing_extensions import Self, Unpack

from . import _cluster, _parameters, errors
from ._call import Call, Cancellation, Servers
from ._messages import admin_pb2, sql_pb2
from ._results import Result, Stream
from ._server import Server

# The largest statement, and room for names, ids and settings.
_MAX_REQUEST_BYTES = (16 << 20) + (64 << 10)


class Options(TypedDict, total=False):
    settings: Mapping[str, str]
    """As `SET` takes them, for this call alone."""
    timeout: float | None
    """Seconds for the whole call, with its retries and its rows, in place of the client's timeout."""
    cancellation: Cancellation | None
    request_id: UUID | None
    """A write applies once under an id. Without one, each call draws its own and keeps it through its retries."""


class Client:
    """A connection to a cluster, which any number of threads can share.

    A call that loses its node, or finds no leader, moves on to the next address under the same request id.
    """

    def __init__(
        self,
        servers: str | Sequence[str] = "127.0.0.1:7410",
        *,
        token: str | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        timeout: float | None = None,
        retry_window: float = 15,
    ) -> None:
        """Connects, and fails at once if no server answers or the token is wrong.

        Args:
            servers: The gRPC addresses of some nodes, as a list or with commas. `https://` before one turns TLS on,
                and `http://` off. With neither, TLS is on if `tls_ca` is set or if a token would leave this machine.
            tls_ca: A PEM file of the authorities to trust, in place of the system's.
            timeout: Seconds for each call. By default there is no bound.
            retry_window: Seconds that a call goes on trying after its first failure.
        """
        addresses = servers.split(",") if isinstance(servers, str) else servers
        if not addresses:
            raise errors.InterfaceError("no server address was given")
        self._servers = Servers([Server(address, token, tls_ca) for address in addresses])
        self._timeout, self._retry_window = timeout, retry_window
        try:
            self._statement("", (), {}).retrying(0, list)
        except BaseException as error:
            self.close()
            if isinstance(error, errors.Unavailable):
                error.hint = "Use a node's --listen address. If it uses TLS, give tls_ca, or put https:// before it"
            raise

    def execute(self, sql: str, parameters: Sequence[object] = (), **options: Unpack[Options]) -> Result:
        """Runs the statements and collects the last one's result. A failure part-way through the rows is retried."""
        return self._statement(sql, parameters, options).retrying(self._retry_window, Result)

    def stream(self, sql: str, parameters: Sequence[object] = (), **options: Unpack[Options]) -> Stream:
        """Runs a query and gives its rows as they arrive. Once rows have come, a failure is the caller's to retry."""
        return self._statement(sql, parameters, options).retrying(self._retry_window, Stream)

    def cluster_status(self) -> _cluster.ClusterStatus:
        answer = self._administer("GetClusterStatus", admin_pb2.GetClusterStatusRequest())
        return _cluster.decode(admin_pb2.GetClusterStatusResponse.FromString(answer))

    def drain(self, node: str, *, keep_replicas: bool = False) -> None:
        """Returns when everything has moved off the node, or with `keep_replicas` only its leadership."""
        self._administer("DrainNode", admin_pb2.DrainNodeRequest(node=node, keep_replicas=keep_replicas))

    def undrain(self, node: str) -> None:
        """Lets a drained node take work again."""
        self._administer("UndrainNode", admin_pb2.UndrainNodeRequest(node=node))

    def remove(self, node: str) -> None:
        """Forgets a dead node."""
        self._administer("RemoveNode", admin_pb2.RemoveNodeRequest(node=node))

    def close(self) -> None:
        """Cancels the calls that are running."""
        self._servers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _statement(self, sql: str, parameters: Sequence[object], options: Options) -> Call:
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
        request_id = options.get("request_id") or uuid4()
        request = sql_pb2.ExecuteRequest(
            sql=sql,
            parameters=_parameters.encode_all(parameters),
            request_id=str(request_id),
            settings=options.get("settings"),
        ).SerializeToString()
        if len(request) > _MAX_REQUEST_BYTES:
            raise errors.LimitExceeded(
                "a statement and its parameters are limited to 16 MiB", "Split it into smaller statements"
            )
        timeout = options.get("timeout", self._timeout)
        return Call(self._servers, "SqlService/Execute", request, timeout, options.get("cancellation"), request_id)

    def _administer(self, method: str, request: Message) -> bytes:
        call = Call(self._servers, f"AdminService/{method}", request.SerializeToString(), self._timeout)
        return call.retrying(self._retry_window, b"".join)
