use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use tailwater_cluster_tests::scratch_dir;
use tokio::process::Command;

use super::package::{built, client_tool, copy_sources, examples, succeed};
use super::{lost_answer, suite};

fn tool(name: &str, directory: &Path) -> Command {
    let mut command = Command::new(client_tool(name));
    let path = format!("{}:{}", client_tool("bin").display(), std::env::var("PATH").unwrap());
    command.current_dir(directory).env("PATH", path).env_remove("NODE_PATH");
    command
}

#[tokio::test]
async fn the_tarball_survives_the_loss_of_its_node_and_passes_its_tests() {
    let scratch = scratch_dir();
    let sources = copy_sources("sdks/typescript", scratch.path()).await;
    symlink(client_tool("typescript-sdk/node_modules"), sources.join("node_modules")).unwrap();
    succeed(tool("bin/npm", &sources).arg("pack")).await;

    let home = scratch.path().join("program");
    fs::create_dir(&home).unwrap();
    fs::write(home.join("package.json"), r#"{"type": "module", "private": true}"#).unwrap();
    let install = ["install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"];
    succeed(tool("bin/npm", &home).args(install).arg(built(&sources, ".tgz"))).await;

    // Compiling the example checks it against the declarations in the package.
    fs::write(home.join("example.ts"), &examples(&sources.join("README.md"), "ts")[0]).unwrap();
    let compile = ["--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node", "example.ts"];
    succeed(tool("typescript-sdk/node_modules/.bin/tsc", &home).args(compile)).await;
    lost_answer::survives(tool("bin/node", &home).arg("example.js")).await;

    fs::rename(sources.join("test"), home.join("test")).unwrap();
    let run = ["--test", "--test-reporter=spec", "test/*.test.ts"];
    suite::passes(tool("bin/node", &home).args(run)).await;
}
