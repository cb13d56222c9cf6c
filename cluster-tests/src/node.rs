use std::ffi::{OsStr, OsString};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use anyhow::ensure;
use tailwater_client::{Client, ClientOptions};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::{PATIENCE, Port, Process, SmallDisk, Sql, SqlError, eventually, scratch_dir};

/// The `tailwater` that was built with the running executable, in the same profile.
pub fn tailwater_binary() -> PathBuf {
    let executable = std::env::current_exe().expect("the path of this executable");
    // A test is in `build/<package>/<hash>/out` below the profile's directory.
    let binary = executable.ancestors().skip(1).take(5).map(|dir| dir.join("tailwater")).find(|path| path.is_file());
    binary.unwrap_or_else(|| panic!("no tailwater beside {}: build it with the same profile", executable.display()))
}

/// Runs [`tailwater_binary`] without the `TAILWATER_*` variables of whoever started us.
pub fn tailwater_command() -> Command {
    without_settings(Command::new(tailwater_binary()))
}

fn without_settings(mut command: Command) -> Command {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"TAILWATER_")) {
        command.env_remove(name);
    }
    command
}

/// A `tailwater serve` that keeps its ports and directory across restarts. Signals, the log, CPU time and memory
/// are those of its [`Process`].
pub struct Node {
    pub(crate) process: Arc<Process>,
    pub grpc: Port,
    pub postgres: Port,
    pub http: Port,
    /// The advertised port, if a proxy stands before the node.
    pub(crate) proxy: Option<Port>,
    args: Vec<OsString>,
    env: Vec<(String, OsString)>,
    token: String,
    data_dir: PathBuf,
    disk: Option<SmallDisk>,
    _dir: TempDir,
}

impl Default for Node {
    fn default() -> Self {
        let (grpc, dir) = (Port::reserve(), scratch_dir());
        Self {
            process: Arc::new(Process::new(format!("tailwater-{}", grpc.number()))),
            grpc,
            postgres: Port::reserve(),
            http: Port::reserve(),
            proxy: None,
            args: Vec::new(),
            env: Vec::new(),
            token: String::new(),
            data_dir: dir.path().join("data"),
            disk: None,
            _dir: dir,
        }
    }
}

impl Deref for Node {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Node {
    /// A cluster of one, ready for statements. To set it up first, begin with `Node::default()`.
    pub async fn started() -> Self {
        let node = Self::default();
        node.start().await;
        node
    }

    /// More flags for every later start.
    pub fn args(&mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// A variable for every later start.
    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.env.push((name.to_owned(), value.as_ref().to_owned()));
        self
    }

    /// Sets `--token`, which [`Node::sql`] and [`Node::cli`] then give.
    pub fn token(&mut self, token: &str) -> &mut Self {
        self.token = token.to_owned();
        self.args(["--token", token])
    }

    pub fn use_data_dir(&mut self, path: &Path) -> &mut Self {
        self.data_dir = path.to_owned();
        self
    }

    /// Puts the data directory on a disk that [`Node::disk`] can fill.
    pub async fn use_small_disk(&mut self) {
        let disk = SmallDisk::mount().await;
        self.data_dir = disk.path().join("data");
        self.disk = Some(disk);
    }

    pub fn disk(&self) -> &SmallDisk {
        self.disk.as_ref().expect("a node on a small disk")
    }

    pub fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// The advertised address, which names the node in status and SQL.
    pub fn name(&self) -> String {
        self.proxy.as_ref().unwrap_or(&self.grpc).to_string()
    }

    /// Starts the process and does not wait.
    pub fn spawn(&self) {
        self.process.spawn(self.serve_command());
    }

    /// As [`Node::spawn`], but this run dies the `pass`th time that it passes `failpoint`.
    pub fn spawn_with_failpoint(&self, failpoint: &str, pass: u32) {
        let mut command = self.serve_command();
        command.env("TAILWATER_FAILPOINTS", format!("{failpoint}={pass}"));
        self.process.spawn(command);
    }

    /// Waits for the end of the run, and asserts that it came at `failpoint`.
    pub async fn died_at(&self, failpoint: &str) {
        let status = self.exited().await;
        let log = self.log();
        assert!(log.contains(&format!("failpoint {failpoint} reached")), "it ended before {failpoint}: {status}");
    }

    pub async fn start(&self) {
        self.spawn();
        self.ready().await;
    }

    /// SIGKILL, then a start.
    pub async fn restart(&self) {
        self.kill();
        self.start().await;
    }

    /// SIGKILL, and the loss of its disk.
    pub fn wipe(&self) {
        self.kill();
        std::fs::remove_dir_all(&self.data_dir).expect("the data directory can be removed");
    }

    /// Waits for `/readyz`, over plain HTTP.
    pub async fn ready(&self) {
        eventually(&format!("{} to be ready", self.name()), async || {
            self.assert_running();
            self.probe("/readyz").await
        })
        .await;
    }

    /// Succeeds if a plain HTTP GET gives 200.
    pub async fn probe(&self, path: &str) -> anyhow::Result<()> {
        let mut connection = TcpStream::connect(self.http.address()).await?;
        let request = format!("GET {path} HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n", self.http);
        connection.write_all(request.as_bytes()).await?;
        let mut response = String::new();
        connection.read_to_string(&mut response).await?;
        ensure!(response.starts_with("HTTP/1.1 200"), "{response}");
        Ok(())
    }

    pub async fn try_sql(&self) -> Result<Sql, SqlError> {
        Sql::try_connect(self.postgres.number(), &self.token).await
    }

    pub async fn sql(&self) -> Sql {
        self.try_sql().await.unwrap_or_else(|error| panic!("connecting to {}: {error}", self.name()))
    }

    /// Over gRPC.
    pub async fn try_client(&self) -> tailwater_client::Result<Client> {
        let token = Some(self.token.clone()).filter(|token| !token.is_empty());
        Client::connect(ClientOptions { token, ..ClientOptions::new([self.grpc.to_string()]) }).await
    }

    /// Runs a client command, such as `["cluster", "status"]`, against this node.
    pub async fn cli(&self, args: &[&str]) -> Output {
        let mut command = tokio::process::Command::from(tailwater_command());
        command.args(args).env("TAILWATER_SERVER", self.grpc.to_string()).stdin(std::process::Stdio::null());
        if !self.token.is_empty() {
            command.env("TAILWATER_TOKEN", &self.token);
        }
        let output = tokio::time::timeout(PATIENCE, command.kill_on_drop(true).output()).await;
        output.unwrap_or_else(|_| panic!("tailwater {args:?} did not end")).expect("tailwater starts")
    }

    /// The standard output of a client command, or its standard error if it fails.
    pub async fn try_cli(&self, args: &[&str]) -> anyhow::Result<String> {
        let output = self.cli(args).await;
        ensure!(output.status.success(), "tailwater {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?)
    }

    fn serve_command(&self) -> Command {
        let mut command = match &self.disk {
            Some(disk) => without_settings(disk.command(&tailwater_binary())),
            None => tailwater_command(),
        };
        command.arg("serve").arg("--data-dir").arg(&self.data_dir);
        command.args([format!("--listen={}", self.grpc), format!("--pg-listen={}", self.postgres)]);
        command.arg(format!("--http-listen={}", self.http));
        command.args(self.proxy.iter().map(|proxy| format!("--advertise={proxy}")));
        command.args(&self.args).envs(self.env.iter().cloned());
        command
    }
}
