//! A cursor over one statement's tokens, whose errors never repeat a password.

use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Whitespace};
use tailwater_model::limits::MAX_EXPRESSION_DEPTH;
use tailwater_model::{DEFAULT_SCHEMA, Error, ErrorKind, Result, TableName};

use super::split::Piece;
use super::{folded, reads, shape};
use crate::error::unsupported;

/// As in `database.schema.table.column`.
const MAX_QUALIFIERS: usize = 3;
const MAX_NAME_BYTES: usize = 255;
const MAX_MESSAGE_CHARS: usize = 300;

pub(crate) struct Tokens<'a> {
    parser: Parser<'static>,
    script: &'a str,
}

impl<'a> Tokens<'a> {
    pub fn new(piece: &Piece, script: &'a str) -> Result<Self> {
        let mut tokens =
            Tokenizer::new(&PostgreSqlDialect {}, &piece.text).tokenize_with_location().map_err(|cause| {
                let line = cause.location.line + piece.lines_before;
                syntax_error(
                    script,
                    &format!("Expected: a word, number or sign, found: {} at Line: {line}", cause.message),
                )
            })?;
        let (mut after_period, mut periods) = (false, 0);
        for token in &mut tokens {
            token.span.start.line += piece.lines_before;
            token.span.end.line += piece.lines_before;
            match &mut token.token {
                Token::Whitespace(_) => continue,
                // The parser backtracks over every dotted word, but not over a string. This far in, it is a field.
                Token::Word(word) if after_period && periods > MAX_QUALIFIERS => {
                    token.token = Token::SingleQuotedString(std::mem::take(&mut word.value));
                }
                // A document's field may have any name: `doc.user`, `doc.interval`.
                Token::Word(word) if after_period => word.keyword = Keyword::NoKeyword,
                _ => {}
            }
            let is_period = token.token == Token::Period;
            periods = if is_period || after_period { periods + usize::from(is_period) } else { 0 };
            after_period = is_period;
        }
        let words = tokens.iter_mut().map(|spanned| &mut spanned.token);
        let mut words: Vec<_> = words.filter(|token| !matches!(token, Token::Whitespace(_))).collect();
        reads::standardise(&mut words);
        replace_distinct_from(&mut words)?;
        // The parser counts up to three steps for one level, so the exact limit is checked on the tree.
        let parser = Parser::new(&PostgreSqlDialect {}).with_recursion_limit(4 * MAX_EXPRESSION_DEPTH);
        Ok(Self { parser: parser.with_tokens_with_locations(tokens), script })
    }

    pub fn standard_statement(&mut self) -> Result<ast::Statement> {
        self.standard(Parser::parse_statement)
    }

    pub fn query(&mut self) -> Result<ast::Statement> {
        self.standard(Parser::parse_query).map(ast::Statement::Query)
    }

    pub fn expression(&mut self) -> Result<ast::Expr> {
        self.standard(Parser::parse_expr)
    }

