use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use anyhow::ensure;
use bson::{Document, doc};
use mongodb::Client;
use mongodb::options::{ClientOptions, Credential, WriteConcern};
use tempfile::TempDir;

use crate::{Certificates, Mongo, Port, Process, eventually, scratch_dir};

/// What kind of MongoDB to start. The default is a replica set of one with a small cache and test commands.
#[derive(Clone, Default)]
pub struct MongoSetup {
    secondaries: usize,
    standalone: bool,
    version_5: bool,
    authentication: bool,
    tls: bool,
    production_defaults: bool,
    args: Vec<String>,
}

/// One `mongod` or `mongos`.
pub(crate) struct Server {
    pub process: Process,
    pub port: Port,
    /// Talks to this server alone.
    pub client: Client,
    program: OsString,
    args: Vec<String>,
    _dir: TempDir,
}

impl Server {
    pub async fn start(&self) {
        self.start_with(self.args.iter()).await;
    }

    pub async fn start_outside_its_set(&self) {
        self.start_with(self.args.iter().filter(|arg| !arg.starts_with("--replSet"))).await;
    }

    async fn start_with(&self, args: impl Iterator<Item = &String>) {
        let mut command = Command::new(&self.program);
        command.args(args);
        self.process.spawn(command);
        eventually("MongoDB to listen", async || {
            self.process.assert_running();
            Ok(tokio::net::TcpStream::connect(self.port.address()).await?)
        })
        .await;
    }

    pub async fn is_primary(&self) -> anyhow::Result<bool> {
        ensure!(self.process.is_running(), "{} is down", self.port);
        Ok(self.client.database("admin").run_command(doc! {"hello": 1}).await?.get_bool("isWritablePrimary")?)
    }
}

impl MongoSetup {
    pub fn members(self, members: usize) -> Self {
        Self { secondaries: members - 1, ..self }
    }

    pub fn standalone(self) -> Self {
        Self { standalone: true, ..self }
    }

    /// The server in `TAILWATER_MONGOD_5`, which `./dev` sets.
    pub fn version_5(self) -> Self {
        Self { version_5: true, ..self }
    }

    /// Requires a login. [`Mongo::client`] has every right.
    pub fn authentication(self) -> Self {
        Self { authentication: true, ..self }
    }

    pub fn tls(self) -> Self {
        Self { tls: true, ..self }
    }

    /// The server's own cache size and no test commands, for benchmarks.
    pub fn production_defaults(self) -> Self {
        Self { production_defaults: true, ..self }
    }

    /// An oplog of 1 MB. The server trims it only up to a checkpoint, so it takes one every second.
    pub fn small_oplog(self) -> Self {
        self.args(["--oplogSize=1", "--syncdelay=1"])
    }

