//! Applications.

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tailwater_model::Result;
use tailwater_model::events::Exception;
use tailwater_sql::application::ApplicationBackend;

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
impl ApplicationBackend for Backend {
    async fn exceptions(&self) -> Result<Vec<Exception>> {
        Ok(Vec::new())
    }
}

impl Member {
    pub async fn answer_application(&self, call: Call) -> Result<Vec<u8>> {
        match call {}
    }

    pub async fn run_applications(self: &Arc<Self>) -> Infallible {
        std::future::pending().await
    }
}
