//! Postgres's `numeric`. Its binary form is a header, then digits in base 10,000 aligned at the decimal point.

use arrow::datatypes::DECIMAL128_MAX_PRECISION;
use bytes::{Buf, BufMut, BytesMut};
use datafusion::common::ScalarValue;
use tailwater_model::{Error, ErrorKind, Result};
use tailwater_sql::exact_decimal;

use super::frontend::Fields;

const NEGATIVE: u16 = 0x4000;
/// The values that the sign field stands for by itself.
const SPECIALS: [(u16, &str); 3] = [(0xC000, "NaN"), (0xD000, "Infinity"), (0xF000, "-Infinity")];

/// `text` is digits with perhaps a minus sign and a point, or one of the [`SPECIALS`].
pub fn write_binary(text: &str, out: &mut BytesMut) -> Result<()> {
    if let Some((sign, _)) = SPECIALS.iter().find(|(_, special)| *special == text) {
        [0, 0, *sign, 0].into_iter().for_each(|field| out.put_u16(field));
        return Ok(());
    }
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    if !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return Err(Error::new(ErrorKind::BadValue, format!("cannot send {text} as a binary numeric")));
    }
    let whole = whole.trim_start_matches('0');
    let (whole_groups, fraction_groups) = (whole.len().div_ceil(4), fraction.len().div_ceil(4));
    out.put_u16((whole_groups + fraction_groups) as u16);
    out.put_i16(whole_groups as i16 - 1);
    out.put_u16(if text.starts_with('-') { NEGATIVE } else { 0 });
    out.put_u16(fraction.len() as u16);
    let padding = std::iter::repeat_n(b'0', whole_groups * 4 - whole.len());
    let mut digits = padding.chain(whole.bytes()).chain(fraction.bytes()).chain(std::iter::repeat(b'0'));
    for _ in 0..whole_groups + fraction_groups {
        out.put_u16(digits.by_ref().take(4).fold(0, |group, digit| group * 10 + u16::from(digit - b'0')));
    }
    Ok(())
}

/// The text of a binary numeric.
pub fn read_binary(fields: &mut Fields) -> Result<String> {
    let mut next = || fields.number(Buf::try_get_u16);
    let (count, weight, sign, scale) = (next()?, next()? as i16, next()?, next()?);
    if let Some((_, special)) = SPECIALS.iter().find(|(code, _)| *code == sign) {
        return Ok((*special).to_owned());
    }
    let groups = (0..count).map(|_| next()).collect::<Result<Vec<_>>>()?;
    // The four digits that count 10,000 to the given power.
    let digits = |power: i32| {
        let group = usize::try_from(i32::from(weight) - power).ok().and_then(|index| groups.get(index));
        format!("{:04}", group.unwrap_or(&0))
    };
    let whole: String = (0..=i32::from(weight).max(0)).rev().map(digits).collect();
    let fraction: String = (1..=i32::from(scale.div_ceil(4))).map(|place| digits(-place)).collect();
    let (minus, point) = (if sign == NEGATIVE { "-" } else { "" }, if scale > 0 { "." } else { "" });
    Ok(format!("{minus}{whole}{point}{}", &fraction[..scale.into()]))
}

/// A decimal with just the precision and scale that the text needs. NaN and the infinities are doubles.
pub fn parse(text: &str) -> Result<ScalarValue> {
    let text = text.trim();
    if SPECIALS.iter().any(|(_, special)| special.eq_ignore_ascii_case(text)) {
        return Ok(ScalarValue::Float64(text.parse().ok()));
    }
    exact_decimal(text).ok_or_else(|| {
        Error::new(ErrorKind::BadValue, format!("it is not a number of at most {DECIMAL128_MAX_PRECISION} digits"))
    })
}