    /// More arguments for `mongod`.
    pub fn args<'a>(mut self, args: impl IntoIterator<Item = &'a str>) -> Self {
        self.args.extend(args.into_iter().map(str::to_owned));
        self
    }

    pub async fn start(self) -> Mongo {
        self.start_set("rs0").await
    }

    /// A router in front of two shards: `config`, which also holds the configuration, and `shard1`.
    pub async fn start_sharded(self) -> Mongo {
        let (first, second) = tokio::join!(
            self.clone().args(["--configsvr"]).start_set("shard0"),
            self.clone().args(["--shardsvr"]).start_set("shard1"),
        );
        let args = vec![format!("--configdb=shard0/{}", first.servers[0].port)];
        let router = self.server("mongos".into(), args, scratch_dir(), "").await;
        let url = format!("mongodb://{}/", router.port);
        let client = connect(&url, None).await;
        let add_second = doc! {"addShard": format!("shard1/{}", second.servers[0].port), "name": "shard1"};
        let mongo = Mongo { url, client, servers: vec![router], shards: vec![first, second], certificates: None };
        mongo.admin(doc! {"transitionFromDedicatedConfigServer": 1}).await;
        mongo.admin(add_second).await;
        mongo
    }

    async fn start_set(self, set: &str) -> Mongo {
        let certificates = self.tls.then(Certificates::generate);
        let mut url_options: Vec<_> =
            certificates.iter().map(|files| format!("tls=true&tlsCAFile={}", files.authority.display())).collect();
        let member_options = url_options.concat();
        let members = (0..=self.secondaries).map(|_| self.member(set, certificates.as_ref(), &member_options));
        let servers = futures::future::join_all(members).await;
        let admin = servers[0].client.database("admin");
        if !self.standalone {
            url_options.push(format!("replicaSet={set}"));
            admin.run_command(doc! {"replSetInitiate": self.set_config(set, &servers)}).await.expect("replSetInitiate");
        }
        eventually("the first member to be elected", async || {
            if !servers[0].is_primary().await? {
                // Otherwise it would stand only after the election timeout.
                admin.run_command(doc! {"replSetStepUp": 1}).await?;
                anyhow::bail!("it takes no writes yet");
            }
            Ok(())
        })
        .await;

        // A member that is still copying the first refuses reads.
        for server in &servers[1..] {
            eventually("a member to become a secondary", async || {
                let hello = server.client.database("admin").run_command(doc! {"hello": 1}).await?;
                anyhow::ensure!(hello.get_bool("secondary")?, "it is in its initial sync");
                Ok(())
            })
            .await;
        }

        let mut root = None;
        if self.authentication {
            let create = doc! {"createUser": "root", "pwd": "root", "roles": ["root"]};
            admin.run_command(create).await.expect("the first user");
            root = Some(Credential::builder().username("root".to_owned()).password("root".to_owned()).build());
        }
        let hosts: Vec<_> = servers.iter().map(|server| server.port.to_string()).collect();
        let url = format!("mongodb://{}/?{}", hosts.join(","), url_options.join("&")).trim_end_matches('?').to_owned();
        Mongo { client: connect(&url, root).await, url, servers, shards: Vec::new(), certificates }
    }

    fn set_config(&self, set: &str, servers: &[Server]) -> Document {
        let members: Vec<_> =
            (0..).zip(servers).map(|(id, it)| doc! {"_id": id, "host": it.port.to_string()}).collect();
        // Tests call the elections that they want; a long timeout keeps a busy machine from adding more.
        let settings = doc! {"heartbeatIntervalMillis": 500, "electionTimeoutMillis": 10_000, "chainingAllowed": false};
        doc! {"_id": set, "members": members, "settings": settings}
    }

    async fn member(&self, set: &str, certificates: Option<&Certificates>, url_options: &str) -> Server {
        let dir = scratch_dir();
        let mut args = self.args.clone();
        args.push(format!("--dbpath={}", dir.path().display()));
        if !self.standalone {
            args.push(format!("--replSet={set}"));
        }
        if !self.production_defaults {
            args.push("--wiredTigerCacheSizeGB=0.5".into());
            args.push("--wiredTigerEngineConfigString=log=(prealloc=false)".into());
            args.push("--setParameter=enableTestCommands=1".into());
            args.push("--setParameter=shutdownTimeoutMillisForSignaledShutdown=0".into());
        }
        if self.authentication {
            let key_file = dir.path().join("members.key");
            std::fs::write(&key_file, "sharedbymembers").expect("a key file");
            std::fs::set_permissions(&key_file, PermissionsExt::from_mode(0o600)).expect("a private key file");
            args.push(format!("--keyFile={}", key_file.display()));
        }
        if let Some(files) = certificates {
            args.extend(["--tlsMode=requireTLS".into(), "--tlsAllowConnectionsWithoutCertificates".into()]);
            args.push(format!("--tlsCertificateKeyFile={}", files.certificate_and_key.display()));
            args.push(format!("--tlsCAFile={}", files.authority.display()));
        }
        let program = match self.version_5 {
            true => std::env::var_os("TAILWATER_MONGOD_5").expect("TAILWATER_MONGOD_5, which ./dev test sets"),
            false => "mongod".into(),
        };
        self.server(program, args, dir, url_options).await
    }

    async fn server(&self, program: OsString, mut args: Vec<String>, dir: TempDir, url_options: &str) -> Server {
        let port = Port::reserve();
        args.extend([format!("--port={}", port.number()), "--bind_ip=127.0.0.1".into(), "--nounixsocket".into()]);
        args.push("--setParameter=diagnosticDataCollectionEnabled=false".into());
        let url = format!("mongodb://{port}/?directConnection=true&{url_options}");
        let client = connect(url.trim_end_matches('&'), None).await;
        let process = Process::new(format!("mongodb-{}", port.number()));
        let server = Server { process, port, client, program, args, _dir: dir };
        server.start().await;
        server
    }
}

async fn connect(url: &str, credential: Option<Credential>) -> Client {
    // With two providers linked, rustls does not choose. An error means that one is installed already.
    rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
    let mut options = ClientOptions::parse(url).await.expect("a MongoDB URL");
    options.credential = credential;
    options.app_name = Some(Mongo::HARNESS_APP_NAME.into());
    options.write_concern = Some(WriteConcern::majority());
    // The default of ten would hold a schedule of writes back while the server is slow to answer.
    options.max_pool_size = Some(100);
    options.server_selection_timeout = Some(Duration::from_secs(60));
    Client::with_options(options).expect("a MongoDB client")
}
