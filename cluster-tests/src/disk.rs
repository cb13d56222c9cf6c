use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::ensure;
use tempfile::TempDir;

use crate::{Process, eventually, scratch_dir};

/// A tmpfs that can be filled. It is mounted in a user and mount namespace of its own, which needs no root.
pub struct SmallDisk {
    /// Keeps the namespace, and so the files, while the programs that use it restart.
    holder: Process,
    mount_point: TempDir,
}

impl SmallDisk {
    pub(crate) async fn mount() -> Self {
        let (holder, mount_point) = (Process::new("small-disk"), scratch_dir());
        let script = r#"mount -t tmpfs -o size=400m tmpfs "$0" && echo mounted && exec sleep infinity"#;
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-root-user", "--mount", "sh", "-c", script]).arg(mount_point.path());
        holder.spawn(command);
        eventually("a tmpfs", async || {
            assert!(holder.is_running(), "a small disk needs unprivileged user namespaces: {}", holder.log());
            ensure!(holder.log().contains("mounted"), "it is not mounted");
            Ok(())
        })
        .await;
        Self { holder, mount_point }
    }

    /// Where programs started by [`SmallDisk::command`] see it.
    pub(crate) fn path(&self) -> &Path {
        self.mount_point.path()
    }

    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--target={}", self.holder_pid())).args(["--user", "--mount", "--preserve-credentials"]);
        command.arg(program);
        command
    }

    /// Takes all the room that is left.
    pub fn fill(&self) {
        let mut ballast = File::options().create(true).append(true).open(self.ballast()).expect("a ballast file");
        let block = vec![0; 1 << 20];
        let error = std::iter::repeat_with(|| ballast.write_all(&block)).find_map(Result::err).expect("an end");
        assert_eq!(error.kind(), ErrorKind::StorageFull, "{error}");
    }

    pub fn make_room(&self) {
        fs::remove_file(self.ballast()).expect("a filled disk");
    }

    fn ballast(&self) -> PathBuf {
        format!("/proc/{}/root{}/ballast", self.holder_pid(), self.path().display()).into()
    }

    fn holder_pid(&self) -> u32 {
        self.holder.pid().expect("the disk's namespace lasts")
    }
}
