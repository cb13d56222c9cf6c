//! Functions whose result can be far larger than their arguments, and which the memory budget would not see.

use std::sync::Arc;

use datafusion::arrow::array::AsArray;
use datafusion::arrow::datatypes::{DataType, Int64Type};
use datafusion::common::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};
use tailwater_model::{Error, ErrorKind};

use crate::error::carry;

const MAX_BATCH_BYTES: u64 = 64 << 20;

/// Puts a bound on the function if it needs one.
pub(super) fn bounded(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
    match function.name() {
        "repeat" | "lpad" | "rpad" => Arc::new(ScalarUDF::new_from_impl(Bounded(function))),
        _ => function,
    }
}

/// A function of text and a count.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Bounded(Arc<ScalarUDF>);

impl ScalarUDFImpl for Bounded {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if let [text, count, ..] = &call.args[..] {
            let rows = call.number_rows.max(1);
            let texts = text.cast_to(&DataType::Utf8View, None)?.into_array(rows)?;
            let counts = count.cast_to(&DataType::Int64, None)?.into_array(rows)?;
            let repeats = self.name() == "repeat";
            let size = |(text, count): (Option<&str>, Option<i64>)| {
                Some(u64::try_from(count?).ok()?.saturating_mul(if repeats { text?.len() as u64 } else { 1 }))
            };
            let sizes = texts.as_string_view().iter().zip(counts.as_primitive::<Int64Type>()).filter_map(size);
            if sizes.fold(0, u64::saturating_add) > MAX_BATCH_BYTES {
                let limit = MAX_BATCH_BYTES >> 20;
                let message = format!("{} would take over {limit} MiB of memory for one batch of rows", self.name());
                return Err(carry(Error::new(ErrorKind::OutOfMemory, message)));
            }
        }
        self.0.invoke_with_args(call)
    }
}
