//! The functions on JSON. Users call two of them by name, and syntax or lowering brings in the rest.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::{
    Array, ArrayRef, GenericBinaryBuilder, LargeBinaryBuilder, ListBuilder, OffsetSizeTrait,
};
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use tailwater_document::{
    Malformed, Scratch, Step, Value, tag, write_id_text, write_json, write_key, write_scalar_text,
};

use super::{JSON, KEY, cell, compare};
use crate::error::refuse;
use crate::numeric::DEFAULT_SCALE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    /// `JSON_VALUE(json)`.
    Value,
    /// `JSON_ARRAY_ELEMENTS(json)`.
    Elements,
    /// `(json, step, …)`: the value at a path of names and indexes.
    Get,
    /// What `->>` gives: a scalar's text, or else the JSON.
    Unquoted,
    Text,
    /// The text of a string, ObjectId or UUID, and NULL for any other value.
    String,
    /// From JSON text, or from a number, boolean or time.
    Parse,
    /// `(json, NULL of the wanted type, whether a failure is NULL, the type's name)`. The name tells zones apart.
    Cast,
    /// `(JSON, text or double, whether a failure is NULL)`: the cast to `NUMERIC` with no scale.
    Numeric,
    /// Bytes that are equal and ordered as the values are.
    SortKey,
    /// The same value in a cell that sorts by its bytes. JSON null becomes NULL, so `min` and `max` pass over it.
    Sortable,
    /// The text that `_id` would have for this value.
    Id,
    /// `(left, operator, right)`, before the parameters are known.
    Undecided,
    /// `(json, operator, value)`.
    Compare,
    /// `(json, list of values)`.
    In,
    /// A hash on which a JSON value and a SQL value agree whenever they are equal.
    Bucket,
    /// `(value, label)`: the value. DataFusion names a cast after its operand alone, and would confuse two casts of one.
    Labelled,
}

const NAMES: [(Function, &str); 17] = [
    (Function::Value, "json_value"),
    (Function::Elements, "json_array_elements"),
    (Function::Get, "json_get"),
    (Function::Unquoted, "json_unquoted"),
    (Function::Text, "json_text"),
    (Function::String, "json_string"),
    (Function::Parse, "json_parse"),
    (Function::Cast, "json_cast"),
    (Function::Numeric, "to_numeric"),
    (Function::SortKey, "json_sort_key"),
    (Function::Sortable, "json_sortable"),
    (Function::Id, "json_id"),
    (Function::Undecided, "json_undecided"),
    (Function::Compare, "json_compare"),
    (Function::In, "json_in"),
    (Function::Bucket, "json_bucket"),
    (Function::Labelled, "cast_as"),
];

static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
static DEFINITIONS: LazyLock<[Arc<ScalarUDF>; NAMES.len()]> =
    LazyLock::new(|| NAMES.map(|(function, _)| Arc::new(ScalarUDF::new_from_impl(function))));

impl Function {
    pub fn definitions() -> impl Iterator<Item = Arc<ScalarUDF>> {
        DEFINITIONS.iter().cloned()
    }

    pub fn of(definition: &ScalarUDF) -> Option<Self> {
        definition.inner().downcast_ref().copied()
    }

    pub fn is_public(self) -> bool {
        matches!(self, Self::Value | Self::Elements)
    }

    pub fn call(self, args: impl Into<Vec<Expr>>) -> Expr {
        Expr::ScalarFunction(ScalarFunction::new_udf(Arc::clone(&DEFINITIONS[self as usize]), args.into()))
    }

    /// The arguments, if `expr` calls this function.
    pub fn arguments_in(self, expr: &Expr) -> Option<&[Expr]> {
        match expr {
            Expr::ScalarFunction(call) if Self::of(&call.func) == Some(self) => Some(&call.args),
            _ => None,
        }
    }

    fn evaluate(self, first: &ArrayRef, rest: &[ColumnarValue]) -> Result<ArrayRef> {
        match (self, rest) {
            (Self::Value, []) => cell::to_text::<i32>(first, write_scalar_text),
            (Self::Elements, []) => elements(first),
            (Self::Get, steps) => get(first, steps),
            (Self::Unquoted, []) => cell::to_text::<i32>(first, |value, text| {
                Ok(value.tag != tag::NULL
                    && (write_scalar_text(value, text)? || write_json(value, text).map(|()| true)?))
            }),
            (Self::Text, []) => cell::to_text::<i32>(first, |value, text| write_json(value, text).map(|()| true)),
            (Self::String, []) => cell::to_text::<i32>(first, |value, text| {
                Ok(value.compare_text("").is_some() && write_scalar_text(value, text)?)
            }),
            (Self::Parse, []) => super::cast::to_json(first),
            (Self::Cast, [wanted, ColumnarValue::Scalar(ScalarValue::Boolean(Some(safe))), _]) => {
                super::cast::from_json(first, &wanted.data_type(), *safe)
            }
            (Self::Numeric, [ColumnarValue::Scalar(ScalarValue::Boolean(Some(safe)))]) => {
                super::cast::to_numeric(first, *safe)
            }
            (Self::SortKey, []) => to_bytes::<i32>(first, |value, key| write_key(value, key).map(|()| true)),
            (Self::Sortable, []) => to_bytes::<i64>(first, |value, bytes| {
                cell::write_sortable(value, bytes).map(|()| value.tag != tag::NULL)
            }),
            (Self::Id, []) => cell::to_text::<i64>(first, |value, text| write_id_text(value, text).map(|()| true)),
            (Self::Compare, [ColumnarValue::Scalar(ScalarValue::Utf8(Some(operator))), right]) => {
                compare::compare(first, operator, right)
            }
            (Self::In, [ColumnarValue::Scalar(ScalarValue::List(list))]) => compare::is_in(first, list.values()),
            (Self::Bucket, []) => compare::buckets(first),
            (Self::Labelled, _) => Ok(Arc::clone(first)),
            _ => internal_err!("{} has arguments that it does not take", self.name()),
        }
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        NAMES[*self as usize].1
    }

