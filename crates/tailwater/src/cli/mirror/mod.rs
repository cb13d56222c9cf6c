//! `tailwater mirror`: creates a location and a mirror, or finds them, and waits until the mirror has caught up.

mod progress;
mod setup;

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use clap::Args;
use clap::builder::BoolishValueParser;
use indicatif::HumanCount;
use tailwater_client::Client;
use tailwater_model::{Error, ErrorKind, Identifier, Pattern, Result, Secret, Selection};

use self::progress::Progress;
use self::setup::{Login, Wanted};
use super::connection::Connection;
use super::ingest::Ingest;
use super::quoting::identifier;
use super::signals::StopSignals;
use super::terminal::{one_line, print_line, remark};

const PASSWORD_VARIABLE: &str = "TAILWATER_SOURCE_PASSWORD";
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Watching many tables must not slow their loads, so a poll is followed by a rest this many times as long.
const REST_FACTOR: u32 = 10;
const LONGEST_REST: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Mirror {
    /// The source's connection string, without credentials
    url: String,

    /// What to mirror, from one database: 'app.$' for all of it, 'app.log_$' for a prefix, or 'app.a, app.b'
    collections: String,

    /// The user to log in to the source as
    #[arg(long, env = "TAILWATER_USER")]
    user: Option<String>,

    /// The name of the mirror, its schema and its location [default: the database's]
    #[arg(long, env = "TAILWATER_NAME")]
    name: Option<String>,

    /// Collections to leave out, written the same way
    #[arg(long, env = "TAILWATER_EXCLUDE", value_name = "COLLECTIONS")]
    exclude: Vec<String>,

    /// Turns pre- and post-images on for collections that lack them. Nothing else changes the source
    #[arg(long, env = "TAILWATER_ENABLE_IMAGES", value_parser = BoolishValueParser::new())]
    enable_images: bool,

    /// Shows a transaction across collections at once, by keeping all the tables on one shard
    #[arg(long, env = "TAILWATER_CONSISTENT", value_parser = BoolishValueParser::new())]
    consistent: bool,

    #[command(flatten)]
    connection: Connection,
}

impl Mirror {
    pub async fn run(self) -> Result<()> {
        let invalid = |message: &str, hint: &str| Error::new(ErrorKind::Invalid, message).with_hint(hint);
        if self.url.contains('@') {
            let hint = format!("Take them out, and give --user. The password is asked for, or is {PASSWORD_VARIABLE}");
            return Err(invalid("the URL holds credentials, which others could see", &hint));
        }
        if self.collections.contains("://") {
            return Err(invalid("the URL comes first", "Write tailwater mirror URL 'database.$'"));
        }
        let (include, exclude) =
            (Pattern::parse_list(&self.collections)?, Pattern::parse_list(&self.exclude.join(","))?);
        let first = include.first().ok_or_else(|| invalid("no collection is named", "Write 'database.$' for all"))?;
        let name = self.name.unwrap_or_else(|| first.database.clone());
        let client = self.connection.open().await?;
        let wanted = Wanted {
            name,
            url: self.url.trim().to_owned(),
            login: self.user.map(|user| password(&user).map(|password| Login { user, password })).transpose()?,
            collections: Selection { include, exclude },
            enable_images: self.enable_images,
            consistent: self.consistent,
        };

        let (mut signals, started) = (StopSignals::catch()?, Instant::now());
        let interrupted = |hint| Error::new(ErrorKind::Cancelled, "interrupted").with_hint(hint);
        let interruption = async {
            signals.received().await;
            interrupted("Run the same command to try again")
        };
        wanted.set_up(&client, interruption).await?;
        tokio::select! {
            watched = watch(&client, &wanted.name) => {
                let Watched { synced, mut ingests } = watched?;
                if synced.is_ok() {
                    wanted.drop_left_out(&client, &ingests).await?;
                }
                ingests.retain(|ingest| wanted.selects(ingest));
                conclude(&wanted, synced, &ingests, started.elapsed())
            }
            () = signals.received() => Err(interrupted("The mirror goes on. Run the same command to watch it again")),
        }
    }
}

