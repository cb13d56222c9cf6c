use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use serde::de::DeserializeOwned;
use tailwater_model::{Error, ErrorKind, Result};

use crate::{Event, Results, Settings, Value, values, write_json_lines};

/// The whole result of a request's last statement, and the notices of all of them.
#[derive(Clone, Debug, Default)]
pub struct Output {
    pub notices: Vec<String>,
    /// `None` for a statement with no result, such as `CREATE`.
    pub schema: Option<SchemaRef>,
    pub batches: Vec<RecordBatch>,
    /// What was done, as Postgres puts it: `SELECT 3`, `CREATE STREAM`.
    pub tag: String,
    /// The settings in effect at the end.
    pub settings: Settings,
}

impl Output {
    pub(crate) async fn collect(mut results: Results) -> Result<Self> {
        let mut output = Self::default();
        let (mut schema, mut batches) = (None, Vec::new());
        while let Some(event) = results.next().await? {
            match event {
                Event::Notice(notice) => output.notices.push(notice),
                Event::Schema(received) => schema = Some(received),
                Event::Batch(batch) => batches.push(batch),
                Event::Done { tag, settings } => {
                    let batches = std::mem::take(&mut batches);
                    output = Self { notices: output.notices, schema: schema.take(), batches, tag, settings };
                }
            }
        }
        Ok(output)
    }

    /// One JSON object a line, with JSON columns nested exactly as the server wrote them.
    pub fn json_lines(&self) -> Result<String> {
        let mut lines = String::new();
        self.batches.iter().try_for_each(|batch| write_json_lines(batch, &mut lines))?;
        Ok(lines)
    }

    /// Each row as exact, typed values, in the order of the columns.
    pub fn values(&self) -> Result<Vec<Vec<Value>>> {
        let mut rows = Vec::with_capacity(self.batches.iter().map(RecordBatch::num_rows).sum());
        for batch in &self.batches {
            rows.extend(values(batch)?);
        }
        Ok(rows)
    }

    /// How many rows the statement returned or wrote, if its tag says.
    pub fn row_count(&self) -> Option<u64> {
        self.tag.rsplit_once(' ')?.1.parse().ok()
    }

    /// Each row read from its JSON object: into a struct of yours, or a `serde_json::Value`.
    pub fn rows<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let rows: Result<_, _> = self.json_lines()?.lines().map(serde_json::from_str).collect();
        rows.map_err(|cause| Error::new(ErrorKind::BadValue, format!("cannot convert a row: {cause}")))
    }
}
