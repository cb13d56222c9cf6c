//! Plain tables and views.

use serde::{Deserialize, Serialize};
use tailwater_model::{Result, Stream, Table, TableName};

use crate::{Catalog, Reply};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PlainCommand {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plain {}

impl Plain {
    pub fn takes_name(&self, _name: &TableName) -> bool {
        false
    }

    pub fn uses_schema(&self, _schema: &str) -> bool {
        false
    }
}

impl Catalog {
    pub(crate) fn run_plain_command(&mut self, command: PlainCommand) -> Result<Reply> {
        match command {}
    }

    pub(crate) fn refuse_if_table_is_used(&self, _table: &Table) -> Result<()> {
        Ok(())
    }

    pub(crate) fn refuse_if_stream_is_used(&self, _stream: &Stream) -> Result<()> {
        Ok(())
    }
}