    fn standard<T>(&mut self, parse: fn(&mut Parser<'static>) -> Result<T, ParserError>) -> Result<T> {
        parse(&mut self.parser).map_err(|cause| match cause {
            ParserError::RecursionLimitExceeded => shape::too_deep(),
            ParserError::ParserError(text) | ParserError::TokenizerError(text) => syntax_error(self.script, &text),
        })
    }

    /// The statement's text from the next token on.
    pub fn rest_of<'p>(&self, piece: &'p Piece) -> &'p str {
        let start = self.parser.peek_token_ref().span.start;
        let lines = start.line.saturating_sub(piece.lines_before + 1) as usize;
        let line = &piece.text[piece.text.split_inclusive('\n').take(lines).map(str::len).sum::<usize>()..];
        line.char_indices().nth(start.column.saturating_sub(1) as usize).map_or("", |(offset, _)| &line[offset..])
    }

    /// Whether the word comes anywhere in the rest of the statement.
    pub fn has_word_ahead(&self, wanted: &str) -> bool {
        let ahead = (self.parser.index()..).map(|index| &self.parser.token_at(index).token);
        ahead
            .take_while(|token| **token != Token::EOF)
            .any(|token| matches!(token, Token::Word(word) if word.value.eq_ignore_ascii_case(wanted)))
    }

    pub fn expected(&self, what: &str) -> Error {
        let found = self.parser.peek_token_ref();
        syntax_error(self.script, &format!("Expected: {what}, found: {found}{}", found.span.start))
    }

    /// The next token in capitals, if it is a word without quotes.
    pub fn peek_word(&self) -> Option<String> {
        self.word_at(0).map(str::to_ascii_uppercase)
    }

    /// The token that is `offset` ahead.
    pub fn peek(&self, offset: usize) -> &Token {
        &self.parser.peek_nth_token_ref(offset).token
    }

    pub fn word_at(&self, offset: usize) -> Option<&str> {
        match &self.parser.peek_nth_token_ref(offset).token {
            Token::Word(word) if word.quote_style.is_none() => Some(&word.value),
            _ => None,
        }
    }

    /// Takes these words if they all come next.
    pub fn take(&mut self, words: &str) -> bool {
        let mut wanted = words.split(' ').enumerate();
        let found =
            wanted.all(|(offset, word)| self.word_at(offset).is_some_and(|next| next.eq_ignore_ascii_case(word)));
        if found {
            words.split(' ').for_each(|_| self.parser.advance_token());
        }
        found
    }

    /// Takes the first of these phrases that comes next.
    pub fn take_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.take(phrase))
    }

    pub fn expect(&mut self, words: &str) -> Result<()> {
        if self.take(words) { Ok(()) } else { Err(self.expected(words)) }
    }

    pub fn take_sign(&mut self, sign: &Token) -> bool {
        self.parser.consume_token(sign)
    }

    pub fn expect_sign(&mut self, sign: &Token) -> Result<()> {
        if self.take_sign(sign) { Ok(()) } else { Err(self.expected(&sign.to_string())) }
    }

    pub fn at_end(&self) -> bool {
        self.parser.peek_token_ref().token == Token::EOF
    }

    pub fn expect_end(&self) -> Result<()> {
        if self.at_end() { Ok(()) } else { Err(self.expected("the end of the statement")) }
    }

    pub fn name(&mut self) -> Result<String> {
        let next = self.parser.peek_token_ref();
        match &next.token {
            Token::Word(word) if (1..=MAX_NAME_BYTES).contains(&word.value.len()) && !word.value.contains('\0') => {
                let name = folded(&word.to_ident(next.span));
                self.parser.advance_token();
                Ok(name)
            }
            Token::Word(_) => Err(self.expected(&format!("a name of 1 to {MAX_NAME_BYTES} bytes"))),
            _ => Err(self.expected("a name")),
        }
    }

    pub fn table_name(&mut self) -> Result<TableName> {
        let first = self.name()?;
        Ok(if self.take_sign(&Token::Period) {
            TableName { schema: first, name: self.name()? }
        } else {
            TableName { schema: DEFAULT_SCHEMA.to_owned(), name: first }
        })
    }

    /// A string in any kind of quotes, a word or a number, as text.
    pub fn value(&mut self) -> Result<String> {
        let sign = if self.take_sign(&Token::Minus) { "-" } else { "" };
        let text = match &self.parser.peek_token_ref().token {
            Token::SingleQuotedString(text)
            | Token::EscapedStringLiteral(text)
            | Token::UnicodeStringLiteral(text)
            | Token::Number(text, _) => text,
            Token::DollarQuotedString(quoted) => &quoted.value,
            Token::Word(word) => &word.value,
            Token::Placeholder(_) => {
                return Err(self.expected("a value").with_hint("Only queries, INSERT and DELETE take parameters"));
            }
            _ => return Err(self.expected("a value")),
        };
        let value = format!("{sign}{text}");
        self.parser.advance_token();
        Ok(value)
    }
}

/// Makes operators of `IS [NOT] DISTINCT FROM`. As words, the parser lets them swallow a following `AND`, and
/// DataFusion does not show them to the hook that tells JSON apart. The positive form borrows the rare `!~~*`.
fn replace_distinct_from(words: &mut [&mut Token]) -> Result<()> {
    const BORROWED: Token = Token::ExclamationMarkDoubleTildeAsterisk;
    if words.iter().any(|token| **token == BORROWED) {
        return Err(unsupported("the operator !~~*").with_hint("Write NOT ILIKE"));
    }
    for (phrase, operator) in [
        (&[Keyword::IS, Keyword::DISTINCT, Keyword::FROM][..], BORROWED),
        (&[Keyword::IS, Keyword::NOT, Keyword::DISTINCT, Keyword::FROM], Token::Spaceship),
    ] {
        for start in 0..words.len().saturating_sub(phrase.len()) {
            let found = &mut words[start..start + phrase.len()];
            if found
                .iter()
                .zip(phrase)
                .all(|(token, wanted)| matches!(token, Token::Word(word) if word.keyword == *wanted))
            {
                found.iter_mut().for_each(|token| **token = Token::Whitespace(Whitespace::Space));
                *found[0] = operator.clone();
            }
        }
    }
    Ok(())
}

/// A slip can make any token part of a password, so near one, an error gives only the place.
fn syntax_error(script: &str, message: &str) -> Error {
    let lowercase = script.to_ascii_lowercase();
    let has_secret = ["pass", "pwd", "location", "://"].iter().any(|sign| lowercase.contains(sign));
    let (complaint, place) = message.rfind(" at Line: ").map_or((message, ""), |start| message.split_at(start));
    let complaint = match complaint.split_once(", found") {
        Some((expected, _)) if has_secret => expected,
        None if has_secret => "the statement is malformed",
        _ => complaint,
    };
    let complaint: String = complaint.chars().take(MAX_MESSAGE_CHARS).collect();
    let complaint = complaint.replacen("Expected:", "expected", 1).replacen("found: EOF", "found the end", 1);
    let place: String = place.chars().filter(|&c| c != ':').take(40).collect();
    let message = format!("syntax error{}: {}", place.to_lowercase(), complaint.replacen("found:", "found", 1));
    Error::new(ErrorKind::Syntax, message)
}
