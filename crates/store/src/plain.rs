//! What statements write: the rows of plain tables, and the positions of streams that they consume.

use serde::{Deserialize, Serialize};
use tailwater_model::{Result, UnixMillis};

use crate::transition::Transition;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operation {}

impl Operation {
    pub fn size_bytes(&self) -> usize {
        0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {}

impl Transition {
    pub(crate) fn plain(&mut self, operation: Operation, _at: UnixMillis) -> Result<()> {
        match operation {}
    }
}
