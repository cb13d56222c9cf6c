use anyhow::ensure;
use bson::doc;
use serde_json::json;
use tailwater_cluster_tests::{Mongo, Port, eventually, scratch_dir};

use super::kubernetes::{ApiServer, CHART, helm};
use super::pods::{Pods, find};
use super::program::{program, run, run_with_input};

const EXISTING_SECRETS: &str = "--set=auth.existingSecret=my-auth,tls.existingSecret=my-tls";

/// Stands in for one of the Prometheus Operator's definitions. It makes the kind known, and checks none of its fields.
fn operator_definition(kind: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let metadata = json!({"name": format!("{plural}.monitoring.coreos.com")});
    let (version, kind) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}).to_string()
}

#[tokio::test]
async fn the_chart_passes_lint_and_refuses_unsafe_or_misspelled_values() {
    for values in [EXISTING_SECRETS, "--set=insecure=true"] {
        run(helm(&["lint", "--strict", CHART, values])).await.ok();
    }
    for (values, cause) in [
        ("tls.existingSecret=t", "auth.existingSecret"),
        ("auth.existingSecret=a", "tls.existingSecret"),
        ("tls.existingSecret=t,auth.token=t", "auth.secretKey"),
        ("insecure=true,worker.replica=5", "replica"),
        ("insecure=true,worker.memory=lots", "memory"),
        ("insecure=true,coordinator.replicas=0", "replicas"),
    ] {
        run(helm(&["template", "t", CHART, "--set", values])).await.fails(&[cause]);
    }
}

#[tokio::test]
async fn an_api_server_accepts_the_chart() {
    let server = ApiServer::start().await;
    for kind in ["ServiceMonitor", "PrometheusRule"] {
        run_with_input(server.kubectl(&["create", "-f=-"]), operator_definition(kind).as_bytes()).await.ok();
    }
    run(server.kubectl(&["wait", "--for=condition=established", "crd", "--all"])).await.ok();

    let monitoring = "--set=serviceMonitor.enabled=true,prometheusRule.enabled=true,dashboard.enabled=true";
    let objects = server.install_dry("tailwater", &[EXISTING_SECRETS, monitoring]).await;
    for name in ["tailwater-coordinator", "tailwater-worker"] {
        let (set, budget) = (find(&objects, "StatefulSet", name), find(&objects, "PodDisruptionBudget", name));
        let apart = &set["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"];
        assert_eq!(
            apart["requiredDuringSchedulingIgnoredDuringExecution"][0]["labelSelector"],
            set["spec"]["selector"]
        );
        assert_eq!(budget["spec"]["selector"], set["spec"]["selector"]);
    }
    let endpoint = &find(&objects, "ServiceMonitor", "tailwater")["spec"]["endpoints"][0];
    assert_eq!(endpoint["authorization"]["credentials"]["key"], "read-token");
    for rule in find(&objects, "PrometheusRule", "tailwater")["spec"]["groups"][0]["rules"].as_array().unwrap() {
        assert!(rule["expr"].as_str().unwrap().contains(r#"job="tailwater-nodes",namespace="default""#), "{rule}");
    }
    let dashboard = std::fs::read_to_string(format!("{CHART}/files/dashboard.json")).unwrap();
    assert_eq!(find(&objects, "ConfigMap", "tailwater-dashboard")["data"]["tailwater.json"], dashboard);

    let options = "--set=insecure=true,antiAffinity.mode=preferred,worker.storage.className=fast,\
                   worker.extraEnv[0].name=A,worker.extraEnv[0].value=b,worker.podAnnotations.a=b,\
                   worker.tolerations[0].operator=Exists,image.pullSecrets[0].name=pull";
    assert_eq!(server.install_dry(&"long-name".repeat(5), &[options]).await.len(), 6);

    // The dry run does look at what it is given.
    let manifests = run(helm(&["template", "t", CHART, EXISTING_SECRETS])).await.ok();
    server.dry_run(&manifests.replace("minReadySeconds", "minReadySecs")).await.fails(&["minReadySecs"]);
    server.dry_run(&manifests.replace("runAsNonRoot: true", "runAsNonRoot: false")).await.fails(&["PodSecurity"]);
}

#[tokio::test]
async fn the_rendered_pods_form_a_cluster() {
    let (dir, ports) = (scratch_dir(), [Port::reserve(), Port::reserve(), Port::reserve()]);
    let new_certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc";
    for args in [
        "-subj /CN=authority -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign",
        "-subj /CN=tailwater -keyout tls.key -out tls.crt -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE \
         -addext subjectAltName=DNS:*.tailwater-nodes.default.svc.cluster.local",
    ] {
        let mut openssl = program("openssl", &new_certificate.split(' ').chain(args.split(' ')).collect::<Vec<_>>());
        openssl.current_dir(&dir);
        run(openssl).await.ok();
    }
    let ([grpc, postgres, http], dir) = (ports.each_ref().map(Port::number), dir.path().display());
    let values = [
        &format!("--set=ports.grpc={grpc},ports.postgres={postgres},ports.http={http}"),
        &format!("--set-file=tls.certificate={dir}/tls.crt,tls.key={dir}/tls.key,tls.authority={dir}/ca.crt"),
        "--set=auth.token=full,auth.secretKey=5d41402abc4b2a76b9719d911017c592",
    ];
    let objects = ApiServer::start().await.install_dry("tailwater", &values).await;

    let (pods, mongo) = (Pods::start(objects), Mongo::start().await);
    for pod in &pods.all {
        eventually(&format!("{} to be ready", pod.name), async || {
            pod.process.assert_running();
            let ran = run(pods.probe(pod, "readinessProbe")).await;
            ensure!(ran.status.success(), "{}", ran.stderr);
            Ok(())
        })
        .await;
    }
    for probe in ["startupProbe", "livenessProbe"] {
        run(pods.probe(&pods.all[0], probe)).await.ok();
    }
    mongo.create_collection("app.c").await.insert_one(doc! { "_id": 7 }).await.unwrap();
    let statements = format!(
        "CREATE LOCATION l WITH (SOURCE = 'MONGODB', URL = '{}');
         CREATE STREAM s LOCATION = 'l' COLLECTION = 'app.c';
         CREATE CDC TABLE t (_id TEXT, doc JSON, PRIMARY KEY (_id) NOT ENFORCED);
         ALTER CDC TABLE t ATTACH STREAM s; ALTER CDC TABLE t RESUME; SYNC CDC TABLE t;
         SELECT _id FROM t;
         SELECT role, count(*) AS n FROM information_schema.nodes WHERE state = 'up' GROUP BY 1 ORDER BY 1",
        mongo.url()
    );
    let output = run(pods.exec(&pods.all[0], &["sql", "--format=csv", "-e", &statements])).await.ok();
    assert_eq!(output, "_id\n7\nrole,n\ncoordinator,3\nworker,3\n");
}
