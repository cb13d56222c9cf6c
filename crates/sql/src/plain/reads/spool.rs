//! A read's pages in a file that has no name, for a plan that goes through them more than once.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tailwater_model::{Result, RowBatch, StageId, codec};

pub(super) struct Spool {
    file: File,
    /// Where each page begins, and where the last one ends.
    offsets: Vec<u64>,
}

impl Spool {
    pub async fn fill(directory: PathBuf, mut pages: BoxStream<'static, Result<RowBatch>>) -> Result<Arc<Self>> {
        let path = directory.join(format!("read-{}", StageId::random()));
        let mut file = File::create_new(&path)?;
        std::fs::remove_file(path)?;
        let (mut offsets, mut length, mut bytes) = (vec![0], 0, Vec::new());
        while let Some(page) = pages.try_next().await? {
            bytes.clear();
            codec::encode_into(&page, &mut bytes);
            file.write_all(&bytes)?;
            length += bytes.len() as u64;
            offsets.push(length);
        }
        Ok(Arc::new(Self { file, offsets }))
    }

    pub fn pages(self: Arc<Self>) -> impl Stream<Item = Result<RowBatch>> {
        stream::iter(1..self.offsets.len()).map(move |page| {
            let (start, end) = (self.offsets[page - 1], self.offsets[page]);
            let mut bytes = vec![0; (end - start) as usize];
            self.file.read_exact_at(&mut bytes, start)?;
            codec::decode(&bytes)
        })
    }
}
