use std::time::{Duration, Instant};

/// How long a wait lasts before it fails. It bounds a hang on a busy machine, and says nothing about speed.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Asks until `probe` succeeds. After [`PATIENCE`] it panics with the last error.
pub async fn eventually<T>(what: &str, probe: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
    eventually_within(PATIENCE, what, probe).await
}

pub async fn eventually_within<T>(limit: Duration, what: &str, mut probe: impl AsyncFnMut() -> anyhow::Result<T>) -> T {
    let started = Instant::now();
    let mut last_error = anyhow::anyhow!("no answer");
    while let Some(left) = limit.checked_sub(started.elapsed()) {
        match tokio::time::timeout(left, probe()).await {
            Ok(Ok(value)) => return value,
            Ok(Err(error)) => last_error = error,
            Err(_) => break,
        }
        tokio::time::sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200))).await;
    }
    panic!("waited {limit:?} for {what}: {last_error:#}");
}