    fn signature(&self) -> &Signature {
        &SIGNATURE
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(match (self, arguments) {
            (Self::Value | Self::Elements, [] | [_, _, ..]) => {
                let name = self.name().to_ascii_uppercase();
                return refuse(format!("{name} takes one argument"), format!("Write the path in it: {name}(doc.a.b)"));
            }
            (Self::Value | Self::Unquoted | Self::Text | Self::String, _) => DataType::Utf8,
            (Self::Elements, _) => DataType::new_list(JSON, true),
            (Self::Get | Self::Parse | Self::Sortable, _) => JSON,
            (Self::Cast, _) => arguments.get(1).cloned().unwrap_or(DataType::Null),
            (Self::Numeric, _) => DataType::Decimal128(DECIMAL128_MAX_PRECISION, DEFAULT_SCALE),
            (Self::Labelled, _) => arguments.first().cloned().unwrap_or(DataType::Null),
            (Self::SortKey, _) => DataType::Binary,
            (Self::Id, _) => KEY,
            (Self::Undecided | Self::Compare | Self::In, _) => DataType::Boolean,
            (Self::Bucket, _) => DataType::UInt64,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let Some((first, rest)) = call.args.split_first() else { return internal_err!("a call has no arguments") };
        if call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_))) {
            let result = self.evaluate(&first.to_array(1)?, rest)?;
            return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
        }
        self.evaluate(&first.to_array(call.number_rows)?, rest).map(ColumnarValue::Array)
    }
}

/// `None` for NULL or a negative index, which lead nowhere.
fn step_of(step: &ScalarValue) -> Option<Step> {
    match step.try_as_str() {
        Some(name) => Some(Step::Field(name?.to_owned())),
        None => Some(Step::Index(i64::try_from(step.cast_to(&DataType::Int64).ok()?).ok()?.try_into().ok()?)),
    }
}

fn get(documents: &ArrayRef, steps: &[ColumnarValue]) -> Result<ArrayRef> {
    let path_of = |row: usize| -> Result<Option<Vec<Step>>> {
        let step = |step: &ColumnarValue| match step {
            ColumnarValue::Scalar(step) => Ok(step.clone()),
            ColumnarValue::Array(steps) => ScalarValue::try_from_array(steps, row),
        };
        let steps = steps.iter().map(step).collect::<Result<Vec<_>>>()?;
        Ok(steps.iter().map(step_of).collect())
    };
    let varies = steps.iter().any(|step| matches!(step, ColumnarValue::Array(_)));
    let (mut found, mut scratch) = (LargeBinaryBuilder::with_capacity(documents.len(), 0), Scratch::default());
    let mut path = None;
    for (row, document) in cell::values(documents)?.enumerate() {
        if varies || row == 0 {
            path = path_of(row)?;
        }
        cell::append(
            &mut found,
            document.zip(path.as_ref()).and_then(|(value, path)| value.lookup(path, &mut scratch)),
        );
    }
    Ok(Arc::new(found.finish()))
}

/// What is not an array has no list, so that one odd document does not fail the query.
fn elements(arrays: &ArrayRef) -> Result<ArrayRef> {
    let mut lists = ListBuilder::new(LargeBinaryBuilder::new());
    for array in cell::values(arrays)? {
        let array = array.filter(|value| value.tag == tag::ARRAY);
        for element in array.into_iter().flat_map(Value::fields) {
            cell::append(lists.values(), Some(element.map_err(cell::malformed)?.1));
        }
        lists.append(array.is_some());
    }
    Ok(Arc::new(lists.finish()))
}

fn to_bytes<Offset: OffsetSizeTrait>(
    array: &ArrayRef,
    write: impl Fn(Value<'_>, &mut Vec<u8>) -> Result<bool, Malformed>,
) -> Result<ArrayRef> {
    let mut results = GenericBinaryBuilder::<Offset>::with_capacity(array.len(), 0);
    let mut bytes = Vec::new();
    for value in cell::values(array)? {
        bytes.clear();
        let present = value.map_or(Ok(false), |value| write(value, &mut bytes)).map_err(cell::malformed)?;
        results.append_option(present.then_some(&bytes));
    }
    Ok(Arc::new(results.finish()))
}
