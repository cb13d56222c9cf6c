//! The table's rows, as of one moment.

use tailwater_model::Result;
use tailwater_model::events::{EventPage, ReadPosition, ReadRequest};

use super::page::PageWriter;
use crate::postgres::errors::malformed;
use crate::postgres::shape::Shape;
use crate::postgres::slot::Slot;
use crate::postgres::table::name_list;
use crate::postgres::values::{Datum, data_row};
use crate::postgres::wire::Wire;

pub(super) struct SnapshotReader {
    wire: Wire,
    page: PageWriter,
    shape: Shape,
    end: ReadPosition,
}

impl SnapshotReader {
    pub async fn open(slot: Slot, from: &ReadPosition, request: &ReadRequest, page: PageWriter) -> Result<Self> {
        let (mut table, mut shape, mut end) = (slot.table().await?, Shape::at(&from.source)?, from.clone());
        table.check_columns(&page.columns)?;
        shape.adopt_leaves(&table);
        let mut wire = if request.consume {
            table = slot.mend(table).await?;
            shape.start_afresh(&table);
            let (wire, time) = slot.snapshot().await?;
            end = ReadPosition { source: shape.position(time), ..ReadPosition::default() };
            wire
        } else {
            slot.connect().await?
        };
        let leaf = "tableoid".to_owned();
        let names = name_list([&leaf].into_iter().chain(page.columns.iter().map(|column| &column.name)));
        wire.start(&format!("SELECT {names} FROM {}", table.own_rows())).await?;
        Ok(Self { wire, page, shape, end })
    }

    pub async fn next_page(&mut self) -> Result<EventPage> {
        while let Some(body) = self.wire.inbox.next_row().await? {
            let mut values = data_row(&body);
            let Some(Datum::Text(leaf)) = values.next() else { return Err(malformed("row")) };
            let leaf = str::from_utf8(leaf).ok().and_then(|oid| oid.parse().ok()).ok_or_else(|| malformed("row"))?;
            self.page.write("R", None, self.shape.ordinal(leaf), &[], |_| values.next().unwrap_or(Datum::Null))?;
            if self.page.is_full() {
                return Ok(self.page.take(None));
            }
        }
        Ok(self.page.take(Some(self.end.clone())))
    }
}
