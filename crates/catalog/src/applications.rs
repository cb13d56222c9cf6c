//! Applications.

use serde::{Deserialize, Serialize};
use tailwater_model::Result;

use crate::{Catalog, Reply};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ApplicationCommand {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Applications {}

impl Catalog {
    pub(crate) fn run_application_command(&mut self, command: ApplicationCommand) -> Result<Reply> {
        match command {}
    }
}
