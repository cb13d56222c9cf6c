"""The Python client for Tailwater: `Client`, and DB-API 2.0 in `tailwater_client.dbapi`."""

from ._call import Cancellation
from ._client import Client
from ._cluster import ClusterStatus, Node, Shard
from ._parameters import Interval
from ._results import Result, Row, Stream
from .errors import Error

__all__ = ["Cancellation", "Client", "ClusterStatus", "Error", "Interval", "Node", "Result", "Row", "Shard", "Stream"]
