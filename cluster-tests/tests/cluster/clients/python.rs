use std::path::Path;

use tailwater_cluster_tests::scratch_dir;
use tokio::process::Command;

use super::package::{built, client_tool, copy_sources, examples, repository, succeed};
use super::{lost_answer, suite};

#[tokio::test]
async fn the_wheel_survives_the_loss_of_its_node_and_passes_its_tests() {
    let scratch = scratch_dir();
    let (dist, home) = (scratch.path().join("dist"), scratch.path().join("environment"));
    let tools = || Command::new(client_tool("python/bin/python"));
    // This makes the source distribution, and from that alone the wheel.
    let sources = copy_sources("sdks/python", scratch.path()).await;
    succeed(tools().args(["-m", "build", "--no-isolation", "--outdir"]).args([&dist, &sources])).await;

    // A new environment, which borrows the dependencies so as to need no network.
    succeed(tools().args(["-m", "venv", "--without-pip"]).arg(&home)).await;
    let python = || {
        let mut python = Command::new(home.join("bin/python"));
        python.arg("-I").current_dir(&home);
        python
    };
    let packages = ["-c", "import sysconfig; print(sysconfig.get_path('purelib'), end='')"];
    let (own, borrowed) = (succeed(python().args(packages)).await, succeed(tools().args(packages)).await);
    std::fs::write(Path::new(&own).join("borrowed.pth"), borrowed).unwrap();
    let wheel = format!("{}[pandas]", built(&dist, ".whl").display());
    succeed(python().args(["-m", "pip", "install", "--no-index", &wheel])).await;

    let examples = examples(&repository().join("sdks/python/README.md"), "python");
    let cluster = lost_answer::survives(python().args(["-c", &examples[0]])).await;
    let through_dbapi = succeed(python().args(["-c", &examples[1]]).env("TAILWATER_SERVER", cluster[1].name())).await;
    assert_eq!(through_dbapi, "[('Ada',)]\n");
    drop(cluster);

    suite::passes(python().args(["-m", "pytest", "--quiet", "--durations=3"]).arg(sources.join("tests"))).await;
}
