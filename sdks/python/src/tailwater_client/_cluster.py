from dataclasses import dataclass

from ._messages import admin_pb2

_ROLES = {number: name.removeprefix("ROLE_").lower() for name, number in admin_pb2.Role.items()}
_STATES = {number: name.removeprefix("NODE_STATE_").lower() for name, number in admin_pb2.NodeState.items()}


@dataclass(frozen=True)
class Node:
    id: int
    address: str
    role: str
    """`all`, `coordinator` or `worker`."""
    state: str
    """`up`, `down`, `draining` or `drained`."""
    version: str
    leads_catalog: bool


@dataclass(frozen=True)
class Shard:
    id: int
    leader: str | None
    """A node's address, or `None` during an election."""
    replicas: list[str]
    tables: int
    bytes: int
    settled: bool
    """Whether its members and leader are the ones that placement wants."""


@dataclass(frozen=True)
class ClusterStatus:
    nodes: list[Node]
    shards: list[Shard]


def decode(status: admin_pb2.GetClusterStatusResponse) -> ClusterStatus:
    return ClusterStatus([_node(node) for node in status.nodes], [_shard(shard) for shard in status.shards])


def _node(node: admin_pb2.Node) -> Node:
    role, state = _ROLES.get(node.role, "unspecified"), _STATES.get(node.state, "unspecified")
    return Node(node.name.id, node.name.address, role, state, node.version, node.leads_catalog)


def _shard(shard: admin_pb2.Shard) -> Shard:
    replicas = [replica.address for replica in shard.replicas]
    return Shard(shard.id, shard.leader.address or None, replicas, shard.tables, shard.bytes, shard.settled)
