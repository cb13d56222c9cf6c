//! Streams of rows that end cleanly only when they are whole.

use datafusion::arrow::array::RecordBatch;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tailwater_model::{Error, Result};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::executor::lost_task;

pub(crate) type Rows = BoxStream<'static, Result<RecordBatch>>;

/// Makes the rows on `runtime`, one batch ahead of the reader. Dropping the result stops that.
pub(crate) fn pump<T: Send + 'static>(
    runtime: &Handle,
    mut rows: BoxStream<'static, Result<T>>,
) -> BoxStream<'static, Result<T>> {
    let (sender, receiver) = mpsc::channel(1);
    let task = AbortOnDropHandle::new(runtime.spawn(async move {
        while let Some(batch) = rows.try_next().await? {
            if sender.send(batch).await.is_err() {
                break;
            }
        }
        Ok(())
    }));
    let next = |(mut receiver, task): (mpsc::Receiver<_>, AbortOnDropHandle<Result<()>>)| async move {
        match receiver.recv().await {
            Some(batch) => Ok(Some((batch, (receiver, task)))),
            // The channel also closes when the task panics or its runtime ends.
            None => task.await.map_err(lost_task)?.map(|()| None),
        }
    };
    stream::try_unfold((receiver, task), next).fuse().boxed()
}

/// Ends the rows with an error if `failure` comes before their end.
pub(crate) fn fail_on(rows: Rows, failure: impl Future<Output = Error> + Send + 'static) -> Rows {
    stream::try_unfold((rows, failure.boxed()), |(mut rows, mut failure)| async move {
        tokio::select! {
            biased;
            error = &mut failure => Err(error),
            batch = rows.try_next() => Ok(batch?.map(|batch| (batch, (rows, failure)))),
        }
    })
    .fuse()
    .boxed()
}
