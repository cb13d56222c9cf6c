//! Comparison by value within a family. Across families the answer is `None`: not equal, less or greater.

use std::cmp::Ordering;

use crate::date::{NANOS_PER_MILLI, parse_timestamp_nanos};
use crate::json::{hex_digits, uuid_digits};
use crate::value::{Parts, UUID};
use crate::{Number, Value, key};

impl Value<'_> {
    /// Compares as a MongoDB query does: numbers with numbers, strings with symbols, and otherwise a type with itself.
    /// For a total order, as sorting needs, compare the bytes of [`write_key`](crate::write_key).
    pub fn compare(self, other: Value<'_>) -> Option<Ordering> {
        match (self.parts().ok()?, other.parts().ok()?) {
            (Parts::Number(left), Parts::Number(right)) => left.compare(right),
            (Parts::String(left) | Parts::Symbol(left), Parts::String(right) | Parts::Symbol(right)) => {
                Some(left.cmp(right))
            }
            _ if self.tag == other.tag => key::compare(self, other).ok(),
            _ => None,
        }
    }

    /// Compares a stored number with a SQL one; see [`Number::compare_sql`].
    #[inline]
    pub fn compare_number(self, sql: Number) -> Option<Ordering> {
        self.as_number()?.compare_sql(sql)
    }

    /// Compares a string by its bytes, an ObjectId or UUID by its hex in either case, and a date with ISO 8601 text.
    pub fn compare_text(self, text: &str) -> Option<Ordering> {
        let lowercase = || text.bytes().map(|byte| byte.to_ascii_lowercase());
        match self.parts().ok()? {
            Parts::String(string) | Parts::Symbol(string) => Some(string.cmp(text.as_bytes())),
            Parts::ObjectId(id) => Some(hex_digits(id).cmp(lowercase())),
            Parts::Binary { subtype: UUID, payload } => Some(uuid_digits(payload.try_into().ok()?).cmp(lowercase())),
            Parts::Date(_) => self.compare_timestamp_nanos(parse_timestamp_nanos(text)?),
            _ => None,
        }
    }

    /// Compares a date with nanoseconds since 1970.
    #[inline]
    pub fn compare_timestamp_nanos(self, nanos: i128) -> Option<Ordering> {
        Some((i128::from(self.as_date_millis()?) * NANOS_PER_MILLI).cmp(&nanos))
    }
}
