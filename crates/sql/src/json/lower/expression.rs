//! One expression whose operands are already lowered.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::expr::{InSubquery, ScalarFunction, SetQuantifier};
use datafusion::logical_expr::{
    Case, Cast, Expr, Operator, TryCast, WindowFrame, WindowFrameBound, WindowFrameUnits, cast, lit,
};

use super::Scope;
use crate::error::refuse;
use crate::json::syntax::comparison_named;
use crate::json::{ANY_MARK, Function, JSON, KEY, SCALAR_HINT, holds_json};

/// Aggregates and window functions that pass their first argument through, or only look at whether it is NULL.
const CARRYING: [&str; 7] = ["array_agg", "count", "first_value", "lag", "last_value", "lead", "nth_value"];
/// Functions on a list that do not look at its items.
const ON_LISTS: [&str; 5] = ["array_element", "array_length", "array_slice", "cardinality", "empty"];

impl Scope<'_> {
    pub(super) fn expression(&self, expr: Expr) -> Result<Expr> {
        self.check_quotes(&expr)?;
        match expr {
            Expr::Alias(_) | Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::Unnest(_) => Ok(expr),
            // Asking the type of a long chain at each link is slow, and DataFusion refuses JSON here by itself.
            Expr::BinaryExpr(ref binary) if matches!(binary.op, Operator::And | Operator::Or) => Ok(expr),
            Expr::Cast(Cast { expr: operand, field }) if self.casts_json(&operand, field.data_type())? => {
                self.cast(*operand, field.data_type(), false)
            }
            Expr::TryCast(TryCast { expr: operand, field }) if self.casts_json(&operand, field.data_type())? => {
                self.cast(*operand, field.data_type(), true)
            }
            Expr::BinaryExpr(binary)
                if comparison_named(&binary.op.to_string()).is_some()
                    && self.any_marked([&*binary.left, &binary.right])? =>
            {
                self.comparison(*binary.left, binary.op, *binary.right)
            }
            Expr::Between(between) if self.any_marked([&*between.expr, &between.low, &between.high])? => {
                let above = self.comparison(*between.expr.clone(), Operator::GtEq, *between.low)?;
                let inside = above.and(self.comparison(*between.expr, Operator::LtEq, *between.high)?);
                Ok(if between.negated { !inside } else { inside })
            }
            Expr::InList(list) if self.any_marked(list.list.iter().chain([&*list.expr]))? => {
                self.in_list(*list.expr, list.list, list.negated)
            }
            Expr::InSubquery(subquery) => self.in_subquery(subquery),
            Expr::SetComparison(set) => match (set.op, &set.quantifier) {
                (Operator::Eq, SetQuantifier::Any) => self.in_subquery(InSubquery::new(set.expr, set.subquery, false)),
                (Operator::NotEq, SetQuantifier::All) => {
                    self.in_subquery(InSubquery::new(set.expr, set.subquery, true))
                }
                _ if super::has_json(set.subquery.subquery.schema()) => {
                    refuse("ANY and ALL cannot order JSON", SCALAR_HINT)
                }
                _ => self.on_scalars(Expr::SetComparison(set)),
            },
            Expr::Like(mut like) if self.type_of(&like.expr)? == JSON => {
                *like.expr = Function::String.call([*like.expr]);
                self.on_scalars(Expr::Like(like))
            }
            Expr::Case(case) => self.case(case),
            Expr::ScalarFunction(call) => self.call(call),
            Expr::AggregateFunction(mut call) => {
                let params = &mut call.params;
                self.summarised(call.func.name(), &mut params.args, params.distinct)?;
                params.order_by = self.order(std::mem::take(&mut params.order_by))?;
                Ok(Expr::AggregateFunction(call))
            }
            Expr::WindowFunction(mut call) => {
                let params = &mut call.params;
                self.summarised(call.fun.name(), &mut params.args, params.distinct)?;
                if params.window_frame.units == WindowFrameUnits::Range
                    && self.any_json(params.order_by.iter().map(|sort| &sort.expr))?
                {
                    params.window_frame = by_groups(&params.window_frame)?;
                }
                params.partition_by = self.sort_keys(std::mem::take(&mut params.partition_by))?;
                params.order_by = self.order(std::mem::take(&mut params.order_by))?;
                Ok(Expr::WindowFunction(call))
            }
            other => self.on_scalars(other),
        }
    }

    fn any_type<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>, test: fn(&DataType) -> bool) -> Result<bool> {
        exprs.into_iter().try_fold(false, |found, expr| Ok(found || test(&self.type_of(expr)?)))
    }

    pub(super) fn any_json<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<bool> {
        self.any_type(exprs, holds_json)
    }

    fn any_marked<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<bool> {
        self.any_type(exprs, |found| holds_json(found) || *found == KEY)
    }

    /// Anything not known to be right on JSON: it is refused, and `_id` is plain text to it.
    fn on_scalars(&self, expr: Expr) -> Result<Expr> {
        let user = match &expr {
            Expr::ScalarFunction(call) => call.name().to_owned(),
            Expr::BinaryExpr(binary) => format!("the operator {}", binary.op),
            _ => "this expression".to_owned(),
        };
        Ok(expr.map_children(|operand| self.scalar(operand, &user).map(Transformed::yes))?.data)
    }

    fn scalar(&self, operand: Expr, user: &str) -> Result<Expr> {
        match self.type_of(&operand)? {
            KEY => Ok(cast(operand, DataType::Utf8)),
            found if holds_json(&found) => refuse(format!("{user} does not take JSON"), SCALAR_HINT),
            _ => Ok(operand),
        }
    }

    /// A JSON operand as it is, or text read as JSON.
    pub(super) fn json(&self, operand: Expr) -> Result<Expr> {
        match self.type_of(&operand)? {
            JSON => Ok(operand),
            found if found.is_string() || found.is_numeric() || matches!(found, DataType::Boolean | DataType::Null) => {
                Ok(Function::Parse.call([operand]))
            }
            _ => refuse("only text, numbers and booleans can be read as JSON", "Cast the text of its Extended JSON"),
        }
    }

    fn casts_json(&self, operand: &Expr, wanted: &DataType) -> Result<bool> {
        let of_json_value = Function::Value.arguments_in(operand).is_some() && !wanted.is_string();
        Ok(holds_json(wanted) || of_json_value || self.any_json([operand])?)
    }

    fn cast(&self, operand: Expr, wanted: &DataType, safe: bool) -> Result<Expr> {
        let found = self.type_of(&operand)?;
        let of_scalar = |json| {
            Ok(Function::Cast.call([json, lit(ScalarValue::try_from(wanted)?), lit(safe), lit(wanted.to_string())]))
        };
        match (Function::Value.arguments_in(&operand), wanted) {
            _ if found == *wanted => Ok(operand),
            (_, &JSON) if safe => refuse("TRY_CAST cannot make JSON", "Write CAST"),
            (_, &JSON) => self.json(operand),
            _ if wanted.is_nested() || found.is_nested() => {
                refuse("JSON cannot be cast to or from a list", "JSON_ARRAY_ELEMENTS makes a list of an array")
            }
            (Some([json]), _) => of_scalar(json.clone()),
            _ if wanted.is_string() => Ok(Function::Text.call([operand])),
            _ => of_scalar(operand),
        }
    }

    fn call(&self, mut call: ScalarFunction) -> Result<Expr> {
        match (Function::of(&call.func), call.args.as_mut_slice()) {
            (Some(Function::Undecided), [left, Expr::Literal(ScalarValue::Utf8(Some(name)), _), right]) => {
                if name == ANY_MARK {
                    return self.in_array(std::mem::take(left), std::mem::take(right));
                }
                let Some(operator) = comparison_named(name) else { return internal_err!("no comparison is {name}") };
                return self.comparison(std::mem::take(left), operator, std::mem::take(right));
            }
            (Some(Function::Labelled), [cast, _]) => return Ok(std::mem::take(cast)),
            (Some(Function::Get), [root, step]) => return self.get(std::mem::take(root), std::mem::take(step)),
            (Some(Function::Value | Function::Elements), [operand]) => *operand = self.json(std::mem::take(operand))?,
            // The JSON says which values are doubles, and its text would not.
            (Some(Function::Numeric), [operand, _]) => {
                if let Some([json]) = Function::Value.arguments_in(operand).or(Function::Unquoted.arguments_in(operand))
                {
                    *operand = json.clone();
                }
            }
            (Some(_), _) => {}
            (None, [list, item]) if call.func.name() == "array_has" && self.any_marked([&*item])? => {
                return self.in_array(std::mem::take(item), std::mem::take(list));
            }
            (None, [list, rest @ ..])
                if ON_LISTS.contains(&call.func.name())
                    && self.type_of(list)?.is_nested()
                    && !self.any_json(&*rest)? => {}
            (None, choices) if call.func.name() == "coalesce" => {
                self.choices("COALESCE", choices.iter_mut().collect())?
            }
            (None, _) => return self.on_scalars(Expr::ScalarFunction(call)),
        }
        Ok(Expr::ScalarFunction(call))
    }

    /// Joins the steps of a path into one call.
    fn get(&self, root: Expr, step: Expr) -> Result<Expr> {
        let step_type = self.type_of(&step)?;
        if !(step_type.is_string() || step_type.is_integer() || step_type.is_null()) {
            return refuse("a step in a path is a name or a whole number", "Write doc['name'] or doc.items[0]");
        }
        if matches!(super::comparison::constant(&step), Some(ScalarValue::Int64(Some(..0)))) {
            return refuse("an index into a JSON array cannot be negative", "Elements are counted from 0");
        }
        let mut arguments = match Function::Get.arguments_in(&root) {
            Some(earlier) => earlier.to_vec(),
            None => vec![self.json(root)?],
        };
        arguments.push(step);
        Ok(Function::Get.call(arguments))
    }

    fn case(&self, mut case: Case) -> Result<Expr> {
        let whens = case.when_then_expr.iter().map(|(when, _)| when.as_ref());
        if case.expr.is_some() && self.any_marked(whens.chain(case.expr.as_deref()))? {
            let operand = case.expr.take().unwrap_or_default();
            for (when, _) in &mut case.when_then_expr {
                **when = self.comparison(*operand.clone(), Operator::Eq, std::mem::take(when))?;
            }
        }
        if self.any_json(case.when_then_expr.iter().map(|(when, _)| when.as_ref()))? {
            return refuse("JSON is not a condition", "Compare it, as in doc.active = TRUE");
        }
        let results = case.when_then_expr.iter_mut().map(|(_, then)| then.as_mut());
        self.choices("CASE", results.chain(case.else_expr.as_deref_mut()).collect())?;
        Ok(Expr::Case(case))
    }

    /// Values of which one is the result. It keeps their mark if they all have it.
    fn choices(&self, user: &str, choices: Vec<&mut Expr>) -> Result<()> {
        let types = choices.iter().map(|choice| self.type_of(choice)).collect::<Result<Vec<_>>>()?;
        let shared = [JSON, KEY]
            .into_iter()
            .find(|mark| types.contains(mark) && types.iter().all(|found| found == mark || found.is_null()));
        for (choice, found) in choices.into_iter().zip(types) {
            match &shared {
                Some(mark) if found.is_null() => *choice = lit(ScalarValue::try_from(mark)?),
                Some(_) => {}
                None if holds_json(&found) => {
                    return refuse(format!("{user} mixes JSON with another type"), SCALAR_HINT);
                }
                None => *choice = self.scalar(std::mem::take(choice), user)?,
            }
        }
        Ok(())
    }

    /// The arguments of an aggregate or window function.
    fn summarised(&self, name: &str, arguments: &mut [Expr], distinct: bool) -> Result<()> {
        if !self.any_json(&*arguments)? {
            return Ok(());
        }
        let is_json = self.type_of(&arguments[0])? == JSON;
        match (name, arguments) {
            ("count", [operand]) if distinct => *operand = self.sort_key(std::mem::take(operand))?,
            ("min" | "max", [operand]) if is_json => *operand = Function::Sortable.call([std::mem::take(operand)]),
            ("lag" | "lead", [operand, _, default]) => self.choices(name, vec![operand, default])?,
            (_, [_, rest @ ..]) if CARRYING.contains(&name) && !distinct && !self.any_json(&*rest)? => {}
            _ => {
                return refuse(
                    format!("{name}{} does not take JSON", if distinct { "(DISTINCT …)" } else { "" }),
                    SCALAR_HINT,
                );
            }
        }
        Ok(())
    }
}

/// The same frame in `GROUPS`, since DataFusion has no `RANGE` over the bytes that JSON is sorted by.
fn by_groups(range: &WindowFrame) -> Result<WindowFrame> {
    let has_offset = |bound: &WindowFrameBound| !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow;
    if has_offset(&range.start_bound) || has_offset(&range.end_bound) {
        return refuse("a RANGE with an offset cannot be ordered by JSON", SCALAR_HINT);
    }
    Ok(WindowFrame::new_bounds(WindowFrameUnits::Groups, range.start_bound.clone(), range.end_bound.clone()))
}
