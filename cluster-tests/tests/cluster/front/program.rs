//! Runs a program to its end and checks what it said.

use std::process::{Command, ExitStatus, Stdio};

use tailwater_client::{Client, ClientOptions};
use tailwater_cluster_tests::{Node, PATIENCE, tailwater_command};
use tokio::io::AsyncWriteExt;

#[derive(Debug)]
pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Asserts success, and returns the standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.status.success(), "{}\n{}\n{}", self.status, self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts an orderly failure with each of `words` on standard error.
    #[track_caller]
    pub fn fails(self, words: &[&str]) -> Self {
        assert!(matches!(self.status.code(), Some(1..=3)), "{self:?}");
        words.iter().for_each(|word| assert!(self.stderr.contains(word), "no {word:?} in {}", self.stderr));
        self
    }
}

pub async fn run(command: Command) -> Ran {
    run_with_input(command, b"").await
}

pub async fn run_with_input(command: Command, input: &[u8]) -> Ran {
    let description = format!("{command:?}");
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap_or_else(|cause| panic!("cannot start {description}: {cause}"));
    let mut stdin = child.stdin.take().unwrap();
    // A program that refuses its input need not read all of it.
    let feed = async move { stdin.write_all(input).await.ok() };
    let (_, output) = tokio::join!(feed, tokio::time::timeout(PATIENCE, child.wait_with_output()));
    let output = output.unwrap_or_else(|_| panic!("{description} did not end")).unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status, stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// Runs a command on a terminal. Each step waits for a text and then types keys. All that it showed is `stdout`.
pub async fn run_on_terminal(command: &Command, steps: &[(&str, &str)]) -> Ran {
    let mut python = program("python", &["-c", include_str!("terminal.py"), &serde_json::to_string(steps).unwrap()]);
    python.arg(command.get_program()).args(command.get_args()).env("TERM", "xterm");
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => python.env(name, value),
            None => python.env_remove(name),
        };
    }
    run(python).await
}

pub fn program(name: &str, args: &[&str]) -> Command {
    let mut command = Command::new(name);
    command.args(args);
    command
}

/// A client command aimed at `node`.
pub fn tailwater(node: &Node, args: &[&str]) -> Command {
    let mut command = tailwater_command();
    command.args(args).env("TAILWATER_SERVER", node.grpc.to_string());
    command
}

/// libpq's connection string for `node`, with more settings after it.
pub fn conninfo(node: &Node, settings: &str) -> String {
    format!("host=127.0.0.1 port={} user=anyone dbname=anything gssencmode=disable {settings}", node.postgres.number())
}

/// psql with bare output, running each of `statements` as one query.
pub fn psql(node: &Node, settings: &str, statements: &[&str]) -> Command {
    let mut command = program("psql", &["-XAtw", "-v", "VERBOSITY=verbose", &conninfo(node, settings)]);
    command.args(statements.iter().flat_map(|statement| ["-c", statement]));
    command
}

pub async fn connect(node: &Node) -> Client {
    Client::connect(ClientOptions::new([node.grpc.to_string()])).await.unwrap()
}
