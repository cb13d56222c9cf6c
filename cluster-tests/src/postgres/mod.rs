//! A real Postgres. The role `tailwater` is no superuser: it may replicate, and owns the database of its name.

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::{Certificates, PATIENCE, Port, Process, Sql, eventually, literal, scratch_dir};

pub const PASSWORD: &str = "p@ss wörd/1";

const SETTINGS: [&str; 8] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "wal_level=logical",
    "max_replication_slots=20",
    "max_wal_senders=20",
    "shared_buffers=32MB",
    "dynamic_shared_memory_type=mmap",
    "fsync=off",
];

/// Made once, since copying it is much quicker than `initdb`.
static TEMPLATE: LazyLock<TempDir> = LazyLock::new(|| {
    let template = scratch_dir();
    let data = template.path().join("data");
    let options = ["--username=admin", "--no-sync", "--encoding=UTF8", "--locale=C"];
    output_of(server_command("initdb").args(options).arg(&data), "");
    let roles = format!(
        "CREATE ROLE tailwater LOGIN REPLICATION PASSWORD {}\nCREATE DATABASE tailwater OWNER tailwater\n",
        literal(PASSWORD)
    );
    output_of(server_command("postgres").args(["--single", "-F", "-D"]).arg(&data).arg("postgres"), &roles);
    let logins = "host all admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n";
    fs::write(data.join("pg_hba.conf"), logins).expect("pg_hba.conf");
    template
});

pub struct Postgres {
    process: Process,
    /// As `name=value`. They apply from the next start, and later ones prevail.
    pub settings: Vec<String>,
    port: Port,
    directory: TempDir,
}

impl Postgres {
    pub async fn started(settings: &[&str]) -> Self {
        let directory = scratch_dir();
        output_of(Command::new("cp").arg("-a").arg(TEMPLATE.path().join("data")).arg(directory.path()), "");
        let settings = SETTINGS.iter().chain(settings).map(|setting| (*setting).to_owned()).collect();
        let postgres = Self { process: Process::new("postgres"), settings, port: Port::reserve(), directory };
        postgres.start().await;
        postgres
    }

    fn data_dir(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    pub async fn start(&self) {
        let mut command = server_command("postgres");
        command.arg("-D").arg(self.data_dir()).arg("-p").arg(self.port.number().to_string());
        command.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        self.process.spawn(command);
        eventually("Postgres to start", async || {
            self.process.assert_running();
            Ok(Sql::try_connect(self.port.number(), PASSWORD).await?)
        })
        .await;
    }

    /// A fast shutdown, which waits until replication clients have confirmed all of the WAL.
    pub async fn stop(&self) {
        self.process.signal(libc::SIGINT);
        self.process.exited().await;
    }

    /// An immediate shutdown, after which it has to recover.
    pub async fn crash(&self) {
        self.process.signal(libc::SIGQUIT);
        self.process.exited().await;
    }

    /// Restarts it with TLS, which the role `reader` then cannot do without.
    pub async fn require_tls_of_reader(&mut self, certificates: &Certificates) {
        let data = self.data_dir();
        for (from, name) in [(&certificates.certificate, "server.crt"), (&certificates.key, "server.key")] {
            let copy = fs::File::options().write(true).create_new(true).mode(0o600).open(data.join(name));
            copy.and_then(|mut copy| copy.write_all(&fs::read(from)?)).expect("a copy of the certificate");
        }
        let logins = fs::read_to_string(data.join("pg_hba.conf")).expect("pg_hba.conf");
        fs::write(data.join("pg_hba.conf"), format!("hostnossl all reader all reject\n{logins}")).expect("pg_hba.conf");
        self.settings.push("ssl=on".to_owned());
        self.stop().await;
        self.start().await;
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn url(&self) -> String {
        format!("postgres://{}/tailwater", self.port)
    }

    /// The statement that makes this server a location.
    pub fn location(&self, name: &str) -> String {
        let (url, password) = (self.url(), literal(PASSWORD));
        format!(
            "CREATE LOCATION {name} WITH (SOURCE = 'POSTGRES', URL = '{url}', USER = 'tailwater', PASSWORD = {password})"
        )
    }

    pub async fn sql(&self) -> Sql {
        Sql::try_connect(self.port.number(), PASSWORD).await.expect("a session on Postgres")
    }

    /// A program such as `pgbench`, set to connect as `tailwater`.
    pub fn client(&self, program: &str) -> Command {
        let mut command = Command::new(tool(program));
        command.envs([("PGHOST", "127.0.0.1"), ("PGUSER", "tailwater"), ("PGDATABASE", "tailwater")]);
        command.env("PGPORT", self.port.number().to_string()).env("PGPASSWORD", PASSWORD).env("PGSSLMODE", "disable");
        command
    }

    /// Runs statements as the superuser.
    pub fn administer(&self, statements: &str) {
        output_of(self.client("psql").args(["--no-psqlrc", "--username=admin", "--set=ON_ERROR_STOP=1"]), statements);
    }

    pub fn log(&self) -> String {
        self.process.log()
    }
}

/// Killed outright, it would leave its shared memory behind.
impl Drop for Postgres {
    fn drop(&mut self) {
        if self.process.is_running() {
            self.process.signal(libc::SIGQUIT);
        }
        let started = Instant::now();
        while self.process.is_running() && started.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

/// From the tools that `./dev` installs, or else from the `PATH`.
fn tool(program: &str) -> PathBuf {
    std::env::var_os("TOOLS").map_or_else(|| program.into(), |tools| Path::new(&tools).join("bin").join(program))
}

/// Postgres refuses to run as root. In a user namespace root's files are its own, under another id.
fn server_command(program: &str) -> Command {
    if output_of(Command::new("id").arg("-u"), "").trim() != "0" {
        return Command::new(tool(program));
    }
    let mut command = Command::new("unshare");
    command.args(["--user", "--map-user=65534", "--map-group=65534"]).arg(tool(program));
    command
}

/// Runs a command to its end, which must be a success.
pub fn output_of(command: &mut Command, input: &str) -> String {
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let program = command.get_program();
    let mut child = child.unwrap_or_else(|cause| panic!("cannot start {program:?}: {cause}. ./dev installs it"));
    child.stdin.take().expect("a pipe").write_all(input.as_bytes()).expect("a program's input");
    let output = child.wait_with_output().expect("a program's output");
    assert!(output.status.success(), "{program:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
