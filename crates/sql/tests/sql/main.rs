//! The SQL engine over shards in memory, on one node and on several.

mod cluster;
mod columns;
mod comparisons;
mod damaged;
mod fixture;
mod json;
mod limits;
mod memory;
mod numbers;
mod scans;
mod sessions;
mod statements;
mod typed;
mod views;
