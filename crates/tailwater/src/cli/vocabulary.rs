//! The words that a statement can hold: keywords, and the names that the cluster has.

use std::time::Duration;

use serde::de::DeserializeOwned;
use tailwater_client::{Client, Request};
use tailwater_model::TableName;

/// Completions and suggestions are not worth a longer wait.
const PATIENCE: Duration = Duration::from_secs(5);

const VERBS: &str = "\
    ALTER BEGIN COMMIT CREATE DELETE DEPLOY DROP END EXPLAIN INSERT QUIESCE RESET ROLLBACK SELECT SET SHOW START \
    STOP SYNC TRUNCATE UNDEPLOY VALUES VERIFY WITH";
const OTHER_KEYWORDS: &str = "\
    ALL ANALYZE AND APPLICATION AS ASC ATTACH BETWEEN BIGINT BOOLEAN BROKERS BY CASE CAST CDC CHECKPOINT COLLECTION \
    COLLECTIONS CONSISTENT CROSS DESC DETACH DISTINCT DOUBLE ELSE ENABLE_IMAGES ENFORCED EXCEPT EXCLUDE EXISTS FALSE \
    FILTER FROM FULL GROUP HAVING HISTORY IF ILIKE IN INNER INPUT INTEGER INTERSECT INTERVAL INTO IS JOIN JSON \
    JSON_ARRAY_ELEMENTS JSON_VALUE KEY LEFT LIKE LIMIT LOCATION MIRROR NOT NULL NUMERIC OFFSET ON ON_HISTORY_LOST OR \
    ORDER OUTPUT OVER PARTITION PASSWORD PAUSE PRECISION PRIMARY READ_SNAPSHOT READ_STREAM RELOAD RESUME RIGHT \
    SOURCE STREAM TABLE TARGET TEXT THEN TIMESTAMP TOPIC TRUE TRY_CAST TYPE UNION UNNEST URL USER USING VIEW WHEN \
    WHERE";

/// The words that begin a statement.
pub fn verbs() -> impl Iterator<Item = &'static str> {
    VERBS.split(' ')
}

pub fn keywords() -> impl Iterator<Item = &'static str> {
    verbs().chain(OTHER_KEYWORDS.split(' '))
}

pub fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The candidate that `word` is most likely a slip for, in any letter case.
pub fn nearest<T: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = T>) -> Option<T> {
    let (word, allowed) = (word.to_lowercase(), if word.len() < 7 { 1 } else { 2 });
    let distance = |candidate: &str| {
        (candidate.len().abs_diff(word.len()) <= allowed)
            .then(|| strsim::osa_distance(&word, &candidate.to_lowercase()))
    };
    let near = candidates.into_iter().filter_map(|candidate| Some((distance(candidate.as_ref())?, candidate)));
    near.filter(|(distance, _)| *distance <= allowed).min_by_key(|(distance, _)| *distance).map(|(_, near)| near)
}

/// Whether a password may be in it, however it is mistyped. Such a statement is neither saved nor quoted.
pub fn may_hold_password(statement: &str) -> bool {
    let text = statement.to_lowercase();
    let words = || text.split(|character| !is_word_character(character)).filter(|word| !word.is_empty());
    let defines_a_login = |(verb, object): (&str, &str)| {
        nearest(verb, ["create", "alter"]).is_some() && nearest(object, ["location", "source", "target"]).is_some()
    };
    ["passw", "pwd", "secret", "://"].iter().any(|sign| text.contains(sign))
        || words().any(|word| nearest(word, ["password"]).is_some())
        || words().zip(words().skip(1)).any(defines_a_login)
}

/// A query's rows, or none if it fails or is slow.
pub async fn look_up<T: DeserializeOwned>(client: &Client, request: impl Into<Request>) -> Vec<T> {
    let answer = tokio::time::timeout(PATIENCE, client.execute(request)).await;
    answer.ok().and_then(|output| output.ok()?.rows().ok()).unwrap_or_default()
}

/// The column `name` of a query's rows.
pub async fn names(client: &Client, request: impl Into<Request>) -> Vec<String> {
    let rows: Vec<serde_json::Value> = look_up(client, request).await;
    rows.iter().filter_map(|row| Some(row["name"].as_str()?.to_owned())).collect()
}

pub async fn tables(client: &Client) -> Vec<TableName> {
    look_up(client, "SELECT table_schema AS \"schema\", table_name AS name FROM information_schema.tables").await
}

/// The first few tables that a statement names.
pub fn tables_named<'a>(statement: &str, tables: &'a [TableName]) -> Vec<&'a TableName> {
    let is_part = |character| is_word_character(character) || character == '.';
    let lowercase = statement.to_lowercase();
    let is_named = |table: &&TableName| {
        let name = table.to_string().to_lowercase();
        let stands_alone =
            |at: usize| !lowercase[..at].ends_with(is_part) && !lowercase[at + name.len()..].starts_with(is_part);
        lowercase.match_indices(&name).any(|(at, _)| stands_alone(at))
    };
    tables.iter().filter(is_named).take(8).collect()
}

pub async fn columns(client: &Client, tables: &[&TableName]) -> Vec<String> {
    let sql = "SELECT column_name AS name FROM information_schema.columns WHERE table_schema = $1 AND table_name = $2";
    let of = |table: &&TableName| names(client, Request::new(sql).bind(&table.schema).bind(&table.name));
    futures::future::join_all(tables.iter().map(of)).await.concat()
}
