//! The chart.

use std::process::Command;
use std::sync::Arc;

use sandbox::Binaries;
use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Operator, Stage, repository};

use crate::{BINARY, Seen, assert_mentions, run};

fn rendered(flags: &[&str]) -> Result<Vec<Value>, String> {
    let helm = run(Binaries::locate()).unwrap().path("helm");
    let output = Command::new(helm)
        .args(["template", "reselect"])
        .arg(repository("config/chart"))
        .args(flags)
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() {
        Ok(serde_saphyr::from_multiple(&text(output.stdout)).unwrap())
    } else {
        Err(text(output.stderr))
    }
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Option<&'a Value> {
    objects.iter().find(|object| object["kind"] == kind)
}

#[test]
fn each_value_reaches_the_pod() {
    let digest = format!("sha256:{}", "a".repeat(64));
    let values = json!({
        "podLabels": {"team": "1", "app.kubernetes.io/name": "other"},
        "extraArgs": ["--webhook-wait-seconds=20"],
        "extraEnv": [{"name": "TZ", "value": "a: b"}],
        "image": {"digest": digest},
        "affinity": {"nodeAffinity": {}},
        "podSecurityContext": {"fsGroup": 7},
        "securityContext": {"readOnlyRootFilesystem": false},
        "serviceAccount": {"create": false, "name": "mine"},
        "logLevel": "debug",
        "webhook": {"port": 443},
        "serviceMonitor": {"enabled": true, "labels": {"release": "prometheus"}},
        "prometheusRule": {"enabled": true},
    });
    let objects = rendered(&["--set-json", &values.to_string()]).unwrap();
    let template = &of_kind(&objects, "Deployment").unwrap()["spec"]["template"];
    let (pod, container) = (&template["spec"], &template["spec"]["containers"][0]);
    assert_eq!(template["metadata"]["labels"], labels("team=1,app.kubernetes.io/name=reselect"));
    assert_eq!([&pod["affinity"], &pod["serviceAccountName"]], [&values["affinity"], &json!("mine")]);
    assert_mentions(
        &pod["securityContext"].to_string(),
        &[r#""fsGroup":7"#, r#""runAsNonRoot":true"#, "ip_unprivileged_port_start"],
    );
    assert_mentions(
        &container.to_string(),
        &[
            &format!("reselect@{digest}"),
            "wait-seconds=20",
            "a: b",
            "reselect=debug",
            "0.0.0.0:443",
            r#""containerPort":443"#,
            r#""readOnlyRootFilesystem":false"#,
            r#""drop":["ALL"]"#,
        ],
    );
    let all = json!(objects).to_string();
    assert!(
        of_kind(&objects, "ServiceAccount").is_none()
            && all.contains("default:mine'")
            && !all.contains("default:reselect'")
    );
    let subjects = objects.iter().flat_map(|object| object["subjects"].as_array()).flatten();
    let accounts = Vec::from_iter(subjects.filter(|s| s["kind"] == "ServiceAccount").map(|s| &s["name"]));
    assert!(!accounts.is_empty() && accounts.iter().all(|name| *name == "mine"), "{accounts:?}");
    assert_eq!(of_kind(&objects, "ServiceMonitor").unwrap()["metadata"]["labels"]["release"], "prometheus");
    assert_mentions(
        &of_kind(&objects, "PrometheusRule").unwrap()["spec"].to_string(),
        &["SelectorMigrationStalled", "{{ $labels.reason }}"],
    );

    let on_the_host = rendered(&["--set", "hostNetwork=true,adminPort=9080,image.tag=20260101"]).unwrap();
    assert_mentions(
        &of_kind(&on_the_host, "Deployment").unwrap().to_string(),
        &[r#""hostNetwork":true"#, "0.0.0.0:9080", "reselect:20260101"],
    );
    for (value, says) in [
        ("hostNetwork=true,webhook.port=10250", "kubelet"),
        ("webhook.port=8080", "must differ"),
        ("image.digest=abc", "digest"),
        ("podLabel.a=b", "podLabel"),
    ] {
        assert_mentions(&rendered(&["--set", value]).unwrap_err(), &[says]);
    }
}

#[test]
#[ignore = "needs the history: make test-upgrade FROM=<a binary> COMMIT=<its commit>"]
fn an_earlier_release_of_the_chart_is_upgraded() {
    run(async {
        let (commit, folder) =
            (std::env::var("RESELECT_EARLIER_COMMIT").unwrap(), tempfile::tempdir().unwrap());
        let unpack = r#"git archive "$1" config/chart | tar -x -C "$2""#;
        crate::generated::output(
            Command::new("sh")
                .args(["-c", unpack, "sh", &commit])
                .arg(folder.path())
                .current_dir(repository("")),
        );
        let [earlier, present] = [folder.path().join("config/chart"), repository("config/chart")];
        for flag in ["--reuse-values", "--reset-values"] {
            let stage = Stage::bare(BINARY).await;
            let (home, mut scene) = (stage.namespace("home").await, stage.namespace("shop").await);
            home.attempt("helm", &["install", "reselect", earlier.to_str().unwrap(), "--wait"], "")
                .await
                .unwrap();
            home.attempt("helm", &["upgrade", "reselect", present.to_str().unwrap(), "--wait", flag], "")
                .await
                .unwrap();
            let relay = stage
                .relay(&stage.service_account_token(&home.namespace, "reselect").await.unwrap())
                .await
                .unwrap();
            scene.operator = Some(Operator::start(BINARY.as_ref(), relay, "upgraded-chart", &[]));
            scene.given(&shards(&[1, 1], "app=web")).await;
            scene.migrate(&regroup(2, &[], "InPlace")).await;
        }
    });
}

#[test]
fn the_chart_installs_for_one_namespace_and_an_uninstall_loses_no_pod() {
    run(async {
        let stage: Arc<Stage> = Stage::bare(BINARY).await;
        let (home, mut scene) = (stage.namespace("home").await, stage.namespace("shop").await);
        home.kubectl(&format!(
            "label namespace {} pod-security.kubernetes.io/enforce=restricted",
            home.namespace
        ))
        .await;
        let chart = repository("config/chart");
        let install = async |value: &str| {
            home.attempt("helm", &["install", "reselect", chart.to_str().unwrap(), "--set", value], "").await
        };
        assert_mentions(&install("replicas=many").await.unwrap_err(), &["schema", "replicas"]);
        install(&format!("watchNamespace={}", scene.namespace)).await.unwrap();
        assert_eq!(home.settled("Deployment", "reselect").await["status"]["replicas"], 2);

        let relay = stage
            .relay(&stage.service_account_token(&home.namespace, "reselect").await.unwrap())
            .await
            .unwrap();
        scene.operator =
            Some(Operator::start(BINARY.as_ref(), relay, "chart", &["--namespace", &scene.namespace]));
        let account = format!("--as=system:serviceaccount:{}:reselect", home.namespace);
        assert_mentions(
            &home.attempt("kubectl", &["get", "deployments", &account], "").await.unwrap_err(),
            &["forbidden"],
        );
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let witness = scene.witness().await;
        scene.migrate_until(&in_place("web", "app=site"), "MovePods").await;

        scene.operator().kill().await;
        home.attempt("helm", &["uninstall", "reselect", "--wait"], "").await.unwrap();
        scene.attempt(BINARY, &["resume", "web", "--local"], "").await.unwrap();
        scene.completed("web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}
