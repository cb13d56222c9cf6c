//! Plain tables, and the positions of streams that statements consume.

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tailwater_model::Result;
use tailwater_model::events::Exception;
use tailwater_sql::plain::PlainBackend;

use super::member::Member;

#[derive(Default)]
pub struct State {}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Call {}

impl Call {
    /// Whether it or its answer is too large for the lane of control messages.
    pub fn is_bulky(&self) -> bool {
        true
    }
}

pub struct Backend(pub Arc<Member>);

#[async_trait]
impl PlainBackend for Backend {
    async fn exceptions(&self) -> Result<Vec<Exception>> {
        Ok(Vec::new())
    }
}

impl Member {
    pub async fn answer_plain(&self, call: Call) -> Result<Vec<u8>> {
        match call {}
    }

    pub async fn tidy_plain_tables(self: &Arc<Self>, _catalog: &tailwater_consensus::Group) -> Infallible {
        std::future::pending().await
    }

    /// Ends consuming reads of a stream that a table is taking. Returns where they had got to in this epoch, if any
    /// did. A repeat gives the same answer.
    pub async fn take_stream(
        &self,
        _stream: &tailwater_model::Stream,
    ) -> Result<Option<tailwater_model::SourcePosition>> {
        Ok(None)
    }
}
