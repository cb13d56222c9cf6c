//! Memory in a statement over ten million rows.

use crate::Options;
use crate::report::Report;

pub async fn run(_options: &Options, _report: &mut Report) {}
