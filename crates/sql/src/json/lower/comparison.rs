//! Comparisons that involve JSON or `_id`.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, Operator, binary_expr, cast, lit};
use tailwater_document::canonical_id_text;

use super::quoted::check_bound;
use super::{Scope, unquotes};
use crate::error::refuse;
use crate::json::compare::is_comparable;
use crate::json::untyped::other_reading;
use crate::json::{Function, JSON, KEY, SCALAR_HINT, holds_json};
use crate::plan::evaluate;

const OBJECT_ID_DIGITS: usize = 24;

impl Scope<'_> {
    pub(super) fn comparison(&self, left: Expr, operator: Operator, right: Expr) -> Result<Expr> {
        let types = [self.type_of(&left)?, self.type_of(&right)?];
        let rank = |found: &DataType| 2 * u8::from(holds_json(found)) + u8::from(*found == KEY);
        if rank(&types[1]) > rank(&types[0]) {
            return self.comparison(right, operator.swap().unwrap_or(operator), left);
        }
        let is_equality = matches!(operator, Operator::Eq | Operator::NotEq | Operator::IsNotDistinctFrom);
        match &types {
            [_, DataType::Null] if operator == Operator::IsNotDistinctFrom => Ok(left.is_null()),
            [_, DataType::Null] => Ok(lit(ScalarValue::Boolean(None))),
            [JSON, JSON | KEY] if is_equality => {
                let [left, right] = matching_keys([self, self], [left, right])?;
                Ok(binary_expr(left, operator, right))
            }
            [JSON, JSON | KEY] => Ok(by_value(left, operator, self.json(right)?)),
            [JSON, other] if is_comparable(other) => Ok(match other_reading(&right) {
                Some(also) if operator == Operator::NotEq => {
                    by_value(left.clone(), operator, also).and(by_value(left, operator, right))
                }
                Some(also) => by_value(left.clone(), operator, also).or(by_value(left, operator, right)),
                None => by_value(left, operator, right),
            }),
            [KEY, KEY] => Ok(binary_expr(left, operator, right)),
            [KEY, other] if is_equality && can_be_id(other) => Ok(binary_expr(left, operator, self.id_text(right)?)),
            // `_id` is text, and is ordered as ORDER BY orders it, so that it can be paged through.
            [KEY, other] if other.is_string() => check_bound(&right).map(|()| binary_expr(left, operator, right)),
            [KEY, other] if is_comparable(other) => Ok(by_value(self.json(left)?, operator, right)),
            [JSON | KEY, _] => refuse(format!("JSON cannot be compared with {}", types[1]), SCALAR_HINT),
            [list, _] if holds_json(list) => refuse("a list of JSON cannot be compared", "Expand it with UNNEST"),
            // Such as `upper(_id)`, which was of `_id`'s type until it was lowered.
            _ => {
                let plain = binary_expr(left, operator, right);
                self.check_quotes(&plain).map(|()| plain)
            }
        }
    }

    /// What `_id` must be to equal text or an integer. Text that could only miss is refused.
    fn id_text(&self, operand: Expr) -> Result<Expr> {
        if !self.type_of(&operand)?.is_string() {
            return Ok(cast(operand, KEY));
        }
        if unquotes(&operand) || (self.json_value_below && operand.any_column_refs()) {
            return refuse(
                "JSON_VALUE(…) cannot be compared with _id, which is JSON text and has a string's quotes",
                "Compare the field itself, as in o.doc.customerId = c._id",
            );
        }
        match constant(&operand).as_ref().and_then(ScalarValue::try_as_str) {
            Some(text) => Ok(lit(ScalarValue::LargeUtf8(text.map(canonical_id).transpose()?))),
            None => Ok(Function::Id.call([Function::Parse.call([operand])])),
        }
    }

    pub(super) fn in_list(&self, operand: Expr, mut list: Vec<Expr>, negated: bool) -> Result<Expr> {
        let operand_type = self.type_of(&operand)?;
        if operand_type == JSON {
            list.extend(list.iter().filter_map(other_reading).collect::<Vec<_>>());
        }
        let (mut ids, mut constants, mut tests) = (Vec::new(), Vec::<Vec<ScalarValue>>::new(), Vec::new());
        for item in list {
            let item_type = self.type_of(&item)?;
            let value = (operand_type == JSON && is_comparable(&item_type)).then(|| constant(&item)).flatten();
            match value.filter(|value| !value.is_null()) {
                Some(value) => match constants.iter_mut().find(|same| same[0].data_type() == value.data_type()) {
                    Some(same) => same.push(value),
                    None => constants.push(vec![value]),
                },
                None if operand_type == KEY && can_be_id(&item_type) => {
                    ids.push(self.id_text(item)?);
                }
                None => tests.push(self.comparison(operand.clone(), Operator::Eq, item)?),
            }
        }
        for values in constants {
            let list = ScalarValue::new_list_nullable(&values, &values[0].data_type());
            tests.push(Function::In.call([operand.clone(), lit(ScalarValue::List(list))]));
        }
        tests.extend((!ids.is_empty()).then(|| operand.in_list(ids, false)));
        let found = any(tests);
        Ok(if negated { !found } else { found })
    }

    /// `operand = ANY(list)`.
    pub(super) fn in_array(&self, operand: Expr, list: Expr) -> Result<Expr> {
        match constant(&list) {
            Some(list) if list.is_null() => Ok(lit(ScalarValue::Boolean(None))),
            Some(ScalarValue::List(list)) => {
                let items = list.value(0);
                let item = |index| ScalarValue::try_from_array(&items, index).map(lit);
                self.in_list(operand, (0..items.len()).map(item).collect::<Result<_>>()?, false)
            }
            _ => refuse("ANY over JSON or _id takes a constant list or a parameter", "Expand the list with UNNEST"),
        }
    }

    pub(super) fn in_subquery(&self, mut test: InSubquery) -> Result<Expr> {
        let rows = Arc::clone(&test.subquery.subquery);
        let [column] = &rows.schema().columns()[..] else { return Ok(Expr::InSubquery(test)) };
        let inner = Scope { schema: rows.schema(), json_value_below: self.json_value_below };
        let operands = [std::mem::take(&mut *test.expr), Expr::Column(column.clone())];
        let [operand, item] = matching_keys([self, &inner], operands)?;
        *test.expr = operand;
        if !matches!(item, Expr::Column(_)) {
            test.subquery.subquery = Arc::new(LogicalPlanBuilder::from(rows).project([item.alias("item")])?.build()?);
        }
        Ok(Expr::InSubquery(test))
    }
}

