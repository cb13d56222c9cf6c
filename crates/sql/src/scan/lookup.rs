//! From filters on a typed table's key to the keys that can pass them. The filters still run on what is read.

use std::collections::BTreeSet;

use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use tailwater_model::{Column, ColumnType, KeyRange};
use tailwater_row::{KeyCodec, RowEncoder, data_type};

/// Lists of values for several columns multiply. Past this, the later columns are scanned.
const MAX_COMBINATIONS: usize = 10_000;

pub(super) enum Wanted {
    /// Last first.
    Keys(Vec<Bytes>),
    Ranges(Vec<KeyRange>),
}

impl Wanted {
    pub fn all() -> Self {
        Self::Ranges(vec![KeyRange::default()])
    }

    pub fn by_key(key: &[&Column], filters: &[Expr]) -> Self {
        if key.is_empty() {
            return Self::all();
        }
        let mut prefixes = vec![Vec::new()];
        for column in key {
            let listed = filters.iter().filter_map(|filter| listed(filter, column)).reduce(|some, more| &some & &more);
            let is_few = |parts: &BTreeSet<_>| prefixes.len() == 1 || prefixes.len() * parts.len() <= MAX_COMBINATIONS;
            let Some(parts) = listed.filter(is_few) else {
                let bounds: Vec<_> = filters.iter().filter_map(|filter| bound(filter, column)).collect();
                return Self::Ranges(prefixes.iter().filter_map(|prefix| range(prefix, &bounds)).collect());
            };
            let longer = prefixes.iter().flat_map(|prefix| parts.iter().map(move |part| [&prefix[..], part].concat()));
            prefixes = longer.collect();
        }
        Self::Keys(prefixes.into_iter().rev().map(Into::into).collect())
    }
}

pub(super) fn constrains(filter: &Expr, column: &Column) -> bool {
    listed(filter, column).is_some() || bound(filter, column).is_some()
}

/// The keys that are in both, if there can be any.
pub(super) fn overlap(one: &KeyRange, other: &KeyRange) -> Option<KeyRange> {
    let start = (&one.start).max(&other.start).clone();
    let end = one.end.iter().chain(&other.end).min().cloned();
    end.as_ref().is_none_or(|end| start < *end).then_some(KeyRange { start, end })
}

/// The keys that start with the prefix, and go on within the bounds.
fn range(prefix: &[u8], bounds: &[(Operator, Vec<u8>)]) -> Option<KeyRange> {
    let whole = KeyRange { start: Bytes::copy_from_slice(prefix), end: past(prefix) };
    bounds.iter().try_fold(whole, |range, (operator, part)| {
        let key = [prefix, part].concat();
        let side = match operator {
            Operator::Gt => KeyRange { start: past(&key)?, end: None },
            Operator::GtEq => KeyRange { start: key.into(), end: None },
            Operator::Lt => KeyRange { start: Bytes::new(), end: Some(key.into()) },
            _ => KeyRange { start: Bytes::new(), end: past(&key) },
        };
        overlap(&range, &side)
    })
}

/// The first key after all that start so.
fn past(prefix: &[u8]) -> Option<Bytes> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat().into())
}

fn is(expr: &Expr, column: &Column) -> bool {
    matches!(expr, Expr::Column(found) if found.name == column.name)
}

/// The parts of the column's values that pass a filter, if it does nothing but list them.
fn listed(filter: &Expr, column: &Column) -> Option<BTreeSet<Vec<u8>>> {
    match filter {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is(left, column) => {
            Some([part(right, column)?].into())
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            Some(&listed(left, column)? | &listed(right, column)?)
        }
        Expr::InList(list) if !list.negated && is(&list.expr, column) => {
            list.list.iter().map(|item| part(item, column)).collect()
        }
        _ => None,
    }
}

fn bound(filter: &Expr, column: &Column) -> Option<(Operator, Vec<u8>)> {
    use ColumnType::{BigInt, Bytea, Date, Integer, SmallInt, Text, Time, Timestamp, TimestampTz};
    let sorts_as_in_arrow = matches!(
        column.column_type,
        SmallInt | Integer | BigInt | Text | Bytea | Date | Time | Timestamp | TimestampTz
    );
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = filter else { return None };
    let is_bound = matches!(op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq);
    (is_bound && sorts_as_in_arrow && is(left, column)).then(|| Some((*op, part(right, column)?)))?
}

/// What a constant of the column's own type adds to a key.
fn part(constant: &Expr, column: &Column) -> Option<Vec<u8>> {
    let value = constant.as_literal().filter(|value| value.data_type() == data_type(&column.column_type))?;
    let batch = RecordBatch::try_from_iter([("", value.to_array().ok()?)]).ok()?;
    let (columns, mut part) = (std::slice::from_ref(column), Vec::new());
    let codec = KeyCodec::new(columns, std::slice::from_ref(&column.name)).ok()?;
    RowEncoder::new(columns).encode(&batch, |row| codec.write(row, &mut part)).ok()?;
    Some(part)
}
