//! psycopg sends a list of strings with no type, and the planner takes an untyped parameter for text.

use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

/// The indexes of the parameters that can only be arrays: in `ANY($1)`, `$1::T[]` and `CAST($1 AS T[])`.
pub fn array_parameters(sql: &str) -> Vec<usize> {
    let mut tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize().unwrap_or_default();
    tokens.retain(|token| !matches!(token, Token::Whitespace(_)));
    let arrays = tokens.iter().enumerate().filter_map(|(at, token)| {
        let Token::Placeholder(name) = token else { return None };
        let index = usize::from(name.strip_prefix('$')?.parse::<u16>().ok()?).checked_sub(1)?;
        is_array_use(&tokens[..at], &tokens[at + 1..]).then_some(index)
    });
    arrays.collect()
}

fn is_array_use(before: &[Token], after: &[Token]) -> bool {
    match (before, after) {
        ([.., Token::Word(word), Token::LParen], [Token::RParen, ..]) => {
            matches!(word.keyword, Keyword::ANY | Keyword::SOME | Keyword::ALL)
        }
        ([.., Token::LParen], [Token::Word(word), rest @ ..]) if word.keyword == Keyword::AS => is_array_type(rest),
        (_, [Token::DoubleColon, rest @ ..]) => is_array_type(rest),
        _ => false,
    }
}

fn is_array_type(tokens: &[Token]) -> bool {
    let mut after_name = tokens.iter().skip_while(|token| matches!(token, Token::Word(_)));
    (after_name.next(), after_name.next()) == (Some(&Token::LBracket), Some(&Token::RBracket))
}
