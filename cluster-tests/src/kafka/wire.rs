//! The Kafka protocol's primitives that `bytes` lacks.

use bytes::{Buf, BufMut};

pub trait Put: BufMut {
    fn put_varint(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.put_u8(number as u8 | 0x80);
            number >>= 7;
        }
        self.put_u8(number as u8);
    }

    fn put_zigzag(&mut self, number: i64) {
        self.put_varint(((number << 1) ^ (number >> 63)) as u64);
    }

    fn put_string(&mut self, text: &str) {
        self.put_i16(text.len() as i16);
        self.put_slice(text.as_bytes());
    }

    /// A length in one of the protocol's flexible versions.
    fn put_compact_len(&mut self, len: usize) {
        self.put_varint(len as u64 + 1);
    }

    fn put_compact_string(&mut self, text: &str) {
        self.put_compact_len(text.len());
        self.put_slice(text.as_bytes());
    }

    fn put_no_tags(&mut self) {
        self.put_u8(0);
    }
}

impl Put for Vec<u8> {}

pub trait Get: Buf {
    fn get_text(&mut self, len: usize) -> String {
        String::from_utf8(self.copy_to_bytes(len).to_vec()).expect("UTF-8")
    }

    fn get_string(&mut self) -> String {
        let len = self.get_i16().max(0);
        self.get_text(len as usize)
    }

    fn get_compact_len(&mut self) -> usize {
        let (mut number, mut shift) = (0, 0);
        loop {
            let byte = self.get_u8();
            number |= usize::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return number.saturating_sub(1);
            }
            shift += 7;
        }
    }
}

impl Get for &[u8] {}

pub fn crc32c(bytes: &[u8]) -> u32 {
    let step = |crc: u32, _| (crc >> 1) ^ (0x82F6_3B78 * (crc & 1));
    !bytes.iter().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(*byte), step))
}
