//! `sum` and `avg` that cannot wrap around. DataFusion's own add up in a type too wide to overflow, and only the
//! result has to fit, so the answer does not depend on the order of the rows or on how they are spread over nodes.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, BooleanArray};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options, sum};
use datafusion::arrow::datatypes::{
    DECIMAL256_MAX_PRECISION, DataType, Decimal128Type, Decimal256Type, FieldRef, Int64Type, i256,
};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, ReversedUDAF, Signature,
};

use super::out_of_range;

/// Holds any 64-bit integer, in 128 bits.
const WIDE_INTEGER: DataType = DataType::Decimal128(20, 0);

/// Widens the function if it needs that.
pub(crate) fn widened(function: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
    match function.name() {
        "sum" | "avg" => Arc::new(AggregateUDF::new_from_impl(Widened(function))),
        _ => function,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Widened(Arc<AggregateUDF>);

impl Widened {
    /// The argument and the result to run DataFusion's function with, if its own could overflow.
    fn wide_fields(&self, arguments: &[FieldRef], result: &FieldRef) -> Result<Option<([FieldRef; 1], FieldRef)>> {
        let [argument] = arguments else { return Ok(None) };
        let wide = match (self.name(), argument.data_type()) {
            (_, DataType::Duration(_)) | ("sum", DataType::Int64 | DataType::UInt64) => WIDE_INTEGER,
            ("sum", DataType::Decimal128(_, scale)) => DataType::Decimal256(DECIMAL256_MAX_PRECISION, *scale),
            _ => return Ok(None),
        };
        let retyped = |field: &FieldRef, data_type| Arc::new(field.as_ref().clone().with_data_type(data_type));
        let result = retyped(result, self.0.return_type(std::slice::from_ref(&wide))?);
        Ok(Some(([retyped(argument, wide)], result)))
    }

    fn make<A: ?Sized>(
        &self,
        args: AccumulatorArgs,
        make: impl Fn(&AggregateUDF, AccumulatorArgs) -> Result<Box<A>>,
        wrap: impl Fn(Wide<A>) -> Box<A>,
    ) -> Result<Box<A>> {
        let Some((fields, return_field)) = self.wide_fields(args.expr_fields, &args.return_field)? else {
            return make(&self.0, args);
        };
        let result = args.return_type().clone();
        let inner = make(&self.0, AccumulatorArgs { expr_fields: &fields, return_field, ..args })?;
        Ok(wrap(Wide { inner, argument: fields[0].data_type().clone(), result }))
    }
}

impl AggregateUDFImpl for Widened {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn aliases(&self) -> &[String] {
        self.0.aliases()
    }

    fn signature(&self) -> &Signature {
        self.0.signature()
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.0.return_type(arguments)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        ReversedUDAF::Identical
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        match self.wide_fields(args.input_fields, &args.return_field)? {
            Some((fields, return_field)) => {
                self.0.state_fields(StateFieldsArgs { input_fields: &fields, return_field, ..args })
            }
            None => self.0.state_fields(args),
        }
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        self.make::<dyn Accumulator>(args, AggregateUDF::accumulator, |wide| Box::new(wide))
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        // DataFusion has this one for BIGINT alone, so it only keeps the values and `evaluate` adds them.
        if args.is_distinct && *args.return_type() == DataType::Int64 {
            let inner = self.0.create_sliding_accumulator(args)?;
            return Ok(Box::new(Wide { inner, argument: DataType::Int64, result: DataType::Int64 }));
        }
        self.make::<dyn Accumulator>(args, AggregateUDF::create_sliding_accumulator, |wide| Box::new(wide))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        self.0.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        self.make::<dyn GroupsAccumulator>(args, AggregateUDF::create_groups_accumulator, |wide| Box::new(wide))
    }
}

#[derive(Debug)]
struct Wide<A: ?Sized> {
    inner: Box<A>,
    /// What `inner` takes.
    argument: DataType,
    /// What the query expects.
    result: DataType,
}

fn widen(values: &ArrayRef, wide: &DataType) -> Result<ArrayRef> {
    Ok(match values.data_type() {
        same if same == wide => Arc::clone(values),
        DataType::Int64 => {
            let widened = values.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from);
            Arc::new(widened.with_data_type(wide.clone()))
        }
        DataType::Decimal128(..) => {
            let widened = values.as_primitive::<Decimal128Type>().unary::<_, Decimal256Type>(i256::from_i128);
            Arc::new(widened.with_data_type(wide.clone()))
        }
        DataType::Duration(_) => widen(&cast(values, &DataType::Int64)?, wide)?,
        _ => cast(values, wide)?,
    })
}

fn narrow(results: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    let number = if matches!(wanted, DataType::Duration(_)) { &DataType::Int64 } else { wanted };
    let numbers = cast_with_options(results, number, &CastOptions { safe: false, ..CastOptions::default() });
    Ok(cast(&numbers.map_err(|_| out_of_range(wanted))?, wanted)?)
}

fn bigint(total: Option<i128>) -> Result<ScalarValue> {
    total.map(i64::try_from).transpose().map(ScalarValue::Int64).map_err(|_| out_of_range(&DataType::Int64))
}

impl Accumulator for Wide<dyn Accumulator> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.inner.update_batch(&[widen(&values[0], &self.argument)?])
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.inner.retract_batch(&[widen(&values[0], &self.argument)?])
    }

    fn supports_retract_batch(&self) -> bool {
        self.inner.supports_retract_batch()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.inner.merge_batch(states)
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        match self.inner.evaluate()? {
            // A window asks for every row, so the usual case makes no array.
            ScalarValue::Decimal128(total, ..) if self.result == DataType::Int64 => bigint(total),
            ScalarValue::Int64(_) => match &self.inner.state()?[..] {
                [ScalarValue::List(distinct)] => {
                    bigint(sum(widen(distinct.values(), &WIDE_INTEGER)?.as_primitive::<Decimal128Type>()))
                }
                _ => internal_err!("a sum of distinct values does not keep them"),
            },
            wide => ScalarValue::try_from_array(&narrow(&wide.to_array()?, &self.result)?, 0),
        }
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.inner.size()
    }
}

impl GroupsAccumulator for Wide<dyn GroupsAccumulator> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.inner.update_batch(&[widen(&values[0], &self.argument)?], groups, filter, group_count)
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        self.inner.convert_to_state(&[widen(&values[0], &self.argument)?], filter)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.inner.state(emit_to)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        self.inner.merge_batch(states, groups, group_count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        narrow(&self.inner.evaluate(emit_to)?, &self.result)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }
}
