//! Reads the fields of a replication message.

use tailwater_model::Result;

use super::errors::malformed;

/// A tuple's value. Text is given by its start and end in the message.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Null,
    Unchanged,
    Text(u32, u32),
}

pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.at == self.bytes.len()
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        let taken = self.bytes[self.at..].get(..length).ok_or_else(|| malformed("replication message"))?;
        self.at += length;
        Ok(taken)
    }

    #[inline]
    fn number(&mut self, length: usize) -> Result<u64> {
        Ok(self.take(length)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    pub fn u16(&mut self) -> Result<u16> {
        Ok(self.number(2)? as u16)
    }

    pub fn u32(&mut self) -> Result<u32> {
        Ok(self.number(4)? as u32)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.number(8)
    }

    pub fn name(&mut self) -> Result<&'a [u8]> {
        let name = self.take(self.bytes[self.at..].iter().take_while(|byte| **byte != 0).count())?;
        self.byte().map(|_end| name)
    }

    #[inline]
    pub fn field(&mut self) -> Result<Field> {
        match self.byte()? {
            b'n' => Ok(Field::Null),
            b'u' => Ok(Field::Unchanged),
            b't' => {
                let (length, start) = (self.u32()?, self.at as u32);
                self.take(length as usize).map(|_| Field::Text(start, start + length))
            }
            _ => Err(malformed("tuple")),
        }
    }
}