fn password(user: &str) -> Result<Secret> {
    let missing = |why: String| {
        Error::new(ErrorKind::Invalid, format!("--user needs a password, and {why}"))
            .with_hint(format!("Put it in {PASSWORD_VARIABLE}"))
    };
    match std::env::var(PASSWORD_VARIABLE) {
        // A secrets file often ends with a line end.
        Ok(password) if !password.is_empty() => Ok(password.trim_end_matches(['\r', '\n']).to_owned().into()),
        Err(std::env::VarError::NotUnicode(_)) => Err(missing("the one given is not UTF-8".to_owned())),
        _ if io::stdin().is_terminal() => rpassword::prompt_password(format!("Password for {}: ", one_line(user)))
            .map(Into::into)
            .map_err(|cause| missing(format!("the terminal cannot be read: {cause}"))),
        _ => Err(missing("there is no terminal to ask on".to_owned())),
    }
}

struct Watched {
    synced: Result<()>,
    ingests: Vec<Ingest>,
}

/// Shows progress until every table has caught up or stopped.
async fn watch(client: &Client, mirror: &str) -> Result<Watched> {
    let mut progress = Progress::new();
    let synced = tokio::select! {
        synced = client.execute(format!("SYNC MIRROR {}", identifier(mirror))) => synced.map(drop),
        Err(error) = poll_while(client, mirror, &mut progress, |_| true) => return Err(error),
    };
    // SYNC fails with the first table that does, and the others are still worth waiting for.
    let others_go_on = |ingests: &[Ingest]| {
        synced.is_err() && ingests.iter().any(|ingest| ingest.state == "error") && ingests.iter().any(is_under_way)
    };
    let ingests = poll_while(client, mirror, &mut progress, others_go_on).await?;
    Ok(Watched { synced, ingests })
}

async fn poll_while(
    client: &Client,
    mirror: &str,
    progress: &mut Progress,
    go_on: impl Fn(&[Ingest]) -> bool,
) -> Result<Vec<Ingest>> {
    loop {
        let asked = Instant::now();
        let ingests = Ingest::in_schema(client, mirror).await?;
        progress.show(&ingests)?;
        if !go_on(&ingests) {
            return Ok(ingests);
        }
        tokio::time::sleep((asked.elapsed() * REST_FACTOR).clamp(POLL_INTERVAL, LONGEST_REST)).await;
    }
}

fn is_under_way(ingest: &Ingest) -> bool {
    matches!(ingest.state.as_str(), "loading" | "retrying")
}

fn conclude(wanted: &Wanted, synced: Result<()>, ingests: &[Ingest], took: Duration) -> Result<()> {
    let in_state = |state: &'static str| ingests.iter().filter(move |ingest| ingest.state == state);
    let tell = |label: &str, ingest: &Ingest| {
        remark(label, &one_line(format_args!("{}: {}", ingest.name(), ingest.last_error.as_deref().unwrap_or("?"))));
    };
    in_state("skipped").for_each(|ingest| tell("skipped", ingest));
    // A SYNC that succeeds has passed over them, as it does over the table of a dropped collection.
    in_state("error").for_each(|ingest| tell(if synced.is_ok() { "notice" } else { "failed" }, ingest));
    let is_found =
        |pattern: &Pattern| ingests.iter().any(|found| pattern.matches(&pattern.database, &found.table_name));
    for pattern in wanted.collections.include.iter().filter(|pattern| !is_found(pattern)) {
        remark("notice", &one_line(format_args!("nothing matches {pattern} yet. Names are case-sensitive")));
    }

    let (streaming, failed) = (in_state("streaming").count(), in_state("error").count());
    match synced {
        Err(error) if failed > 0 && !error.is_transient() => {
            let lacks_images = |ingest: &Ingest| ingest.last_error.as_ref().is_some_and(|why| why.contains("images"));
            let offer_images = !wanted.enable_images && in_state("error").any(lacks_images);
            let flags = if offer_images { "--enable-images or --exclude" } else { "--exclude" };
            let message = format!("{failed} of {} collections cannot be mirrored", failed + streaming);
            Err(Error::new(ErrorKind::WrongState, message)
                .with_hint(format!("Mend them as above and run this again, or add {flags}. The others go on")))
        }
        Err(error) => Err(error),
        Ok(()) => {
            let (name, tables) = (one_line(Identifier(&wanted.name)), counted(streaming as u64, "table"));
            let rows = counted(in_state("streaming").map(|ingest| ingest.rows_loaded).sum(), "row");
            print_line(format_args!(
                "Mirror {name} has caught up in {:.1} s: {tables}, {rows} loaded.",
                took.as_secs_f64()
            ))?;
            in_state("streaming").max_by_key(|ingest| ingest.rows_loaded).map_or(Ok(()), |largest| {
                print_line(format_args!(
                    "Try in `tailwater sql`: SELECT doc FROM {} LIMIT 5;",
                    one_line(largest.name())
                ))
            })
        }
    }
}

fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
