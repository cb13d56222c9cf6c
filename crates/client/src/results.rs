use std::collections::VecDeque;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use tailwater_model::{Error, ErrorKind, Result};
use tailwater_proto::v1::{ExecuteResponse, execute_response};
use tonic::Streaming;

use crate::deadline::Deadline;
use crate::{Settings, wire};

/// Each statement gives its notices, then `Schema` and any batches if it has a result, then `Done`.
#[derive(Clone, Debug)]
pub enum Event {
    Notice(String),
    Schema(SchemaRef),
    Batch(RecordBatch),
    /// The statement succeeded. Rows with no `Done` after them are not the whole result.
    Done {
        tag: String,
        settings: Settings,
    },
}

/// The answers to one request, as they arrive. Dropping it cancels the statement.
pub struct Results {
    server: String,
    /// `None` once the call has ended.
    responses: Option<Streaming<ExecuteResponse>>,
    deadline: Deadline,
    decoder: StreamDecoder,
    ready: VecDeque<Event>,
}

impl Results {
    /// Reads up to the first rows or completion, since a failure until then can be retried unseen.
    pub(crate) async fn start(server: &str, responses: Streaming<ExecuteResponse>, deadline: Deadline) -> Result<Self> {
        let mut results = Self {
            server: server.to_owned(),
            responses: Some(responses),
            deadline,
            decoder: StreamDecoder::new(),
            ready: VecDeque::new(),
        };
        while !matches!(results.ready.back(), Some(Event::Batch(_) | Event::Done { .. })) && results.receive().await? {}
        Ok(results)
    }

    /// `None` once every statement is done.
    pub async fn next(&mut self) -> Result<Option<Event>> {
        while self.ready.is_empty() && self.receive().await? {}
        Ok(self.ready.pop_front())
    }

    async fn receive(&mut self) -> Result<bool> {
        let Some(responses) = &mut self.responses else { return Ok(false) };
        let message = async { responses.message().await.map_err(|status| wire::from_status(&self.server, &status)) };
        let response = match self.deadline.bound(message).await {
            Ok(Some(response)) => response,
            end => {
                // After a timeout, this is what stops the statement.
                self.responses = None;
                return end.map(|_| false);
            }
        };
        match response.event {
            Some(execute_response::Event::Notice(notice)) => self.ready.push_back(Event::Notice(notice.message)),
            Some(execute_response::Event::ArrowIpc(piece)) => self.decode(piece.into()).map_err(undecodable)?,
            Some(execute_response::Event::Completion(done)) => {
                std::mem::take(&mut self.decoder).finish().map_err(undecodable)?;
                self.ready.push_back(Event::Done { tag: done.tag, settings: done.settings });
            }
            // An event that a later version added.
            None => {}
        }
        Ok(true)
    }

    fn decode(&mut self, mut piece: Buffer) -> Result<(), ArrowError> {
        while !piece.is_empty() {
            let had_schema = self.decoder.schema().is_some();
            let batch = self.decoder.decode(&mut piece)?;
            self.ready.extend(self.decoder.schema().filter(|_| !had_schema).map(Event::Schema));
            self.ready.extend(batch.map(Event::Batch));
        }
        Ok(())
    }
}

fn undecodable(cause: ArrowError) -> Error {
    Error::new(ErrorKind::Internal, format!("cannot decode the server's rows: {cause}"))
}
