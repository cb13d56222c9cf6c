export { Client, type ClientOptions, type StatementOptions } from "./client.js";
export type { CallOptions } from "./call.js";
export type { ClusterStatus, NodeStatus, ShardStatus } from "./cluster.js";
export { type ErrorKind, TailwaterError } from "./errors.js";
export { json } from "./json.js";
export type { Parameter } from "./parameters.js";
export type { Result, Row, RowStream } from "./results.js";
export { Interval, Numeric, Timestamp } from "./values.js";
