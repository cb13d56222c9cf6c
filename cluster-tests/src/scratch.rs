use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

/// This process's directory, and a shell that removes it once its input closes, which it does however we end.
static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let root = TempDir::with_prefix("tailwater-").expect("a temporary directory").keep();
    let janitor = Command::new("sh")
        .args(["-c", r#"read -r _; rm -rf "$0"; sleep 1; rm -rf "$0""#])
        .arg(&root)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("sh starts");
    (root, janitor)
});

/// An empty directory that goes when it is dropped, or else when this process ends.
pub fn scratch_dir() -> TempDir {
    TempDir::with_prefix_in("d", &ROOT.0).expect("a temporary directory")
}
