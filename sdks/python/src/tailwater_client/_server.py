"""One node's address, channel and token."""

import ipaddress
import os
import re
import ssl
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol, cast

import grpc

from . import errors
from ._messages import error_pb2

_ADDRESS = re.compile(r"(?:(?P<scheme>https?)://)?(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\]):(?P<port>\d{1,5})/?", re.ASCII)

_CHANNEL_OPTIONS = [
    # A frozen node keeps its connections open, so only unanswered pings tell it from a slow statement.
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
    # Despite its name, this one is the time that connecting may take.
    ("grpc.min_reconnect_backoff_ms", 5000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.enable_retries", 0),
    ("grpc.enable_http_proxy", 0),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.use_local_subchannel_pool", 1),
]


class Responses(Protocol):
    def __iter__(self) -> Iterator[bytes]: ...

    def cancel(self) -> bool: ...


class Server:
    def __init__(self, address: str, token: str | None, tls_ca: str | os.PathLike[str] | None) -> None:
        parts = _ADDRESS.fullmatch(address.strip())
        if not parts or int(parts["port"]) > 65535:
            raise errors.InterfaceError(
                f"{address!r} is not a server address", "Write it as host:port, such as 127.0.0.1:7410"
            )
        if token and not (token.isascii() and token.isprintable()):
            raise errors.InterfaceError("the token has a character in it that is not printable ASCII")
        self.address = f"{parts['host']}:{parts['port']}"
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        needs_tls = tls_ca is not None or (bool(token) and not _is_loopback(parts["host"]))
        target = f"dns:///{self.address}"
        if parts["scheme"] == "https" or (needs_tls and parts["scheme"] != "http"):
            self._channel = grpc.secure_channel(target, _trusting(tls_ca), _CHANNEL_OPTIONS)
        else:
            self._channel = grpc.insecure_channel(target, _CHANNEL_OPTIONS)

    def call(self, method: str, request: bytes, timeout: float | None) -> Responses:
        """On the wire, a single answer is a stream of one."""
        start: grpc.UnaryStreamMultiCallable[bytes, bytes] = self._channel.unary_stream(f"/tailwater.v1.{method}")
        return start(request, timeout=timeout, metadata=self._metadata)

    def error(self, failure: grpc.RpcError) -> errors.Error:
        """The error that the node sent, or `Unavailable` if the call itself failed."""
        for name, value in cast("tuple[tuple[str, bytes], ...]", failure.trailing_metadata() or ()):
            if name == "tailwater-error-bin":
                sent = error_pb2.Error.FromString(value)
                return errors._from_server(sent.kind, sent.sqlstate, sent.message, sent.hint)
        return errors.Unavailable(f"no answer from {self.address}: {failure.details()}")

    def close(self) -> None:
        self._channel.close()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _trusting(authorities: str | os.PathLike[str] | None) -> grpc.ChannelCredentials:
    path = authorities if authorities is not None else ssl.get_default_verify_paths().cafile
    if path is None:
        return grpc.ssl_channel_credentials()
    try:
        pem = Path(path).read_bytes()
    except OSError as cause:
        raise errors.InterfaceError(f"cannot read the certificate authority {path}: {cause.strerror}") from None
    if b"-----BEGIN CERTIFICATE-----" not in pem:
        raise errors.InterfaceError(f"the certificate authority {path} holds no certificate in PEM form")
    return grpc.ssl_channel_credentials(pem)
