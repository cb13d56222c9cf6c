//! A message's bytes as text.

use std::borrow::Cow;

use tailwater_model::Result;

use super::misfit;

/// UTF-8, or UTF-16 after its byte-order mark. The mark is no part of the text.
pub(super) fn of(payload: &[u8]) -> Result<Cow<'_, str>> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = bytes.as_chunks();
        let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
        text.ok().filter(|_| odd.is_empty()).map(Cow::Owned).ok_or_else(|| misfit("it is not valid UTF-16"))
    };
    match payload {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => std::str::from_utf8(rest).map(Cow::Borrowed).map_err(|cause| {
            misfit(format!("it is not UTF-8, from byte {}", cause.valid_up_to()))
                .with_hint("A stream with TYPE = 'BINARY' reads any bytes")
        }),
    }
}

pub(super) fn without_line_end(text: &str) -> &str {
    text.strip_suffix("\r\n").or_else(|| text.strip_suffix('\n')).unwrap_or(text)
}
