use std::sync::Arc;

use datafusion::sql::sqlparser::tokenizer::Token;
use tailwater_model::application::{Action, Adapter, Component, Statement, bad_property};
use tailwater_model::{Error, ErrorKind, Result, StoredSecret};

use super::Command;
use crate::parse::Tokens;
use crate::statement::Runnable;

const MAX_NAME_BYTES: usize = 255;
const MAX_PROPERTY_NAME_BYTES: usize = 64;
/// Every node keeps them in memory.
const MAX_PROPERTIES_BYTES: usize = 256 << 10;

const PHRASES: [&str; 10] = [
    "CREATE APPLICATION",
    "CREATE SOURCE",
    "CREATE TARGET",
    "END APPLICATION",
    "DEPLOY APPLICATION",
    "UNDEPLOY APPLICATION",
    "START APPLICATION",
    "QUIESCE APPLICATION",
    "STOP APPLICATION",
    "DROP APPLICATION",
];

/// `None`, with no token taken, for a statement of another kind.
pub(crate) fn parse(tokens: &mut Tokens) -> Result<Option<Arc<dyn Runnable>>> {
    let is = |offset, word: &str| tokens.word_at(offset).is_some_and(|found| found.eq_ignore_ascii_case(word));
    if is(0, "SHOW") && is(if *tokens.peek(2) == Token::Period { 4 } else { 2 }, "CHECKPOINT") {
        tokens.expect("SHOW")?;
        let name = name(tokens)?;
        tokens.expect("CHECKPOINT HISTORY")?;
        return Ok(Some(Arc::new(Command::History(name))));
    }
    let Some(tag) = tokens.take_any(&PHRASES) else { return Ok(None) };
    let order =
        |tokens: &mut Tokens, action| name(tokens).map(|name| Statement::Order { name, action, if_exists: false });
    let statement = match tag {
        "CREATE APPLICATION" => Statement::Open(name(tokens)?),
        "CREATE SOURCE" => component(tokens, Adapter::READERS, "OUTPUT TO")?,
        "CREATE TARGET" => component(tokens, Adapter::WRITERS, "INPUT FROM")?,
        "END APPLICATION" => Statement::End(name(tokens)?),
        "START APPLICATION" => order(tokens, Action::Start)?,
        "QUIESCE APPLICATION" => order(tokens, Action::Quiesce)?,
        "STOP APPLICATION" => order(tokens, Action::Stop)?,
        "DROP APPLICATION" => {
            let (if_exists, name) = (tokens.take("IF EXISTS"), name(tokens)?);
            tokens.take("CASCADE");
            Statement::Order { name, action: Action::Drop, if_exists }
        }
        _ => return Ok(Some(Arc::new(Command::Deployment { tag, name: name(tokens)? }))),
    };
    Ok(Some(Arc::new(Command::Change { tag, statement })))
}

/// With its namespace, if it has one.
fn name(tokens: &mut Tokens) -> Result<String> {
    let mut name = tokens.name()?;
    if tokens.take_sign(&Token::Period) {
        name = format!("{name}.{}", tokens.name()?);
    }
    if name.len() > MAX_NAME_BYTES {
        let message = format!("a name with its namespace can be {MAX_NAME_BYTES} bytes long");
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    Ok(name)
}

fn component(tokens: &mut Tokens, adapters: &[Adapter], direction: &str) -> Result<Statement> {
    let own_name = name(tokens)?;
    tokens.expect("USING")?;
    let given = tokens.name()?;
    let adapter = *adapters.iter().find(|adapter| adapter.as_str().eq_ignore_ascii_case(&given)).ok_or_else(|| {
        let known: Vec<_> = adapters.iter().map(|adapter| adapter.as_str()).collect();
        Error::new(ErrorKind::Unsupported, format!("the adapter {given} is not supported here"))
            .with_hint(format!("Use one of {}", known.join(", ")))
    })?;
    let (mut properties, mut password, mut bytes) = (Vec::new(), None, 0);
    tokens.expect_sign(&Token::LParen)?;
    while !tokens.take_sign(&Token::RParen) {
        let property = tokens.word_at(0).filter(|word| word.len() <= MAX_PROPERTY_NAME_BYTES).map(str::to_owned);
        let property = property.ok_or_else(|| tokens.expected("the name of a property"))?;
        tokens.name()?;
        tokens.expect_sign(&Token::Colon)?;
        let value = tokens.value()?.replace("\\\"", "\"");
        bytes += property.len() + value.len();
        if bytes > MAX_PROPERTIES_BYTES {
            let message =
                format!("the properties of a source or target can be {} KiB long", MAX_PROPERTIES_BYTES >> 10);
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        if !property.eq_ignore_ascii_case("Password") {
            properties.push((property, value));
        } else if password.replace(StoredSecret::Plain(value.into())).is_some() {
            return Err(bad_property("Password", "is given twice"));
        }
        if *tokens.peek(0) != Token::RParen {
            tokens.expect_sign(&Token::Comma)?;
        }
    }
    if matches!(adapter, Adapter::FileWriter | Adapter::KafkaWriter) && tokens.take("FORMAT USING") {
        tokens.expect("JSONFormatter")?;
        if tokens.take_sign(&Token::LParen) {
            tokens.expect_sign(&Token::RParen)?;
        }
    }
    tokens.expect(direction)?;
    let component = Component { name: own_name, adapter, channel: name(tokens)?, properties, password };
    Ok(Statement::Add { application: None, component })
}
