//! A borrowed BSON value, and the walk over a document's fields.

use crate::{MAX_DEPTH, Number, decimal, tag};

/// The binary subtype whose payload repeats its length.
pub(crate) const OLD_BINARY: u8 = 2;
pub(crate) const UUID: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the bytes are not valid BSON, or are nested more than {MAX_DEPTH} levels deep")]
pub struct Malformed;

/// One BSON element's type byte and payload. `==` compares the bytes; [`Value::compare`] compares by value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value<'a> {
    pub tag: u8,
    pub bytes: &'a [u8],
}

/// A value taken apart one level. Text stays bytes, since a server stores invalid UTF-8 too.
pub(crate) enum Parts<'a> {
    Number(Number),
    String(&'a [u8]),
    Symbol(&'a [u8]),
    Document,
    Array,
    Binary { subtype: u8, payload: &'a [u8] },
    ObjectId(&'a [u8; 12]),
    Boolean(bool),
    Date(i64),
    Timestamp(u64),
    Regex { pattern: &'a [u8], flags: &'a [u8] },
    DbPointer { namespace: &'a [u8], id: &'a [u8; 12] },
    Code(&'a [u8]),
    CodeWithScope { code: &'a [u8], scope: Value<'a> },
    Null,
    Undefined,
    MinKey,
    MaxKey,
}

impl<'a> Value<'a> {
    pub const NULL: Value<'static> = Value { tag: tag::NULL, bytes: &[] };

    /// A whole document, from its length to its final zero.
    #[inline]
    pub fn document(bytes: &'a [u8]) -> Self {
        Self { tag: tag::DOCUMENT, bytes }
    }

    /// The names and values in a document or array, in stored order. Any other value has none.
    #[inline]
    pub fn fields(self) -> Fields<'a> {
        match (self.tag, self.bytes) {
            (tag::DOCUMENT | tag::ARRAY, [_, _, _, _, rest @ .., 0])
                if length(self.bytes) == Some(self.bytes.len()) =>
            {
                Fields { rest }
            }
            // A lone zero is no element, so the walk reports it.
            (tag::DOCUMENT | tag::ARRAY, _) => Fields { rest: &[0] },
            _ => Fields { rest: &[] },
        }
    }

    /// A document's first field of this name.
    #[inline]
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        if self.tag != tag::DOCUMENT {
            return None;
        }
        let mut rest = self.fields().rest;
        loop {
            let (found, value, tail) = split_element(rest)?;
            if found.first() == name.as_bytes().first() && found == name.as_bytes() {
                return Some(value);
            }
            rest = tail;
        }
    }

    /// An array's element, counted from 0.
    pub fn index(self, index: usize) -> Option<Value<'a>> {
        if self.tag != tag::ARRAY {
            return None;
        }
        Some(self.fields().nth(index)?.ok()?.1)
    }

    /// A string or symbol, if it is valid UTF-8.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(self.as_str_bytes()?).ok()
    }

    /// A string or symbol as it is stored, without its length and final zero.
    #[inline]
    pub fn as_str_bytes(self) -> Option<&'a [u8]> {
        matches!(self.tag, tag::STRING | tag::SYMBOL).then(|| string(self.bytes))?
    }

    /// An int32 or int64.
    #[inline]
    pub fn as_i64(self) -> Option<i64> {
        match self.tag {
            tag::INT32 => Some(i32::from_le_bytes(self.bytes.try_into().ok()?).into()),
            _ => self.fixed(tag::INT64).map(i64::from_le_bytes),
        }
    }

    /// Any of the four kinds of number, exactly.
    #[inline]
    pub fn as_number(self) -> Option<Number> {
        match self.tag {
            tag::DOUBLE => self.fixed(tag::DOUBLE).map(f64::from_le_bytes).map(Number::Double),
            tag::DECIMAL => self.fixed(tag::DECIMAL).map(u128::from_le_bytes).map(decimal::from_bits),
            _ => self.as_i64().map(Number::Int),
        }
    }

    /// The double nearest to any kind of number.
    #[inline]
    pub fn as_f64(self) -> Option<f64> {
        self.as_number().map(Number::to_f64)
    }

    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        self.fixed(tag::BOOLEAN).map(|[byte]| byte != 0)
    }

    /// Seconds in the upper 32 bits, the increment in the lower.
    #[inline]
    pub fn as_timestamp(self) -> Option<u64> {
        self.fixed(tag::TIMESTAMP).map(u64::from_le_bytes)
    }

    #[inline]
    pub fn as_date_millis(self) -> Option<i64> {
        self.fixed(tag::DATE).map(i64::from_le_bytes)
    }

    /// The subtype and the data.
    pub fn as_binary(self) -> Option<(u8, &'a [u8])> {
        match self.parts().ok()? {
            Parts::Binary { subtype, payload } => Some((subtype, binary_data(subtype, payload).unwrap_or(payload))),
            _ => None,
        }
    }

    #[inline]
    fn fixed<const N: usize>(self, tag: u8) -> Option<[u8; N]> {
        self.bytes.try_into().ok().filter(|_| self.tag == tag)
    }

    #[inline]
    pub(crate) fn parts(self) -> Result<Parts<'a>, Malformed> {
        self.checked_parts().ok_or(Malformed)
    }

    #[inline]
    fn checked_parts(self) -> Option<Parts<'a>> {
        let bytes = self.bytes;
        Some(match self.tag {
            tag::DOUBLE | tag::INT32 | tag::INT64 | tag::DECIMAL => Parts::Number(self.as_number()?),
            tag::STRING => Parts::String(string(bytes)?),
            tag::SYMBOL => Parts::Symbol(string(bytes)?),
            tag::CODE => Parts::Code(string(bytes)?),
            tag::DOCUMENT => Parts::Document,
            tag::ARRAY => Parts::Array,
            tag::BINARY => {
                let (&subtype, payload) = bytes.get(4..)?.split_first()?;
                (length(bytes)? == payload.len()).then_some(Parts::Binary { subtype, payload })?
            }
            tag::OBJECT_ID => Parts::ObjectId(bytes.try_into().ok()?),
            tag::BOOLEAN => Parts::Boolean(self.as_bool()?),
            tag::DATE => Parts::Date(self.as_date_millis()?),
            tag::TIMESTAMP => Parts::Timestamp(self.as_timestamp()?),
            tag::REGEX => {
                let (pattern, rest) = split_c_string(bytes)?;
                Parts::Regex { pattern, flags: split_c_string(rest)?.0 }
            }
            tag::DB_POINTER => {
                let (namespace, id) = bytes.split_last_chunk()?;
                Parts::DbPointer { namespace: string(namespace)?, id }
            }
            tag::CODE_WITH_SCOPE => {
                let rest = bytes.get(4..)?;
                let (code, scope) = rest.split_at_checked(length(rest)? + 4)?;
                Parts::CodeWithScope { code: string(code)?, scope: Value::document(scope) }
            }
            tag::NULL => Parts::Null,
            tag::UNDEFINED => Parts::Undefined,
            tag::MIN_KEY => Parts::MinKey,
            tag::MAX_KEY => Parts::MaxKey,
            _ => return None,
        })
    }
}

