//! JSON string escapes, in both directions.

use super::scalar::write_hex;

/// An invalid byte is escaped as this lone surrogate plus the byte, which no valid text contains.
const INVALID_BYTE_BASE: u32 = 0xDC00;
/// Longer text is checked faster by vectorised loops.
const SHORT_BYTES: usize = 32;
const IS_PLAIN_ASCII: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 0x80 {
        table[byte as usize] = !needs_escape(byte);
        byte += 1;
    }
    table
};

/// Appends the text between a string's quotes. Invalid UTF-8 is escaped if `lossless`, or else becomes U+FFFD.
#[inline]
#[expect(unsafe_code)]
pub(super) fn escape(bytes: &[u8], lossless: bool, out: &mut String) {
    // Names and most values are short and plain. Checking them twice, for UTF-8 and for escapes, took most of the time.
    if bytes.len() <= SHORT_BYTES && bytes.iter().all(|&byte| IS_PLAIN_ASCII[usize::from(byte)]) {
        // SAFETY: ASCII is UTF-8.
        return out.push_str(unsafe { str::from_utf8_unchecked(bytes) });
    }
    match str::from_utf8(bytes) {
        Ok(text) => escape_valid(text, out),
        Err(_) => escape_invalid(bytes, lossless, out),
    }
}

#[cold]
fn escape_invalid(bytes: &[u8], lossless: bool, out: &mut String) {
    for chunk in bytes.utf8_chunks() {
        escape_valid(chunk.valid(), out);
        if lossless {
            for &byte in chunk.invalid() {
                write_code_unit(INVALID_BYTE_BASE as u16 + u16::from(byte), out);
            }
        } else if !chunk.invalid().is_empty() {
            out.push(char::REPLACEMENT_CHARACTER);
        }
    }
}

#[inline]
fn escape_valid(mut text: &str, out: &mut String) {
    // Most text needs no escape, and a test that does not stop early is vectorised.
    if text.bytes().fold(false, |any, byte| any | needs_escape(byte)) {
        while let Some(at) = text.bytes().position(needs_escape) {
            out.push_str(&text[..at]);
            match text.as_bytes()[at] {
                b'"' => out.push_str("\\\""),
                b'\\' => out.push_str("\\\\"),
                b'\n' => out.push_str("\\n"),
                b'\r' => out.push_str("\\r"),
                b'\t' => out.push_str("\\t"),
                0x08 => out.push_str("\\b"),
                0x0C => out.push_str("\\f"),
                control => write_code_unit(control.into(), out),
            }
            text = &text[at + 1..];
        }
    }
    out.push_str(text);
}

#[inline]
const fn needs_escape(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

fn write_code_unit(unit: u16, out: &mut String) {
    out.push_str("\\u");
    write_hex(&unit.to_be_bytes(), out);
}

/// Reads from after an opening quote to after the closing one. An error is what was expected at `rest`.
pub(super) fn unescape(rest: &mut &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    loop {
        let (run, tail) = rest.split_at(rest.iter().copied().position(needs_escape).unwrap_or(rest.len()));
        out.extend_from_slice(run);
        *rest = tail;
        match tail {
            [b'"', tail @ ..] => {
                *rest = tail;
                return Ok(());
            }
            [b'\\', b'u', ..] => *rest = unescape_unicode(tail, out).ok_or("a \\u escape of a whole character")?,
            [b'\\', letter, tail @ ..] => {
                let known = b"\"\\/bfnrt".iter().position(|known| known == letter);
                out.push(
                    b"\"\\/\x08\x0C\n\r\t"[known.ok_or("one of the escapes \\\" \\\\ \\/ \\b \\f \\n \\r \\t \\u")?],
                );
                *rest = tail;
            }
            [] | [b'\\'] => return Err("a closing quote"),
            _ => return Err("an escape such as \\n in place of the control character"),
        }
    }
}

fn unescape_unicode<'a>(text: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
    let (first, mut rest) = split_code_unit(text)?;
    let code_point = match first {
        0xD800..0xDC00 => {
            let (second @ 0xDC00..0xE000, tail) = split_code_unit(rest)? else { return None };
            rest = tail;
            0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00)
        }
        0xDC80..0xDD00 => {
            out.push((first - INVALID_BYTE_BASE) as u8);
            return Some(rest);
        }
        _ => first,
    };
    out.extend_from_slice(char::from_u32(code_point)?.encode_utf8(&mut [0; 4]).as_bytes());
    Some(rest)
}

fn split_code_unit(text: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) = text.strip_prefix(b"\\u")?.split_at_checked(4)?;
    Some((digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))?, rest))
}
