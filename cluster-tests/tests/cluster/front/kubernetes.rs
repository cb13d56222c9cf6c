//! A real API server on loopback, with nothing behind it that would run a pod.

use std::process::Command;

use anyhow::ensure;
use serde_json::Value;
use tailwater_cluster_tests::{Certificates, Port, Process, eventually, scratch_dir};
use tempfile::TempDir;

use super::program::{Ran, program, run, run_with_input};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../helm");
const TOKEN: &str = "test-administrator";

/// helm, with no way to find a real cluster.
pub fn helm(args: &[&str]) -> Command {
    let mut command = program("helm", args);
    command.env("KUBECONFIG", "/dev/null");
    command
}

pub struct ApiServer {
    api: Process,
    _etcd: Process,
    port: Port,
    _etcd_ports: [Port; 2],
    certificates: Certificates,
    dir: TempDir,
}

impl ApiServer {
    pub async fn start() -> Self {
        let (dir, certificates) = (scratch_dir(), Certificates::generate());
        let (port, etcd_ports) = (Port::reserve(), [Port::reserve(), Port::reserve()]);
        let [clients, peers] = etcd_ports.each_ref().map(|port| format!("http://{port}"));
        let (etcd, api) = (Process::new("etcd"), Process::new("kube-apiserver"));
        let mut command = program("etcd", &["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
        command.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
        command.arg(format!("--initial-cluster=default={peers}")).current_dir(&dir);
        etcd.spawn(command);

        std::fs::write(dir.path().join("tokens.csv"), format!("{TOKEN},admin,admin,system:masters\n")).unwrap();
        let (certificate, key) = (certificates.certificate.display(), certificates.key.display());
        let flags = format!(
            "--etcd-servers={clients} --secure-port={} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 --token-auth-file=tokens.csv \
             --tls-cert-file={certificate} --tls-private-key-file={key} --service-account-issuer=test \
             --service-account-key-file={certificate} --service-account-signing-key-file={key}",
            port.number()
        );
        let mut command = Command::new("kube-apiserver");
        command.args(flags.split(' ')).current_dir(&dir);
        api.spawn(command);

        let server = Self { api, _etcd: etcd, port, _etcd_ports: etcd_ports, certificates, dir };
        // Pods that break the strictest standard then draw a warning, which `dry_run` takes as an error.
        let restrict = ["label", "namespace", "default", "pod-security.kubernetes.io/warn=restricted"];
        eventually("the API server", async || {
            server.api.assert_running();
            let ran = run(server.kubectl(&restrict)).await;
            ensure!(ran.status.success(), "{}", ran.stderr);
            Ok(())
        })
        .await;
        server
    }

    pub fn kubectl(&self, args: &[&str]) -> Command {
        let mut command = program("kubectl", &["--kubeconfig=/dev/null", "--token", TOKEN]);
        command.arg(format!("--server=https://{}", self.port)).arg("--cache-dir").arg(self.dir.path().join("cache"));
        command.arg("--certificate-authority").arg(&self.certificates.authority).args(args);
        command
    }

    pub async fn dry_run(&self, manifests: &str) -> Ran {
        let args = ["create", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-o=json", "-f=-"];
        run_with_input(self.kubectl(&args), manifests.as_bytes()).await
    }

    /// Renders the chart, and returns its objects as the server would store them.
    pub async fn install_dry(&self, release: &str, values: &[&str]) -> Vec<Value> {
        let manifests = run(helm(&[&["template", release, CHART, "--namespace=default"], values].concat())).await.ok();
        let objects = self.dry_run(&manifests).await.ok();
        serde_json::Deserializer::from_str(&objects).into_iter().map(Result::unwrap).collect()
    }
}
