//! Canonical keys. **This is a stored format: a code never changes its meaning.**
//!
//! Two values have the same key exactly when MongoDB holds them equal, and keys sort as MongoDB sorts the values
//! under the simple collation. A key is a code and then:
//!
//! | Value | Bytes |
//! |---|---|
//! | Number | See [`number`] |
//! | String, symbol, code | Its bytes with `00` as `00 FF`, then `00` |
//! | Document | For each field the code of its family, its name, `00` and its key; then `00` |
//! | Array | Each element's key, then `00` |
//! | Binary | The length (one byte, or `FF` and four), the subtype, the payload |
//! | ObjectId | Its 12 bytes |
//! | Date, timestamp | Eight bytes, big-endian; a date with its sign bit flipped |
//! | Regular expression | The pattern, `00`, the flags, `00` |
//! | DBPointer | The namespace's length in four bytes, the namespace, the ObjectId |
//! | Code with scope | As code, then as a document |
//!
//! One key can be the start of a longer one, as 7's is of 7.5's. The longer then goes on with `FF`, which no code
//! is, so keys that follow one another still read and sort rightly.

mod number;
mod read;
mod text;
mod write;

pub use read::read_key;
pub use text::{canonical_id_text, key_from_text, write_id_text, write_key_text};
pub use write::write_key;

use std::cell::RefCell;
use std::cmp::Ordering;

use crate::{Malformed, Value};

mod code {
    pub const END: u8 = 0x00;
    pub const MIN_KEY: u8 = 0x08;
    pub const UNDEFINED: u8 = 0x10;
    pub const NULL: u8 = 0x18;
    pub const NAN: u8 = 0x20;
    pub const BELOW_INTS: u8 = 0x21;
    /// An integer of n bytes has the code `ZERO + n`, or `ZERO - 1 - n` if it is negative.
    pub const ZERO: u8 = 0x30;
    pub const ABOVE_INTS: u8 = 0x3F;
    pub const STRING: u8 = 0x40;
    pub const DOCUMENT: u8 = 0x48;
    pub const ARRAY: u8 = 0x50;
    pub const BINARY: u8 = 0x58;
    pub const OBJECT_ID: u8 = 0x60;
    pub const FALSE: u8 = 0x68;
    pub const TRUE: u8 = 0x69;
    pub const DATE: u8 = 0x70;
    pub const TIMESTAMP: u8 = 0x78;
    pub const REGEX: u8 = 0x80;
    pub const DB_POINTER: u8 = 0x88;
    pub const CODE: u8 = 0x90;
    pub const CODE_WITH_SCOPE: u8 = 0x98;
    pub const MAX_KEY: u8 = 0xF0;
    pub const MORE: u8 = 0xFF;
}

const SIGN_BIT: u64 = 1 << 63;

pub(crate) fn compare(left: Value<'_>, right: Value<'_>) -> Result<Ordering, Malformed> {
    with_buffer(|keys| {
        write_key(left, keys)?;
        let middle = keys.len();
        write_key(right, keys)?;
        Ok(keys[..middle].cmp(&keys[middle..]))
    })
}

/// Lends an empty buffer that the thread keeps, so that a scan does not allocate for each row.
fn with_buffer<T>(work: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    const KEPT_BYTES: usize = 4096;
    thread_local!(static BUFFERS: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) });
    let mut buffer = BUFFERS.with_borrow_mut(Vec::pop).unwrap_or_default();
    let result = work(&mut buffer);
    buffer.clear();
    buffer.shrink_to(KEPT_BYTES);
    BUFFERS.with_borrow_mut(|buffers| buffers.push(buffer));
    result
}

fn take<const N: usize>(key: &mut &[u8]) -> Result<[u8; N], Malformed> {
    let (head, rest) = key.split_first_chunk().ok_or(Malformed)?;
    *key = rest;
    Ok(*head)
}

/// Takes the next byte if it is this one.
fn take_if(key: &mut &[u8], byte: u8) -> bool {
    key.strip_prefix(&[byte]).map(|rest| *key = rest).is_some()
}
