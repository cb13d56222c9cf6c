//! Brings the location and the mirror to what the command asks for, without harming anything that is already there.

use serde::Deserialize;
use tailwater_client::{Client, Request};
use tailwater_model::{Error, ErrorKind, Identifier, Pattern, Result, Secret, Selection};

use crate::cli::ingest::Ingest;
use crate::cli::quoting::{identifier, literal, table_name};
use crate::cli::terminal::{one_line, print_line};

pub struct Login {
    pub user: String,
    pub password: Secret,
}

pub struct Wanted {
    pub name: String,
    pub url: String,
    pub login: Option<Login>,
    pub collections: Selection,
    pub enable_images: bool,
    pub consistent: bool,
}

#[derive(Deserialize)]
struct FoundMirror {
    location_name: String,
    collections: String,
    exclude: String,
    enable_images: bool,
    consistent: bool,
}

#[derive(Deserialize)]
struct FoundLocation {
    url: String,
    streams: u64,
}

impl Wanted {
    /// If it fails or is interrupted, a location that it has made is dropped again.
    pub async fn set_up(&self, client: &Client, interruption: impl Future<Output = Error>) -> Result<()> {
        let mut made_location = false;
        let outcome = tokio::select! {
            outcome = self.create_or_resume(client, &mut made_location) => outcome,
            error = interruption => Err(error),
        };
        if outcome.is_err() && made_location {
            // This is refused if the mirror did come to be, and the next run then carries on with both.
            let drop = Request::new(format!("DROP LOCATION IF EXISTS {}", identifier(&self.name)));
            let _ = client.execute(drop.set("statement_timeout", "5s")).await;
        }
        outcome.map_err(|error| match error.kind {
            ErrorKind::SourceDenied if self.login.is_none() => error.context("no --user was given"),
            ErrorKind::AlreadyExists => error.with_hint("Choose another name with --name"),
            _ => error,
        })
    }

    async fn create_or_resume(&self, client: &Client, made_location: &mut bool) -> Result<()> {
        let mirrors = Request::new("SELECT * FROM information_schema.mirrors WHERE mirror_name = $1");
        if let Some(mirror) = client.execute(mirrors.bind(&self.name)).await?.rows()?.pop() {
            return self.resume(client, mirror).await;
        }
        let name = identifier(&self.name);
        match find_location(client, &self.name).await? {
            Some(found) => self.use_location(client, &self.name, found, false).await?,
            None => {
                let login = self.login_options().map(|login| format!(", {login}")).unwrap_or_default();
                let options = format!("SOURCE = 'MONGODB', URL = {}{login}", literal(&self.url));
                client.execute(format!("CREATE LOCATION {name} WITH ({options})")).await?;
                *made_location = true;
            }
        }
        let (location, selection) = (literal(&self.name), self.selection_options(self.enable_images));
        let options = format!("LOCATION = {location}, {selection}, CONSISTENT = {}", self.consistent);
        client.execute(format!("CREATE MIRROR {name} {options}")).await?;

        // A wildcard may be waiting for collections to come. Exact names that all miss are a slip.
        let is_exact = self.collections.include.iter().all(|pattern| !pattern.wildcard);
        if is_exact && Ingest::in_schema(client, &self.name).await?.is_empty() {
            client.execute(format!("DROP MIRROR {name}")).await?;
            let message = format!("the source has no {}", list(&self.collections.include));
            return Err(Error::new(ErrorKind::NotFound, message)
                .with_hint("Names are case-sensitive, and the user must be allowed to read them"));
        }
        print_line(format_args!("Created mirror {}.", one_line(Identifier(&self.name))))
    }

