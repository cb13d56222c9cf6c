//! A mirror of 1,000 collections and one of 10,000: load, backlog and rest.

use crate::Options;
use crate::report::Report;

pub async fn run(_options: &Options, _report: &mut Report) {}
