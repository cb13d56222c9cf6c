//! Writes BSON around values that stay as the source sent them, valid UTF-8 or not.

use std::io::Write;

use bson::RawDocumentBuf;
use tailwater_document::{Value, tag};
use tailwater_model::Result;

use crate::mongo::errors::malformed;

pub(crate) struct Builder {
    bytes: Vec<u8>,
    /// Where each open document or array begins.
    open: Vec<usize>,
}

impl Default for Builder {
    fn default() -> Self {
        RawDocumentBuf::new().into()
    }
}

/// Goes on after the document's last field.
impl From<RawDocumentBuf> for Builder {
    fn from(head: RawDocumentBuf) -> Self {
        let mut bytes = head.into_bytes();
        bytes.pop();
        Self { bytes, open: vec![0] }
    }
}

impl Builder {
    pub fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve(bytes);
    }

    /// Begins another document in the same buffer.
    pub fn restart(&mut self) -> &mut Self {
        self.bytes.splice(.., [0; 4]);
        self.open.splice(.., [0]);
        self
    }

    /// A whole document, once all that was opened has been closed.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// An array's elements are named by their index.
    pub fn value(&mut self, name: impl std::fmt::Display, value: Value<'_>) -> &mut Self {
        self.bytes.push(value.tag);
        let _ = write!(self.bytes, "{name}\0");
        self.bytes.extend_from_slice(value.bytes);
        self
    }

    pub fn flag(&mut self, name: &str, truth: bool) -> &mut Self {
        self.value(name, Value { tag: tag::BOOLEAN, bytes: &[truth.into()] })
    }

    pub fn list<'a>(&mut self, name: &str, values: impl Iterator<Item = Value<'a>>) -> &mut Self {
        self.open(tag::ARRAY, name);
        for (index, value) in values.enumerate() {
            self.value(index, value);
        }
        self.close()
    }

    pub fn open(&mut self, tag: u8, name: impl std::fmt::Display) -> &mut Self {
        self.value(name, Value { tag, bytes: &[0; 4] });
        self.open.push(self.bytes.len() - 4);
        self
    }

    pub fn close(&mut self) -> &mut Self {
        if let Some(start) = self.open.pop() {
            self.bytes.push(0);
            let length = (self.bytes.len() - start) as u32;
            self.bytes[start..start + 4].copy_from_slice(&length.to_le_bytes());
        }
        self
    }

    pub fn finish(mut self) -> Result<RawDocumentBuf> {
        self.close();
        RawDocumentBuf::from_bytes(self.bytes).map_err(|_| malformed("document"))
    }
}