/// The fields of a document or array. It ends after the first error.
#[derive(Clone, Debug)]
pub struct Fields<'a> {
    rest: &'a [u8],
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(&'a [u8], Value<'a>), Malformed>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        let element = split_element(std::mem::take(&mut self.rest));
        Some(element.ok_or(Malformed).map(|(name, value, rest)| {
            self.rest = rest;
            (name, value)
        }))
    }
}

/// The depth inside one more document or array.
pub(crate) fn deeper(depth: usize) -> Result<usize, Malformed> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(Malformed) }
}

/// The data in a binary payload. `None` for the old subtype with a wrong inner length, which old servers let in.
pub(crate) fn binary_data(subtype: u8, payload: &[u8]) -> Option<&[u8]> {
    match subtype {
        OLD_BINARY => payload.get(4..).filter(|data| length(payload) == Some(data.len())),
        _ => Some(payload),
    }
}

/// The first element's name and value, and what follows it.
#[inline(always)]
fn split_element(bytes: &[u8]) -> Option<(&[u8], Value<'_>, &[u8])> {
    let (&tag, rest) = bytes.split_first()?;
    let (name, rest) = split_c_string(rest)?;
    let size = match tag {
        tag::DOUBLE | tag::DATE | tag::TIMESTAMP | tag::INT64 => 8,
        tag::STRING | tag::SYMBOL | tag::CODE => length(rest)? + 4,
        tag::DOCUMENT | tag::ARRAY | tag::CODE_WITH_SCOPE => length(rest)?,
        tag::INT32 => 4,
        tag::OBJECT_ID => 12,
        tag::BOOLEAN => 1,
        tag::DECIMAL => 16,
        tag::BINARY => length(rest)? + 5,
        tag::NULL | tag::UNDEFINED | tag::MIN_KEY | tag::MAX_KEY => 0,
        tag::DB_POINTER => length(rest)? + 16,
        tag::REGEX => rest.len() - split_c_string(split_c_string(rest)?.1)?.1.len(),
        _ => return None,
    };
    let (bytes, rest) = rest.split_at_checked(size)?;
    Some((name, Value { tag, bytes }, rest))
}

/// What comes before the first zero byte, and what comes after it.
#[inline(always)]
pub(crate) fn split_c_string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    // Names are short, so eight bytes at a time with no set-up beats a vectorised search.
    let mut end = 0;
    loop {
        let Some(word) = bytes[end..].first_chunk().copied().map(u64::from_le_bytes) else {
            end += bytes[end..].iter().position(|&byte| byte == 0)?;
            break;
        };
        let zeros = word.wrapping_sub(0x0101_0101_0101_0101) & !word & 0x8080_8080_8080_8080;
        if zeros != 0 {
            end += zeros.trailing_zeros() as usize / 8;
            break;
        }
        end += 8;
    }
    Some((&bytes[..end], &bytes[end + 1..]))
}

#[inline(always)]
fn length(bytes: &[u8]) -> Option<usize> {
    i32::from_le_bytes(*bytes.first_chunk()?).try_into().ok()
}

#[inline]
fn string(bytes: &[u8]) -> Option<&[u8]> {
    match bytes {
        [_, _, _, _, text @ .., 0] if length(bytes)? == text.len() + 1 => Some(text),
        _ => None,
    }
}
