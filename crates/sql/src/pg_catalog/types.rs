//! The types that columns can have, by Postgres' oids and names.

use tailwater_model::ColumnType::{self, *};

/// Postgres adds this to a type's modifier.
const MODIFIER_BASE: i32 = 4;

pub(super) struct Type {
    column_type: ColumnType,
    pub name: &'static str,
    pub oid: i32,
    pub array_oid: i32,
    pub category: &'static str,
}

const fn entry(column_type: ColumnType, name: &'static str, oid: i32, array_oid: i32, category: &'static str) -> Type {
    Type { column_type, name, oid, array_oid, category }
}

pub(super) static TYPES: [Type; 16] = [
    entry(Boolean, "bool", 16, 1000, "B"),
    entry(SmallInt, "int2", 21, 1005, "N"),
    entry(Integer, "int4", 23, 1007, "N"),
    entry(BigInt, "int8", 20, 1016, "N"),
    entry(Real, "float4", 700, 1021, "N"),
    entry(Double, "float8", 701, 1022, "N"),
    entry(Numeric(None), "numeric", 1700, 1231, "N"),
    entry(Text, "text", 25, 1009, "S"),
    entry(Bytea, "bytea", 17, 1001, "U"),
    entry(Date, "date", 1082, 1182, "D"),
    entry(Time, "time", 1083, 1183, "D"),
    entry(Timestamp, "timestamp", 1114, 1115, "D"),
    entry(TimestampTz, "timestamptz", 1184, 1185, "D"),
    entry(Interval, "interval", 1186, 1187, "T"),
    entry(Uuid, "uuid", 2950, 2951, "U"),
    entry(Json, "json", 114, 199, "U"),
];

/// A type's oid and modifier.
pub(super) fn identify(column_type: &ColumnType) -> (i32, i32) {
    let mut item = column_type;
    while let Array(inner) = item {
        item = inner;
    }
    let found = TYPES.iter().find(|known| std::mem::discriminant(&known.column_type) == std::mem::discriminant(item));
    let oid = found.map_or(0, |known| if item == column_type { known.oid } else { known.array_oid });
    match item {
        Numeric(Some((precision, scale))) => {
            (oid, (i32::from(*precision) << 16 | i32::from(*scale) & 0x7FF) + MODIFIER_BASE)
        }
        _ => (oid, -1),
    }
}

/// The reverse of [`identify`].
pub(super) fn described(oid: i32, modifier: i32) -> Option<ColumnType> {
    let known = TYPES.iter().find(|known| known.oid == oid || known.array_oid == oid)?;
    let item = match modifier.checked_sub(MODIFIER_BASE) {
        Some(packed @ 0..) if known.column_type == Numeric(None) => {
            // The scale is a signed number of 11 bits.
            Numeric(Some(((packed >> 16) as u16, (packed << 21 >> 21) as i16)))
        }
        _ => known.column_type.clone(),
    };
    Some(if known.oid == oid { item } else { Array(item.into()) })
}

pub(super) fn oid_of(name: &str) -> Option<i32> {
    let name = name.trim().trim_start_matches("pg_catalog.").to_ascii_lowercase();
    let item = name.trim_end_matches("[]");
    let known = TYPES.iter().find(|known| known.name == item || known.column_type.to_string() == item)?;
    Some(if item == name { known.oid } else { known.array_oid })
}
