//! Rows as JSON. Arrow's own writer would quote JSON columns and turn NaN into null.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields};
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use tailwater_model::{Error, ErrorKind, Result};

use crate::{is_json, is_numeric_text, special_time};

const FORMAT: FormatOptions<'static> = FormatOptions::new().with_display_error(false);

/// Appends one object a line. JSON columns are nested verbatim, and columns that share a name are all kept.
pub fn write_json_lines(batch: &RecordBatch, out: &mut String) -> Result<()> {
    let mut write = || {
        let mut row = Shape::object(batch.schema_ref().fields(), batch.columns())?;
        (0..batch.num_rows()).try_for_each(|index| row.write(index, out).map(|()| out.push('\n')))
    };
    write().map_err(|cause: ArrowError| Error::new(ErrorKind::BadValue, format!("cannot write a row as JSON: {cause}")))
}

struct Column<'a> {
    nulls: Option<NullBuffer>,
    shape: Shape<'a>,
}

enum Shape<'a> {
    /// Its text is JSON already.
    Verbatim(ArrayFormatter<'a>),
    /// A number, unless it is NaN or infinite: those are quoted.
    Float(ArrayFormatter<'a>),
    Quoted(&'a dyn Array, ArrayFormatter<'a>, String),
    /// Where each list starts, and the items.
    List(ArrayRef, Box<Column<'a>>),
    /// Each field's `"name":`, and its values.
    Object(Vec<(String, Column<'a>)>),
}

impl<'a> Column<'a> {
    fn new(field: &Field, array: &'a dyn Array) -> Result<Self, ArrowError> {
        let text = || ArrayFormatter::try_new(array, &FORMAT);
        let list = |item: &std::sync::Arc<Field>, items: &'a ArrayRef| {
            let lists = cast(array, &DataType::LargeList(item.clone()))?;
            Ok::<_, ArrowError>(Shape::List(lists, Box::new(Self::new(field, items)?)))
        };
        let shape = match array.data_type() {
            DataType::List(item) => list(item, array.as_list::<i32>().values())?,
            DataType::LargeList(item) => list(item, array.as_list::<i64>().values())?,
            DataType::FixedSizeList(item, _) => list(item, array.as_fixed_size_list().values())?,
            DataType::Struct(fields) => Shape::object(fields, array.as_struct().columns())?,
            number if number.is_floating() || is_numeric_text(field) => Shape::Float(text()?),
            other if other.is_numeric() || *other == DataType::Boolean || is_json(field) => Shape::Verbatim(text()?),
            _ => Shape::Quoted(array, text()?, String::new()),
        };
        Ok(Self { nulls: array.logical_nulls(), shape })
    }

    fn write(&mut self, index: usize, out: &mut String) -> Result<(), ArrowError> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)) {
            out.push_str("null");
            return Ok(());
        }
        self.shape.write(index, out)
    }
}

impl<'a> Shape<'a> {
    fn object(fields: &Fields, arrays: &'a [ArrayRef]) -> Result<Self, ArrowError> {
        let members = fields.iter().zip(arrays).map(|(field, array)| {
            let mut key = String::new();
            quote(field.name(), &mut key);
            Ok((key + ":", Column::new(field, array)?))
        });
        members.collect::<Result<_, _>>().map(Self::Object)
    }

    fn write(&mut self, index: usize, out: &mut String) -> Result<(), ArrowError> {
        match self {
            Self::Verbatim(values) => values.value(index).write(out)?,
            Self::Float(values) => {
                let start = out.len();
                values.value(index).write(out)?;
                let quoted = match &out[start..] {
                    "NaN" => "\"NaN\"",
                    "inf" | "Infinity" => "\"Infinity\"",
                    "-inf" | "-Infinity" => "\"-Infinity\"",
                    _ => return Ok(()),
                };
                out.replace_range(start.., quoted);
            }
            Self::Quoted(array, values, text) => {
                text.clear();
                match special_time(*array, index) {
                    Some(special) => text.push_str(special),
                    None => values.value(index).write(text)?,
                }
                quote(text, out);
            }
            Self::List(lists, items) => {
                let offsets = lists.as_list::<i64>().value_offsets();
                out.push('[');
                for item in offsets[index]..offsets[index + 1] {
                    if item > offsets[index] {
                        out.push(',');
                    }
                    items.write(item as usize, out)?;
                }
                out.push(']');
            }
            Self::Object(members) => {
                out.push('{');
                for (position, (key, values)) in members.iter_mut().enumerate() {
                    if position > 0 {
                        out.push(',');
                    }
                    out.push_str(key);
                    values.write(index, out)?;
                }
                out.push('}');
            }
        }
        Ok(())
    }
}

fn quote(text: &str, out: &mut String) {
    if text.bytes().any(|byte| byte < b' ' || byte == b'"' || byte == b'\\') {
        write!(out, "{}", serde_json::Value::from(text)).expect("a String takes any text");
    } else {
        out.extend(["\"", text, "\""]);
    }
}
