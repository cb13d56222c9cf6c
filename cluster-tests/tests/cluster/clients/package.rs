//! What building and installing each SDK's package shares.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tailwater_cluster_tests::PATIENCE;
use tokio::process::Command;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A path among the tools that ./dev installs for clients.
pub fn client_tool(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("CLIENT_TOOLS").expect("CLIENT_TOOLS, which ./dev test sets")).join(path)
}

/// Runs a build or a whole suite, asserts its success, and returns its standard output.
pub async fn succeed(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(PATIENCE * 5, output).await.unwrap_or_else(|_| panic!("{command:?} did not end"));
    let output = output.unwrap_or_else(|cause| panic!("cannot start {command:?}: {cause}"));
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout.into_owned()
}

/// Copies an SDK and `proto/` under `scratch`, so that building leaves nothing in the checkout.
pub async fn copy_sources(sdk: &str, scratch: &Path) -> PathBuf {
    let pipe = r#"tar -c --exclude node_modules --exclude dist --exclude '*generated' proto "$0" | tar -x -C "$1""#;
    succeed(Command::new("sh").args(["-c", pipe, sdk]).arg(scratch).current_dir(repository())).await;
    scratch.join(sdk)
}

/// The code blocks of a README that open with `fence`.
pub fn examples(readme: &Path, fence: &str) -> Vec<String> {
    let text = std::fs::read_to_string(readme).unwrap();
    let opening = format!("```{fence}\n");
    text.split(&opening).skip(1).map(|rest| rest.split_once("```").unwrap().0.to_owned()).collect()
}

/// The file in `directory` whose name ends so.
pub fn built(directory: &Path, ending: &str) -> PathBuf {
    let mut files = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    files.find(|path| path.to_string_lossy().ends_with(ending)).unwrap_or_else(|| panic!("no {ending} was built"))
}
