//! A MongoDB backlog through INSERT … READ_STREAM, beside Debezium.

use crate::Options;
use crate::report::Report;

pub async fn run(_options: &Options, _report: &mut Report) {}
