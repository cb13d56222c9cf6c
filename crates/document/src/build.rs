//! Writing BSON whose lengths and types are known only after the contents.

/// The place of a length that is yet to be filled in.
pub(crate) struct Length(usize);

impl Length {
    pub(crate) fn reserve(out: &mut Vec<u8>) -> Self {
        out.extend_from_slice(&[0; 4]);
        Self(out.len() - 4)
    }

    pub(crate) fn end_string(self, out: &mut Vec<u8>) {
        out.push(0);
        self.fill(out, 4);
    }

    pub(crate) fn end_document(self, out: &mut Vec<u8>) {
        out.push(0);
        self.end_inclusive(out);
    }

    /// The length counts itself and everything since.
    pub(crate) fn end_inclusive(self, out: &mut [u8]) {
        self.fill(out, 0);
    }

    fn fill(self, out: &mut [u8], uncounted: usize) {
        let length = (out.len() - self.0 - uncounted) as u32;
        out[self.0..self.0 + 4].copy_from_slice(&length.to_le_bytes());
    }
}

/// Starts an element, and returns the position of its type byte for the caller to set.
pub(crate) fn begin_element(name: &[u8], out: &mut Vec<u8>) -> usize {
    let tag_at = out.len();
    out.push(0);
    push_c_string(name, out);
    tag_at
}

pub(crate) fn begin_array_element(index: usize, out: &mut Vec<u8>) -> usize {
    begin_element(itoa::Buffer::new().format(index).as_bytes(), out)
}

pub(crate) fn push_c_string(text: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(text);
    out.push(0);
}

pub(crate) fn push_binary(subtype: u8, payload: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(payload.len() as u32).to_le_bytes());
    out.push(subtype);
    out.extend_from_slice(payload);
}
