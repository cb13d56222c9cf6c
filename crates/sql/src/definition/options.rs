use datafusion::sql::sqlparser::tokenizer::Token;
use tailwater_model::{Error, ErrorKind, Options, Result};

use crate::parse::Tokens;

/// `NAME = value` pairs, in parentheses or not. Errors repeat neither, since a stray quote can put a password in both.
pub(super) struct Given {
    statement: &'static str,
    /// Those that have not been taken.
    pub rest: Options,
}

impl Given {
    pub fn parse(tokens: &mut Tokens, statement: &'static str) -> Result<Self> {
        let mut rest = Options::default();
        let enclosed = tokens.take_sign(&Token::LParen);
        while if enclosed { !tokens.take_sign(&Token::RParen) } else { !tokens.at_end() } {
            let name = tokens.name()?.to_ascii_lowercase();
            tokens.expect_sign(&Token::Eq)?;
            if rest.0.insert(name, tokens.value()?).is_some() {
                return Err(invalid(format!("{statement} has an option twice")));
            }
            tokens.take_sign(&Token::Comma);
        }
        Ok(Self { statement, rest })
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.rest.0.remove(name)
    }

    pub fn take_flag(&mut self, name: &str) -> Result<bool> {
        let flag = self.rest.flag(name)?;
        self.take(name);
        Ok(flag.unwrap_or(false))
    }

    pub fn require(&mut self, name: &str) -> Result<String> {
        self.take(name).ok_or_else(|| invalid(format!("{} needs {} = '…'", self.statement, name.to_ascii_uppercase())))
    }
}

pub(super) fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, message)
}
