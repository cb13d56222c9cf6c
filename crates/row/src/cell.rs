//! The walk over a row's cells, which needs no schema.

const NULL: u8 = 0;
const UNCHANGED: u8 = 1;
const LENGTH_OFFSET: usize = 2;
const MORE: u8 = 0x80;
/// Starts the payload of a JSON value or an array that is kept as its text.
pub(crate) const VERBATIM: u8 = 0;
/// Starts the payload of any other array.
pub(crate) const ELEMENTS: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell<'a> {
    Null,
    /// The source left the value out because it is as it was. See [`fill_unchanged`].
    Unchanged,
    Value(&'a [u8]),
}

impl Cell<'_> {
    #[inline]
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.push(NULL),
            Self::Unchanged => out.push(UNCHANGED),
            Self::Value(payload) => {
                write_length(payload.len(), out);
                out.extend_from_slice(payload);
            }
        }
    }
}

#[inline]
pub(crate) fn write_length(payload_bytes: usize, out: &mut Vec<u8>) {
    let mut header = payload_bytes + LENGTH_OFFSET;
    while header >= usize::from(MORE) {
        out.push(header as u8 | MORE);
        header >>= 7;
    }
    out.push(header as u8);
}

/// Makes a cell of the spare byte at `start` and the payload that follows it.
#[inline]
pub(crate) fn close(start: usize, out: &mut Vec<u8>) {
    let end = out.len();
    write_length(end - start - 1, out);
    let mut header = [0; 10];
    let header = &mut header[..out.len() - end];
    header.copy_from_slice(&out[end..]);
    out.pop();
    if header.len() > 1 {
        out.copy_within(start + 1..end, start + header.len());
    }
    out[start..][..header.len()].copy_from_slice(header);
}

#[inline]
pub fn cells(row: &[u8]) -> Cells<'_> {
    Cells { rest: row }
}

/// It ends early if the row is cut short.
#[derive(Clone, Debug)]
pub struct Cells<'a> {
    rest: &'a [u8],
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cell<'a>;

    #[inline]
    fn next(&mut self) -> Option<Cell<'a>> {
        let mut byte = *self.rest.split_off_first()?;
        let (mut header, mut shift) = (usize::from(byte & !MORE), 7);
        while byte & MORE != 0 {
            byte = *self.rest.split_off_first()?;
            header |= usize::from(byte & !MORE).checked_shl(shift)?;
            shift += 7;
        }
        match header.checked_sub(LENGTH_OFFSET) {
            Some(length) => self.rest.split_off(..length).map(Cell::Value),
            None if header == usize::from(NULL) => Some(Cell::Null),
            None => Some(Cell::Unchanged),
        }
    }
}

pub fn has_unchanged(row: &[u8]) -> bool {
    cells(row).any(|cell| cell == Cell::Unchanged)
}

/// Appends `row` with each unchanged cell taken from `older`. One that `older` lacks too stays unchanged.
pub fn fill_unchanged(row: &[u8], older: &[u8], out: &mut Vec<u8>) {
    let mut older = cells(older);
    for cell in cells(row) {
        older.next().filter(|_| cell == Cell::Unchanged).unwrap_or(cell).write(out);
    }
}

/// How many bytes of two's complement hold the integer.
#[inline]
pub(crate) fn integer_bytes(integer: i128) -> usize {
    let magnitude = if integer < 0 { !integer } else { integer };
    if integer == 0 { 0 } else { (i128::BITS - magnitude.leading_zeros()) as usize / 8 + 1 }
}

#[inline]
pub(crate) fn read_integer(payload: &[u8]) -> i128 {
    let Some((&top, rest)) = payload.split_last() else { return 0 };
    rest.iter().rev().fold(i128::from(top as i8), |integer, &byte| integer << 8 | i128::from(byte))
}
