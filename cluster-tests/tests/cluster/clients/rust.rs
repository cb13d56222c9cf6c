//! The Rust SDK's packages, built into a program outside the checkout.
//!
//! The program's workspace also lists our other crates, which it neither uses nor builds. They make cargo choose the
//! features that our own build chose, so that it finds every third-party crate compiled already.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use tailwater_cluster_tests::scratch_dir;
use tokio::process::Command;

use super::lost_answer;
use super::package::{examples, repository, succeed};

const PACKAGED: [&str; 3] = ["model", "proto", "client"];

const PROGRAM: &str = r#"
[package]
name = "readme"
edition = "2024"

[dependencies]
tailwater-client = "0.1"
tokio = { version = "1", features = ["macros", "rt-multi-thread"] }
"#;

fn cargo(directory: &Path) -> Command {
    let mut command = Command::new(env!("CARGO"));
    // What cargo set for this test would make some build scripts run again.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
    {
        command.env_remove(name);
    }
    command.current_dir(directory).arg("--offline");
    command
}

#[tokio::test]
async fn the_crate_survives_the_loss_of_its_node() {
    let scratch = scratch_dir();
    let home = scratch.path();
    let mut package = cargo(repository());
    package.args(["package", "--no-verify", "--allow-dirty", "--exclude-lockfile", "--target-dir"]).arg(home);
    succeed(package.args(PACKAGED.map(|name| format!("--package=tailwater-{name}")))).await;

    let mut manifest = fs::read_to_string(repository().join("Cargo.toml")).unwrap();
    manifest = manifest.replace("\nmembers = [", "\nmembers = [\"readme\", ") + "\n[patch.crates-io]\n";
    for name in PACKAGED {
        let unpacked = format!("tailwater-{name}-{}", env!("CARGO_PKG_VERSION"));
        succeed(Command::new("tar").args(["-xmf", &format!("package/{unpacked}.crate")]).current_dir(home)).await;
        manifest = manifest.replace(&format!("\"crates/{name}\""), &format!("\"{unpacked}\""));
        manifest += &format!("tailwater-{name} = {{ path = \"{unpacked}\" }}\n");
    }
    fs::write(home.join("Cargo.toml"), manifest).unwrap();
    fs::copy(repository().join("Cargo.lock"), home.join("Cargo.lock")).unwrap();
    symlink(repository().join("cluster-tests"), home.join("cluster-tests")).unwrap();
    fs::create_dir(home.join("crates")).unwrap();
    for entry in repository().join("crates").read_dir().unwrap().map(Result::unwrap) {
        if PACKAGED.iter().all(|name| entry.file_name() != *name) {
            symlink(entry.path(), home.join("crates").join(entry.file_name())).unwrap();
        }
    }

    let readme = home.join(concat!("tailwater-client-", env!("CARGO_PKG_VERSION"), "/README.md"));
    fs::create_dir_all(home.join("readme/examples")).unwrap();
    fs::write(home.join("readme/Cargo.toml"), PROGRAM).unwrap();
    fs::write(home.join("readme/examples/readme.rs"), &examples(&readme, "rust,no_run")[0]).unwrap();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    succeed(cargo(home).args(["build", "--workspace", "--example", "readme", "--target-dir"]).arg(target)).await;

    lost_answer::survives(&mut Command::new(target.join("debug/examples/readme"))).await;
}
