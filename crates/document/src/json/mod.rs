//! Relaxed Extended JSON, written and read.

mod parse;
mod scalar;
mod string;
mod wrapper;
mod write;

pub(crate) use parse::parse_plain_json;
pub use parse::{InvalidJson, parse_exact_json, parse_json};
pub use scalar::write_scalar_text;
pub(crate) use scalar::{hex_digits, uuid_digits};
pub use write::write_json;
pub(crate) use write::write_lossless_json;
