//! A Postgres load and backlog, beside Debezium and pg_recvlogical.

use crate::Options;
use crate::report::Report;

pub async fn run(_options: &Options, _report: &mut Report) {}
