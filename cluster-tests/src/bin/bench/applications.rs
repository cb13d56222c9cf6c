//! MongoDB to MongoDB beside mongodump, and a backlog into files beside Debezium.

use crate::Options;
use crate::report::Report;

pub async fn run(_options: &Options, _report: &mut Report) {}
