//! The payloads of `query.proto`, and its timing.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::ScalarValue;
use serde::{Deserialize, Serialize};
use tailwater_model::{Error, ErrorKind, KeyRange, RequestId, Result, ShardId, TableId, TableStatus};

use crate::error::from_datafusion;
use crate::scan::Reading;

/// How often each side of a call shows that it is alive.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(250);
/// How long a node may take to show the first sign of life. The query is then tried again, so this can be short.
pub(super) const FIRST_SILENCE: Duration = Duration::from_millis(1_250);
/// How long it may be silent later, when giving up may fail the query. A lease ends after as long without renewal.
pub(super) const SILENCE: Duration = Duration::from_secs(4);

#[derive(Serialize, Deserialize)]
pub(super) struct Forward {
    pub text: String,
    /// One row.
    pub parameters: Bytes,
    pub max_staleness: Option<Duration>,
    /// Of a statement that writes. Its answer is only a header, which says what was written.
    pub request: Option<RequestId>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Forwarded {
    pub notices: Vec<String>,
    /// A batch with no rows.
    pub schema: Bytes,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Pin {
    pub shard: ShardId,
    pub tables: Vec<TableId>,
    /// Into how many ranges to cut each table, at most.
    pub parts: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Granted {
    pub lease: RequestId,
    /// In the order of the request.
    pub tables: Vec<TableSummary>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct TableSummary {
    pub status: TableStatus,
    pub bytes: u64,
    pub ranges: Vec<KeyRange>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Scan {
    pub lease: RequestId,
    pub reading: Reading,
}

pub(super) fn encode_batch(batch: &RecordBatch) -> Result<Bytes> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref()).map_err(garbled)?;
    writer.write(batch).map_err(garbled)?;
    writer.into_inner().map(Bytes::from).map_err(garbled)
}

pub(super) fn decode_batch(bytes: &[u8]) -> Result<RecordBatch> {
    let batch = StreamReader::try_new(bytes, None).map_err(garbled)?.next();
    batch.unwrap_or_else(|| Err(ArrowError::IpcError("there is no batch".to_owned()))).map_err(garbled)
}

pub(super) fn encode_parameters(parameters: &[ScalarValue]) -> Result<Bytes> {
    let fields: Vec<_> = parameters.iter().map(|value| Field::new("", value.data_type(), true)).collect();
    let columns = parameters.iter().map(ScalarValue::to_array).collect::<Result<_, _>>().map_err(from_datafusion)?;
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    encode_batch(&RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &one_row).map_err(garbled)?)
}

pub(super) fn decode_parameters(bytes: &[u8]) -> Result<Vec<ScalarValue>> {
    let row = decode_batch(bytes)?;
    row.columns().iter().map(|column| ScalarValue::try_from_array(column, 0).map_err(from_datafusion)).collect()
}

fn garbled(cause: ArrowError) -> Error {
    Error::new(ErrorKind::Internal, format!("cannot pass rows between nodes: {cause}"))
}
