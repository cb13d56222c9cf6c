//! JSON in plans: BSON bytes that become text only on the way out.
//!
//! Two Arrow types that SQL cannot otherwise make serve as marks, since DataFusion keeps types where it would drop
//! metadata. [`lower`] then replaces every use of a marked value with one that means the right thing, or refuses it.

mod cast;
pub(crate) mod cell;
mod compare;
mod function;
mod lower;
mod syntax;
mod untyped;

use datafusion::arrow::datatypes::DataType;

pub(crate) use self::function::Function;
pub(crate) use self::lower::lower;
pub(crate) use self::syntax::{ANY_MARK, CAST_MARK, NO_SCALE_MARK, Syntax};
pub(crate) use self::untyped::is_untyped;
pub use self::untyped::untyped;

/// The type of a JSON value. See [`cell`].
pub(crate) const JSON: DataType = DataType::LargeBinary;
/// The type of `_id`: text that is the canonical JSON of a key.
pub(crate) const KEY: DataType = DataType::LargeUtf8;

pub(crate) const SCALAR_HINT: &str =
    "Cast the field, as in doc.amount::DOUBLE PRECISION, or take its text with JSON_VALUE(doc.name)";

/// Whether this is JSON or a list of it.
pub(crate) fn holds_json(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            holds_json(item.data_type())
        }
        other => *other == JSON,
    }
}
