use anyhow::{Context, ensure};
use bson::{Document, doc};
use mongodb::{Client, Collection};

use crate::mongo_setup::Server;
use crate::{Certificates, MongoSetup, Process, eventually};

/// A running MongoDB deployment. Collections are named `database.collection`, and members by their index.
pub struct Mongo {
    pub(crate) url: String,
    pub(crate) client: Client,
    pub(crate) servers: Vec<Server>,
    pub(crate) shards: Vec<Mongo>,
    pub(crate) certificates: Option<Certificates>,
}

impl Mongo {
    /// How the server knows our own connections from Tailwater's.
    pub const HARNESS_APP_NAME: &str = "harness";

    /// A replica set of one.
    pub async fn start() -> Self {
        Self::setup().start().await
    }

    pub fn setup() -> MongoSetup {
        MongoSetup::default()
    }

    /// Without credentials.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Its writes wait for a majority.
    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn certificates(&self) -> &Certificates {
        self.certificates.as_ref().expect("a deployment with TLS")
    }

    /// The replica sets behind a router.
    pub fn shards(&self) -> &[Mongo] {
        &self.shards
    }

    pub fn process(&self, member: usize) -> &Process {
        &self.servers[member].process
    }

    pub fn address(&self, member: usize) -> String {
        self.servers[member].port.to_string()
    }

    /// Talks to one member, whatever its state.
    pub fn member_client(&self, member: usize) -> &Client {
        &self.servers[member].client
    }

    /// Starts a member that has ended.
    pub async fn start_member(&self, member: usize) {
        self.servers[member].start().await;
    }

    /// Runs `write` while the only member is restarted as a standalone server, so that no change stream hears of it.
    pub async fn behind_the_oplog(&self, write: impl AsyncFnOnce(&Client)) {
        let server = &self.servers[0];
        server.process.terminate().await;
        server.start_outside_its_set().await;
        self.primary().await;
        write(&server.client).await;
        server.process.terminate().await;
        server.start().await;
        self.primary().await;
    }

    pub fn collection(&self, namespace: &str) -> Collection<Document> {
        let (database, name) = split(namespace);
        self.client.database(database).collection(name)
    }

    /// With pre- and post-images, as a stream needs.
    pub async fn create_collection(&self, namespace: &str) -> Collection<Document> {
        self.create_collection_with(namespace, doc! {"changeStreamPreAndPostImages": {"enabled": true}}).await
    }

    /// With exactly these options of the `create` command.
    pub async fn create_collection_with(&self, namespace: &str, options: Document) -> Collection<Document> {
        let (database, name) = split(namespace);
        let mut create = doc! {"create": name};
        create.extend(options);
        self.command(database, create).await;
        self.collection(namespace)
    }

    pub async fn set_images(&self, namespace: &str, enabled: bool) {
        let (database, name) = split(namespace);
        self.command(database, doc! {"collMod": name, "changeStreamPreAndPostImages": {"enabled": enabled}}).await;
    }

    pub async fn command(&self, database: &str, command: Document) -> Document {
        run(&self.client, database, command).await
    }

    pub async fn admin(&self, command: Document) -> Document {
        self.command("admin", command).await
    }

    pub async fn admin_on(&self, member: usize, command: Document) -> Document {
        run(self.member_client(member), "admin", command).await
    }

    /// Turns one of the server's own failpoints on, with its `data`, or off.
    pub async fn set_failpoint(&self, member: usize, name: &str, data: Option<Document>) {
        let mode = if data.is_some() { "alwaysOn" } else { "off" };
        self.admin_on(member, doc! {"configureFailPoint": name, "mode": mode, "data": data.unwrap_or_default()}).await;
    }

    pub async fn primary(&self) -> usize {
        eventually("a MongoDB primary", async || {
            for (member, server) in self.servers.iter().enumerate() {
                if server.is_primary().await.unwrap_or(false) {
                    return Ok(member);
                }
            }
            anyhow::bail!("none is elected")
        })
        .await
    }

    /// Holds elections until one of `members` has won. One that lacks writes which the others have cannot.
    pub async fn elect_any_of(&self, members: &[usize]) {
        let mut candidates = members.iter().cycle().map(|&member| &self.servers[member]);
        eventually("a MongoDB member to be elected", async || {
            for &member in members {
                if self.servers[member].is_primary().await? {
                    return Ok(());
                }
            }
            let candidate = candidates.next().context("no candidates")?;
            candidate.client.database("admin").run_command(doc! {"replSetStepUp": 1}).await?;
            // The winner takes writes a moment later, and another candidate would depose it meanwhile.
            eventually("the winner to take writes", async || {
                ensure!(candidate.is_primary().await?, "it is catching up");
                Ok(())
            })
            .await;
            Ok(())
        })
        .await;
    }

    /// Makes another member the primary.
    pub async fn change_primary(&self) {
        let primary = self.primary().await;
        self.elect_any_of(&(0..self.servers.len()).filter(|&member| member != primary).collect::<Vec<_>>()).await;
    }

    /// How many scans of a collection have begun since the first call, which turns the profiler on. While this
    /// stands still nothing is loaded.
    pub async fn scans_of(&self, namespace: &str) -> u64 {
        let (database, _) = split(namespace);
        // A primary mirrors a sample of all operations to its secondaries, as finds.
        let scan = doc! {"op": "query", "command.limit": {"$ne": 1}, "command.mirrored": {"$ne": true}};
        let mut scans = 0;
        for server in &self.servers {
            run(&server.client, database, doc! {"profile": 1, "filter": &scan}).await;
            let profile = server.client.database(database).collection::<Document>("system.profile");
            scans += profile.count_documents(doc! {"ns": namespace}).await.expect("the profile");
        }
        scans
    }

    /// Writes to a collection of its own until the oplog has lost all that it holds now. Needs a small oplog.
    pub async fn roll_oplog_over(&self) {
        let oplog = self.collection("local.oplog.rs");
        let end = async |direction: i32| {
            let entry = oplog.find_one(doc! {}).sort(doc! {"$natural": direction}).await?.context("an empty oplog")?;
            anyhow::Ok(entry.get_timestamp("ts")?)
        };
        let newest = end(-1).await.expect("the oplog's end");
        let filler = self.collection("filler.filler");
        eventually("the oplog to roll over", async || {
            filler.insert_many((0..4).map(|_| doc! {"padding": "x".repeat(50_000)})).await?;
            ensure!(end(1).await? > newest, "it still has {newest}");
            Ok(())
        })
        .await;
    }
}

async fn run(client: &Client, database: &str, command: Document) -> Document {
    client.database(database).run_command(command.clone()).await.unwrap_or_else(|error| panic!("{command}: {error}"))
}

fn split(namespace: &str) -> (&str, &str) {
    namespace.split_once('.').expect("a name of the form database.collection")
}
