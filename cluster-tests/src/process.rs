use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex, mpsc};
use std::time::Duration;

use anyhow::Context;
use tempfile::TempDir;

use crate::{eventually, scratch_dir};

const LOG_LINES_SHOWN: usize = 25;
const LOG_LINE_CHARS_SHOWN: usize = 300;
/// The unit of CPU times in `/proc`, on every Linux.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A program that can be started again and again, with one log of all its runs.
pub struct Process {
    name: String,
    child: Mutex<Option<Child>>,
    log_dir: TempDir,
}

impl Process {
    /// Not yet running.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), child: Mutex::new(None), log_dir: scratch_dir() }
    }

    pub fn spawn(&self, mut command: Command) {
        assert!(!self.is_running(), "{} is already running", self.name);
        let log = File::options().create(true).append(true).open(self.log_path()).expect("a log file");
        command.stdin(Stdio::null()).stdout(log.try_clone().expect("a log file")).stderr(log).process_group(0);
        let program = command.get_program().to_owned();
        let child = spawn_tied_to_this_process(command).unwrap_or_else(|cause| {
            panic!("cannot start {program:?}: {cause}. ./dev installs and builds what is needed")
        });
        *self.child.lock().unwrap() = Some(child);
    }

    /// `None` unless it is running.
    pub fn pid(&self) -> Option<u32> {
        let mut child = self.child.lock().unwrap();
        let child = child.as_mut()?;
        child.try_wait().expect("a child's status").is_none().then(|| child.id())
    }

    pub fn is_running(&self) -> bool {
        self.pid().is_some()
    }

    pub fn assert_running(&self) {
        assert!(self.is_running(), "{} has ended: {:?}", self.name, self.exit_status());
    }

    /// How the last run ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().as_mut()?.try_wait().expect("a child's status")
    }

    pub async fn exited(&self) -> ExitStatus {
        eventually(&format!("{} to exit", self.name), async || self.exit_status().context("it is running")).await
    }

    /// SIGKILL. It has ended when this returns.
    pub fn kill(&self) {
        if let Some(child) = self.child.lock().unwrap().as_mut() {
            child.kill().and_then(|()| child.wait()).expect("a child can be killed");
        }
    }

    /// SIGTERM, and waits for the end.
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(libc::SIGTERM);
        self.exited().await
    }

    pub fn freeze(&self) {
        self.signal(libc::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.signal(libc::SIGCONT);
    }

    #[allow(unsafe_code)]
    pub fn signal(&self, signal: libc::c_int) {
        // SAFETY: `kill` takes no pointers, and the child is not reaped, so the id is still its own.
        let sent = unsafe { libc::kill(self.running_pid() as libc::pid_t, signal) };
        assert_eq!(sent, 0, "signalling {}: {}", self.name, io::Error::last_os_error());
    }

    /// User and system time of the present run.
    pub fn cpu_time(&self) -> Duration {
        let stat = self.read_proc("stat");
        let (_, after_name) = stat.rsplit_once(") ").expect("a name in /proc/PID/stat");
        CLOCK_TICK * after_name.split(' ').skip(11).take(2).map(|ticks| ticks.parse::<u32>().expect("ticks")).sum()
    }

    /// The most that the present run has had resident.
    pub fn peak_memory_bytes(&self) -> u64 {
        let status = self.read_proc("status");
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
        peak.and_then(|kib| kib.parse::<u64>().ok()).expect("VmHWM in /proc/PID/status") << 10
    }

    /// Standard output and error of every run so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }

    fn log_path(&self) -> PathBuf {
        self.log_dir.path().join("log")
    }

    fn running_pid(&self) -> u32 {
        self.pid().unwrap_or_else(|| panic!("{} is not running: {:?}", self.name, self.exit_status()))
    }

    fn read_proc(&self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.running_pid())).expect("a running child's /proc entry")
    }

    fn report_log(&self) -> io::Result<()> {
        let test = std::thread::current().name().unwrap_or("main").replace("::", "-");
        let folder = std::env::temp_dir().join("tailwater-failed").join(test);
        let kept = folder.join(format!("{}.log", self.name));
        fs::create_dir_all(folder)?;
        fs::copy(self.log_path(), &kept)?;
        eprintln!("---- {}: the whole log is {}", self.name, kept.display());
        let log = self.log();
        // MongoDB's informational and warning lines would bury everything else.
        let routine = |line: &&str| line.contains(r#""s":"I""#) || line.contains(r#""s":"W""#);
        let last: Vec<_> = log.lines().rev().filter(|line| !routine(line)).take(LOG_LINES_SHOWN).collect();
        last.iter().rev().for_each(|line| eprintln!("{line:.LOG_LINE_CHARS_SHOWN$}"));
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking()
            && let Err(cause) = self.report_log()
        {
            eprintln!("---- {}: no log: {cause}", self.name);
        }
    }
}

/// The kernel sends the parent-death signal when the spawning *thread* ends, so one lasting thread spawns all.
#[allow(unsafe_code)]
fn spawn_tied_to_this_process(mut command: Command) -> io::Result<Child> {
    type Request = (Command, mpsc::Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Request>> = LazyLock::new(|| {
        let (sender, requests) = mpsc::channel::<Request>();
        std::thread::spawn(|| requests.into_iter().try_for_each(|(mut command, reply)| reply.send(command.spawn())));
        sender
    });
    // SAFETY: between fork and exec the closure makes only system calls, which are async-signal-safe.
    unsafe {
        command.pre_exec(|| {
            // Failpoints abort, and a core file of each would fill the disk.
            let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
            match (libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL), libc::setrlimit(libc::RLIMIT_CORE, &no_core)) {
                (0, 0) => Ok(()),
                _ => Err(io::Error::last_os_error()),
            }
        });
    }
    let (reply, child) = mpsc::channel();
    SPAWNER.send((command, reply)).expect("the spawning thread lasts");
    child.recv().expect("the spawning thread answers")
}
