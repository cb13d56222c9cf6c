//! Named places where a debug build can be made to die, for crash tests. Release builds have none.
//!
//! `TAILWATER_FAILPOINTS=name=3,other=1` aborts the process the third time that it passes `name`, or the
//! first time that it passes `other`.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};

static PASSES_LEFT: LazyLock<HashMap<String, AtomicI64>> = LazyLock::new(|| {
    let setting = std::env::var("TAILWATER_FAILPOINTS").unwrap_or_default();
    let armed = setting.split(',').filter_map(|point| point.split_once('='));
    armed.filter_map(|(name, passes)| Some((name.to_owned(), AtomicI64::new(passes.parse().ok()?)))).collect()
});

#[inline]
pub fn pass(name: &str) {
    if cfg!(debug_assertions) && PASSES_LEFT.get(name).is_some_and(|left| left.fetch_sub(1, Ordering::SeqCst) == 1) {
        eprintln!("failpoint {name} reached");
        std::process::abort();
    }
}
