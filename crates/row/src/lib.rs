//! Typed rows and keys: their encoding, from and to text, and from and to Arrow.
//!
//! **This is a stored format.** A row is one cell for each column. A cell starts with a LEB128 number: 0 is NULL, 1 is
//! "unchanged", and anything else is two more than the length of the payload that follows. So a row can be walked
//! without its schema. The payloads are:
//!
//! | Type | Payload |
//! |---|---|
//! | boolean, integers | An integer: little-endian two's complement in as few bytes as hold it, and none for 0 |
//! | date, time, timestamps | An integer: days since 1970, or microseconds since midnight or since 1970 |
//! | real, double | IEEE 754, little-endian, with one NaN |
//! | numeric | Its text with no exponent, as Postgres prints it |
//! | text, bytea, uuid | The bytes |
//! | interval | Months and days in four bytes each, and microseconds in eight, little-endian |
//! | json | A BSON type byte and that value's payload; or 0 and the text, if BSON cannot hold it |
//! | array | 1 and a cell for each element; or 0 and the text, if it has other dimensions or bounds than its type |
//!
//! An infinite date or timestamp is the least or greatest integer of 16 bytes, and an infinite interval has the least
//! or greatest value in each part. A value has one encoding, so equal bytes mean equal rows. Storing loses nothing that
//! Postgres can hold. Arrow holds less, and there such a value is an error unless it is read as text.

mod arrow;
mod cell;
mod digits;
mod key;
mod parse;
mod temporal;
mod text;
mod writer;

use tailwater_model::{Error, ErrorKind};

pub use self::arrow::{
    DEFAULT_SCALE, Form, RowDecoder, RowEncoder, SORTABLE_JSON, TIME_ZONE, TYPE_KEY, column_type, data_type, field,
    fits_arrow, from_text, json_value, schema, to_text,
};
pub use self::cell::{Cell, Cells, cells, fill_unchanged, has_unchanged};
pub use self::key::KeyCodec;
pub use self::temporal::{Interval, write_date, write_time, write_timestamp};
pub use self::text::{Float, write_bytea, write_element, write_float, write_text};
pub use self::writer::RowWriter;

fn bad_value(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::BadValue, message)
}

fn damaged() -> Error {
    Error::new(ErrorKind::Storage, "a stored row does not match its columns")
}
