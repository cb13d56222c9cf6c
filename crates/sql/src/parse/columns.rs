//! Lists of column definitions.

use datafusion::sql::sqlparser::tokenizer::Token;
use tailwater_model::{Column, ColumnType, Result};

use super::Tokens;

/// Reads from after the opening parenthesis to past the closing one. Returns the columns and the primary key.
pub(crate) fn column_list(tokens: &mut Tokens) -> Result<(Vec<Column>, Vec<String>)> {
    let (mut columns, mut key) = (Vec::new(), Vec::new());
    loop {
        if tokens.take("PRIMARY KEY") {
            tokens.expect_sign(&Token::LParen)?;
            key.push(tokens.name()?);
            tokens.expect_sign(&Token::RParen)?;
        } else {
            let name = tokens.name()?;
            let column_type = match tokens.take_any(&["TEXT", "VARCHAR", "JSON", "JSONB", "INT"]) {
                Some("TEXT" | "VARCHAR") => ColumnType::Text,
                Some("INT") => ColumnType::Integer,
                Some(_) => ColumnType::Json,
                None => return Err(tokens.expected("a type")),
            };
            let not_null = tokens.take_any(&["NOT NULL", "NULL"]) == Some("NOT NULL");
            key.extend(tokens.take("PRIMARY KEY").then(|| name.clone()));
            columns.push(Column { name, column_type, not_null });
        }
        tokens.take("NOT ENFORCED");
        if !tokens.take_sign(&Token::Comma) {
            return tokens.expect_sign(&Token::RParen).map(|()| (columns, key));
        }
    }
}
