//! A UUID column is its text in lower case, so a constant that it is compared with has to be spelled so too.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, Result, ScalarValue};
use datafusion::logical_expr::{Expr, lit};
use tailwater_model::ColumnType;
use tailwater_row::from_text;

use crate::numeric::compared;

pub(super) fn respell(mut expr: Expr, is_uuid: impl Fn(&Column) -> bool) -> Result<Transformed<Expr>> {
    let operands = compared(&mut expr);
    if !operands.iter().any(|operand| operand.try_as_col().is_some_and(&is_uuid)) {
        return Ok(Transformed::no(expr));
    }
    for operand in operands {
        let usual = |part: Expr| Ok(Transformed::yes(part.as_literal().and_then(usual_spelling).map_or(part, lit)));
        *operand = std::mem::take(operand).transform_up(usual)?.data;
    }
    Ok(Transformed::yes(expr))
}

fn usual_spelling(constant: &ScalarValue) -> Option<ScalarValue> {
    constant.try_as_str()??;
    ScalarValue::try_from_array(&from_text(&constant.to_array().ok()?, ColumnType::Uuid).ok()?, 0).ok()
}
