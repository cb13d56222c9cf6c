//! Kafka JSON into a table, beside a bare consumer.

use crate::Options;
use crate::report::Report;

pub async fn run(_options: &Options, _report: &mut Report) {}
