//! The kubelet's part, done with local processes: each pod gets its volumes, variables, DNS name and address.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use tailwater_cluster_tests::{Process, scratch_dir, tailwater_binary};
use tempfile::TempDir;

use super::program::program;

pub struct Pod {
    pub name: String,
    pub process: Process,
    address: String,
    dns_name: String,
    spec: Value,
}

pub struct Pods {
    pub all: Vec<Pod>,
    objects: Vec<Value>,
    dir: TempDir,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

impl Pods {
    pub fn start(objects: Vec<Value>) -> Self {
        let mut pods = Self { all: Vec::new(), objects, dir: scratch_dir() };
        for set in pods.objects.iter().filter(|object| object["kind"] == "StatefulSet") {
            let (service, template) = (text(&set["spec"]["serviceName"]), &set["spec"]["template"]);
            // Only then does DNS know a pod before it is ready.
            let names = &find(&pods.objects, "Service", service)["spec"];
            assert!(names["clusterIP"] == "None" && names["publishNotReadyAddresses"] == true);
            assert!(
                names["selector"].as_object().unwrap().iter().all(|(k, v)| template["metadata"]["labels"][k] == *v)
            );
            for ordinal in 0..set["spec"]["replicas"].as_u64().unwrap() {
                let name = format!("{}-{ordinal}", text(&set["metadata"]["name"]));
                pods.all.push(Pod {
                    process: Process::new(&name),
                    address: format!("127.0.9.{}", pods.all.len() + 1),
                    dns_name: format!("{name}.{service}.{}.svc.cluster.local", text(&set["metadata"]["namespace"])),
                    spec: template["spec"].clone(),
                    name,
                });
            }
        }
        let hosts: Vec<_> = pods.all.iter().map(|pod| format!("{} {}\n", pod.address, pod.dns_name)).collect();
        fs::write(pods.dir.path().join("hosts"), hosts.concat()).unwrap();
        fs::write(pods.dir.path().join("nsswitch.conf"), "hosts: files\n").unwrap();
        for pod in &pods.all {
            let args: Vec<_> = items(&pod.spec["containers"][0]["args"]).iter().map(text).collect();
            pod.process.spawn(pods.exec(pod, &args));
        }
        pods
    }

    /// `tailwater` with these arguments, as if inside the pod.
    pub fn exec(&self, pod: &Pod, args: &[&str]) -> Command {
        let container = &pod.spec["containers"][0];
        // The pods share one network, so each takes a loopback address of its own in place of the wildcard.
        let mut replacements = vec![("0.0.0.0".to_owned(), pod.address.clone())];
        for mount in items(&container["volumeMounts"]) {
            let volume = self.volume(pod, text(&mount["name"]));
            replacements.push((text(&mount["mountPath"]).to_owned(), volume.display().to_string()));
        }
        let expand = |text: &str, replacements: &[(String, String)]| {
            replacements.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
        };
        let script = "mount --bind hosts /etc/hosts && mount --bind nsswitch.conf /etc/nsswitch.conf && exec \"$@\"";
        let mut command = program("unshare", &["--user", "--map-root-user", "--mount", "sh", "-c", script, "sh"]);
        command.current_dir(&self.dir).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        for variable in items(&container["env"]) {
            let (name, source) = (text(&variable["name"]), &variable["valueFrom"]);
            let value = match &source["secretKeyRef"] {
                _ if source["fieldRef"]["fieldPath"] == "metadata.name" => pod.name.clone(),
                Value::Null => expand(text(&variable["value"]), &replacements),
                key => match self.secret(text(&key["name"])).remove(text(&key["key"])) {
                    None if key["optional"] == true => continue,
                    value => value.expect("the Secret has the key"),
                },
            };
            command.env(name, &value);
            replacements.push((format!("$({name})"), value));
        }
        command.arg(tailwater_binary()).args(args.iter().map(|arg| expand(arg, &replacements)));
        command
    }

    /// Makes the request of one of the pod's probes. Like the kubelet, it does not verify the certificate.
    pub fn probe(&self, pod: &Pod, probe: &str) -> Command {
        let container = &pod.spec["containers"][0];
        let get = &container[probe]["httpGet"];
        let port =
            &items(&container["ports"]).iter().find(|port| port["name"] == get["port"]).unwrap()["containerPort"];
        let url = format!("{}://{}:{port}{}", text(&get["scheme"]), pod.address, text(&get["path"]));
        let script =
            "import ssl, sys, urllib.request as u; u.urlopen(sys.argv[1], context=ssl._create_unverified_context())";
        let mut command = program("python", &["-c", script, &url]);
        command.env("no_proxy", "*");
        command
    }

    fn volume(&self, pod: &Pod, name: &str) -> PathBuf {
        let path = self.dir.path().join(&pod.name).join(name);
        if !path.exists() {
            fs::create_dir_all(&path).unwrap();
            for volume in items(&pod.spec["volumes"]).iter().filter(|volume| volume["name"] == name) {
                for (file, content) in self.secret(text(&volume["secret"]["secretName"])) {
                    fs::write(path.join(file), content).unwrap();
                }
            }
        }
        path
    }

    fn secret(&self, name: &str) -> BTreeMap<String, String> {
        let decode = |value| String::from_utf8(BASE64_STANDARD.decode(text(value)).unwrap()).unwrap();
        let data = find(&self.objects, "Secret", name)["data"].as_object().unwrap();
        data.iter().map(|(key, value)| (key.clone(), decode(value))).collect()
    }
}

pub fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
}