    async fn resume(&self, client: &Client, mirror: FoundMirror) -> Result<()> {
        let name = identifier(&self.name);
        let before = Selection {
            include: Pattern::parse_list(&mirror.collections)?,
            exclude: Pattern::parse_list(&mirror.exclude)?,
        };
        let database = &self.collections.include[0].database;
        if before.include.iter().any(|pattern| pattern.database != *database) {
            return Err(self.differs(&format!("is of {}", mirror.collections)));
        }
        if self.consistent && !mirror.consistent {
            return Err(self.differs("is not consistent"));
        }
        let would_stop = |table: &&Ingest| {
            let has_worked = table.state != "skipped" && !is_empty_failure(table);
            has_worked && before.contains(database, &table.table_name) && !self.selects(table)
        };
        if let Some(table) = Ingest::in_schema(client, &self.name).await?.iter().find(would_stop) {
            return Err(self.differs(&format!("has the table {}, which this would leave out", table.name())));
        }
        if let Some(found) = find_location(client, &mirror.location_name).await? {
            self.use_location(client, &mirror.location_name, found, true).await?;
        }

        let enable_images = self.enable_images || mirror.enable_images;
        if before != self.collections || enable_images != mirror.enable_images {
            client.execute(format!("ALTER MIRROR {name} SET ({})", self.selection_options(enable_images))).await?;
        }
        client.execute(format!("ALTER MIRROR {name} RESUME")).await?;
        print_line(format_args!("Carrying on with mirror {}.", one_line(Identifier(&self.name))))
    }

    pub fn selects(&self, table: &Ingest) -> bool {
        self.collections.contains(&self.collections.include[0].database, &table.table_name)
    }

    /// Drops the tables that failed on an earlier run and are left out now. The mirror must have looked at its
    /// source since it was changed.
    pub async fn drop_left_out(&self, client: &Client, tables: &[Ingest]) -> Result<()> {
        for table in tables.iter().filter(|table| is_empty_failure(table) && !self.selects(table)) {
            client.execute(format!("DROP CDC TABLE IF EXISTS {}", table_name(&table.name()))).await?;
        }
        Ok(())
    }

    /// Gives an existing location the login, if it is the mirror's own or no stream uses it.
    async fn use_location(&self, client: &Client, name: &str, found: FoundLocation, is_own: bool) -> Result<()> {
        let (shown, other_name) = (Identifier(name), "choose another name with --name");
        if found.url != self.url {
            let message = format!("location {shown} already has another URL, {}", found.url);
            let hint = format!("Give that URL, change it with ALTER LOCATION, or {other_name}");
            return Err(Error::new(ErrorKind::InUse, message).with_hint(hint));
        }
        let Some(login) = self.login_options() else { return Ok(()) };
        if found.streams > 0 && !is_own {
            return Err(Error::new(ErrorKind::InUse, format!("other streams use location {shown} and its login"))
                .with_hint(format!("Leave --user out to share that login, or {other_name}")));
        }
        client.execute(format!("ALTER LOCATION {} SET ({login})", identifier(name))).await.map(drop)
    }

    fn login_options(&self) -> Option<String> {
        let Login { user, password } = self.login.as_ref()?;
        Some(format!("USER = {}, PASSWORD = {}", literal(user), literal(password.expose())))
    }

    fn selection_options(&self, enable_images: bool) -> String {
        let [include, exclude] = [&self.collections.include, &self.collections.exclude].map(|all| literal(&list(all)));
        format!("COLLECTIONS = {include}, EXCLUDE = {exclude}, ENABLE_IMAGES = {enable_images}")
    }

    fn differs(&self, how: &str) -> Error {
        let name = Identifier(&self.name);
        Error::new(ErrorKind::InUse, one_line(format_args!("mirror {name} already exists, and {how}")))
            .with_hint(format!("Choose another name with --name, or run DROP MIRROR {name} first"))
    }
}

fn is_empty_failure(table: &Ingest) -> bool {
    table.state == "error" && table.rows_loaded + table.changes_applied == 0
}

async fn find_location(client: &Client, name: &str) -> Result<Option<FoundLocation>> {
    let sql = "SELECT url, (SELECT count(*) FROM information_schema.streams WHERE location_name = $1) AS streams \
               FROM information_schema.locations WHERE location_name = $1";
    Ok(client.execute(Request::new(sql).bind(name)).await?.rows()?.pop())
}

fn list(patterns: &[Pattern]) -> String {
    patterns.iter().map(Pattern::to_string).collect::<Vec<_>>().join(", ")
}