/// Two expressions that are equal as bytes when the operands are equal by value, so that a join can hash them.
pub(super) fn matching_keys(scopes: [&Scope; 2], [left, right]: [Expr; 2]) -> Result<[Expr; 2]> {
    match &[scopes[0].type_of(&left)?, scopes[1].type_of(&right)?] {
        [JSON, JSON] => Ok([Function::SortKey.call([left]), Function::SortKey.call([right])]),
        [JSON, KEY] => Ok([Function::Id.call([left]), right]),
        [KEY, JSON] => Ok([left, Function::Id.call([right])]),
        [KEY, other] if can_be_id(other) => Ok([left, scopes[1].id_text(right)?]),
        [other, KEY] if can_be_id(other) => Ok([scopes[0].id_text(left)?, right]),
        types if types.iter().any(holds_json) => {
            refuse("IN (SELECT …), USING, INTERSECT and EXCEPT match JSON only with JSON or _id", SCALAR_HINT)
        }
        _ => Ok([left, right]),
    }
}

/// Whether [`Scope::id_text`] takes this type.
fn can_be_id(data_type: &DataType) -> bool {
    *data_type != KEY && (data_type.is_string() || data_type.is_integer())
}

fn by_value(json: Expr, operator: Operator, other: Expr) -> Expr {
    let compare = |json, name: &str, other| Function::Compare.call([json, lit(name), other]);
    match operator {
        Operator::NotEq => !compare(json, "=", other),
        Operator::IsNotDistinctFrom => {
            compare(json.clone(), "=", other.clone()).is_true().or(json.is_null().and(other.is_null()))
        }
        // The buckets give a join something to hash.
        Operator::Eq if reads_rows(&other) => {
            let same_bucket = Function::Bucket.call([json.clone()]).eq(Function::Bucket.call([other.clone()]));
            same_bucket.and(compare(json, "=", other))
        }
        _ => compare(json, &operator.to_string(), other),
    }
}

fn reads_rows(expr: &Expr) -> bool {
    (expr.any_column_refs() || expr.contains_outer()) && !expr.is_volatile()
}

/// `OR` of them all, as a balanced tree.
fn any(mut tests: Vec<Expr>) -> Expr {
    if tests.len() <= 1 {
        return tests.pop().unwrap_or(lit(false));
    }
    let second_half = tests.split_off(tests.len() / 2);
    any(tests).or(any(second_half))
}

/// The expression's value, if it is the same for every row and can be had now.
pub(super) fn constant(expr: &Expr) -> Option<ScalarValue> {
    if let Expr::Literal(value, _) = expr {
        return Some(value.clone());
    }
    let has_subquery = expr.exists(|part| Ok(matches!(part, Expr::ScalarSubquery(_)))).ok()?;
    if expr.any_column_refs() || expr.contains_outer() || expr.is_volatile() || has_subquery {
        return None;
    }
    evaluate(expr.clone()).ok()
}

fn canonical_id(text: &str) -> Result<String> {
    let like_object_id = text.len() == OBJECT_ID_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    match canonical_id_text(text) {
        // Hex with one `e` in it can be read as a number.
        Some(canonical) if !like_object_id || canonical == text => Ok(canonical),
        _ => {
            let shown = format!("{text:.80}").replace('\'', "''");
            let string = format!(r#"_id = '"{}"'"#, shown.replace('\\', r"\\").replace('"', r#"\""#));
            let hint = match like_object_id {
                true => format!(
                    r#"Write _id = '{{"$oid":"{}"}}' for an ObjectId, or {string} for a string"#,
                    text.to_ascii_lowercase()
                ),
                false => format!("Write {string} for a string"),
            };
            refuse(format!("no _id can be '{shown}', because _id is the JSON text of the key"), hint)
        }
    }
}
