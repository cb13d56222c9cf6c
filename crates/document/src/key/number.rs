//! The key of a number. Each part sorts rightly by itself, and the next only breaks its ties:
//!
//! 1. The floor, in as few bytes as it needs, or a code for below or above all 64-bit integers. An integer ends here.
//! 2. `FF` if there was a floor, and the nearest double.
//! 3. One byte for whether the number is below, at or above that double. A number that is a double ends here.
//! 4. The decimal's exponent and its coefficient padded to 34 digits, both negated if it is negative.

use std::cmp::Ordering;

use super::{SIGN_BIT, code, take, take_if};
use crate::decimal::DIGITS;
use crate::{Decimal, Malformed, Number, tag};

const AT_DOUBLE: u8 = 1;

#[inline]
pub(super) fn write(number: Number, out: &mut Vec<u8>) {
    match number.floor() {
        Some((int, true)) => return write_int(int, out),
        Some((floor, false)) => {
            write_int(floor, out);
            out.push(code::MORE);
        }
        None if number.is_nan() => return out.push(code::NAN),
        None => out.push(if number.to_f64() < 0.0 { code::BELOW_INTS } else { code::ABOVE_INTS }),
    }
    let nearest = number.to_f64();
    let bits = nearest.to_bits();
    out.extend_from_slice(&(if bits & SIGN_BIT == 0 { bits | SIGN_BIT } else { !bits }).to_be_bytes());
    let Number::Decimal(decimal) = number else { return out.push(AT_DOUBLE) };
    let side = decimal.side_of_nearest(nearest);
    out.push(AT_DOUBLE.wrapping_add_signed(side as i8));
    if side != Ordering::Equal {
        let padding = DIGITS - 1 - decimal.coefficient.ilog10();
        let exponent = (decimal.exponent - padding as i32) as u16 ^ 0x8000;
        let flip = if decimal.negative { u128::MAX } else { 0 };
        out.extend_from_slice(&(exponent ^ flip as u16).to_be_bytes());
        out.extend_from_slice(&((decimal.coefficient * 10u128.pow(padding)) ^ flip).to_be_bytes());
    }
}

#[inline]
fn write_int(int: i64, out: &mut Vec<u8>) {
    let unused = (if int < 0 { !int } else { int }).leading_zeros() as u8 / 8;
    out.push(if int < 0 { code::ZERO - 1 - (8 - unused) } else { code::ZERO + (8 - unused) });
    out.extend_from_slice(&int.to_be_bytes()[unused.into()..]);
}

/// Appends the payload of the first of int64, double and decimal that holds the number, and returns its type.
pub(super) fn read(first: u8, key: &mut &[u8], out: &mut Vec<u8>) -> Result<u8, Malformed> {
    match first {
        code::NAN => {
            out.extend_from_slice(&f64::NAN.to_le_bytes());
            return Ok(tag::DOUBLE);
        }
        code::BELOW_INTS | code::ABOVE_INTS => {}
        _ => {
            let floor = read_int(first, key).ok_or(Malformed)?;
            if !take_if(key, code::MORE) {
                out.extend_from_slice(&floor.to_le_bytes());
                return Ok(tag::INT64);
            }
        }
    }
    let sortable = u64::from_be_bytes(take(key)?);
    let negative = sortable & SIGN_BIT == 0;
    if take(key)? == [AT_DOUBLE] {
        out.extend_from_slice(&(if negative { !sortable } else { sortable ^ SIGN_BIT }).to_le_bytes());
        return Ok(tag::DOUBLE);
    }
    let flip = if negative { u128::MAX } else { 0 };
    let exponent = (u16::from_be_bytes(take(key)?) ^ flip as u16 ^ 0x8000) as i16;
    let decimal = Decimal { negative, coefficient: u128::from_be_bytes(take(key)?) ^ flip, exponent: exponent.into() };
    out.extend_from_slice(&decimal.normalized().to_bits().ok_or(Malformed)?.to_le_bytes());
    Ok(tag::DECIMAL)
}

fn read_int(first: u8, key: &mut &[u8]) -> Option<i64> {
    let (sign, length) = if first < code::ZERO { (-1, code::ZERO - 1 - first) } else { (0, first - code::ZERO) };
    let bytes = key.split_off(..usize::from(length)).filter(|_| length <= 8)?;
    Some(bytes.iter().fold(sign, |int, &byte| int << 8 | i64::from(byte)))
}
