mod parameters;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use arrow::ipc::writer::StreamWriter;
use bytes::Bytes;
use futures::channel::mpsc;
use futures::stream::BoxStream;
use futures::{FutureExt, SinkExt, Stream, StreamExt, future, stream};
use tailwater_client::wire::to_status;
use tailwater_model::{Error, ErrorKind, RequestId, Result};
use tailwater_proto::v1::execute_response::Event;
use tailwater_proto::v1::sql_service_server::SqlService;
use tailwater_proto::v1::{Completion, ExecuteRequest, ExecuteResponse, Notice};
use tailwater_sql::{Output, Session};
use tonic::{Request, Response, Status};

use super::grpc::access;
use crate::node::Node;

/// Well under the 4 MiB that gRPC libraries take by default, whatever the size of a row.
const PIECE_BYTES: usize = 1 << 20;

pub struct Sql(pub Arc<Node>);

#[tonic::async_trait]
impl SqlService for Sql {
    type ExecuteStream = BoxStream<'static, Result<ExecuteResponse, Status>>;

    async fn execute(&self, request: Request<ExecuteRequest>) -> Result<Response<Self::ExecuteStream>, Status> {
        let session = self.0.engine().session(access(&request));
        let (sender, responses) = mpsc::channel(1);
        let work = async move {
            let mut responder = Responder(sender);
            if let Err(error) = responder.run(session, request.into_inner()).await {
                let _ = responder.0.feed(Err(to_status(error))).await;
            }
        };
        // The response stream drives the work, so a client that goes away cancels it.
        let work = work.into_stream().filter_map(|()| future::ready(None));
        Ok(Response::new(stream::select(responses, work).boxed()))
    }
}

struct Responder(mpsc::Sender<Result<ExecuteResponse, Status>>);

impl Responder {
    async fn run(&mut self, session: Session, request: ExecuteRequest) -> Result<()> {
        let request_id = match request.request_id.as_str() {
            "" => RequestId::random(),
            id => RequestId(id.parse().map_err(|_| Error::new(ErrorKind::Invalid, "the request id is not a UUID"))?),
        };
        request.settings.iter().try_for_each(|(name, value)| session.set(name, value))?;
        let statements = super::parse(&request.sql)?;
        let mut parameters = parameters::decode_all(request.parameters)?;
        if statements.len() != 1 && !parameters.is_empty() {
            return Err(Error::new(ErrorKind::Invalid, "a request with parameters must hold exactly one statement"));
        }
        for (index, statement) in statements.iter().enumerate() {
            let parameters = std::mem::take(&mut parameters);
            let outcome = session.execute(statement, parameters, request_id.of_statement(index)).await?;
            for message in outcome.notices {
                self.send(Event::Notice(Notice { message })).await?;
            }
            let tag = match outcome.output {
                Output::Rows { schema, batches } => format!("SELECT {}", self.send_rows(&schema, batches).await?),
                Output::Done { tag } => tag,
            };
            let completion = Completion { tag, settings: session.settings().into_iter().collect() };
            self.send(Event::Completion(completion)).await?;
        }
        Ok(())
    }

    async fn send_rows(
        &mut self,
        schema: &Schema,
        mut batches: impl Stream<Item = Result<RecordBatch>> + Unpin,
    ) -> Result<usize> {
        let mut writer = StreamWriter::try_new(Vec::new(), schema).map_err(unencodable)?;
        let mut rows = 0;
        while let Some(batch) = batches.next().await.transpose()? {
            if batch.num_rows() > 0 {
                rows += batch.num_rows();
                writer.write(&batch).map_err(unencodable)?;
                self.send_pieces(std::mem::take(writer.get_mut()).into()).await?;
            }
        }
        self.send_pieces(writer.into_inner().map_err(unencodable)?.into()).await?;
        Ok(rows)
    }

    async fn send_pieces(&mut self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            self.send(Event::ArrowIpc(bytes.split_to(bytes.len().min(PIECE_BYTES)))).await?;
        }
        Ok(())
    }

    async fn send(&mut self, event: Event) -> Result<()> {
        let sent = self.0.feed(Ok(ExecuteResponse { event: Some(event) })).await;
        sent.map_err(|_| Error::new(ErrorKind::Cancelled, "the client went away"))
    }
}

fn unencodable(cause: ArrowError) -> Error {
    Error::new(ErrorKind::Internal, format!("cannot encode the result: {cause}"))
}
