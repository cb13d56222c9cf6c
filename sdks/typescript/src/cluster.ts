import { type GetClusterStatusResponse, NodeState, Role } from "./generated/tailwater/v1/admin_pb.js";

const ROLES = {
  [Role.UNSPECIFIED]: "unspecified",
  [Role.ALL]: "all",
  [Role.COORDINATOR]: "coordinator",
  [Role.WORKER]: "worker",
} as const;

const STATES = {
  [NodeState.UNSPECIFIED]: "unspecified",
  [NodeState.UP]: "up",
  [NodeState.DOWN]: "down",
  [NodeState.DRAINING]: "draining",
  [NodeState.DRAINED]: "drained",
} as const;

export interface NodeStatus {
  id: bigint;
  address: string;
  role: (typeof ROLES)[Role];
  state: (typeof STATES)[NodeState];
  version: string;
  leadsCatalog: boolean;
}

export interface ShardStatus {
  id: number;
  /** A node's address. There is none during an election. */
  leader: string | undefined;
  replicas: string[];
  tables: number;
  bytes: number;
  /** Whether its members and leader are the ones that placement wants. */
  settled: boolean;
}

export interface ClusterStatus {
  nodes: NodeStatus[];
  shards: ShardStatus[];
}

export function decodeStatus({ nodes, shards }: GetClusterStatusResponse): ClusterStatus {
  return {
    nodes: nodes.map(({ name, role, state, version, leadsCatalog }) => ({
      id: name?.id ?? 0n,
      address: name?.address ?? "",
      role: role in ROLES ? ROLES[role] : "unspecified",
      state: state in STATES ? STATES[state] : "unspecified",
      version,
      leadsCatalog,
    })),
    shards: shards.map(({ id, leader, replicas, tables, bytes, settled }) => ({
      id,
      leader: leader?.address,
      replicas: replicas.map((replica) => replica.address),
      tables: Number(tables),
      bytes: Number(bytes),
      settled,
    })),
  };
}
