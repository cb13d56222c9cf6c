//! BSON bytes: canonical keys, path lookup and Extended JSON.
//!
//! Everything here reads the bytes where they lie and appends to a buffer of the caller's. No input makes it panic,
//! and what a server can store is never an error: invalid UTF-8, repeated field names, deprecated types.
//! After an error, a buffer that was being appended to is as it was before the call.

mod build;
mod compare;
mod date;
mod decimal;
mod json;
mod key;
mod number;
mod path;
pub mod tag;
mod value;

pub use date::{calendar_date, epoch_days, parse_timestamp_nanos};
pub use decimal::Decimal;
pub use json::{InvalidJson, parse_exact_json, parse_json, write_json, write_scalar_text};
pub use key::{canonical_id_text, key_from_text, read_key, write_id_text, write_key, write_key_text};
pub use number::Number;
pub use path::{Scratch, Step};
pub use value::{Fields, Malformed, Value};

/// How many documents and arrays may lie inside one another. MongoDB stops at 200.
pub const MAX_DEPTH: usize = 256;
