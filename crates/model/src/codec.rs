//! The encoding of stored records and node-to-node payloads.
//!
//! MessagePack with field names, so that a later version can add a field and still read what is on disk.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, ErrorKind, Result};

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    encode_into(value, &mut bytes);
    bytes
}

pub fn encode_into<T: Serialize + ?Sized>(value: &T, bytes: &mut Vec<u8>) {
    rmp_serde::encode::write_named(bytes, value).expect("derived encoders cannot fail on a Vec");
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|cause| {
        Error::new(ErrorKind::Internal, format!("cannot decode a {}: {cause}", std::any::type_name::<T>()))
    })
}
