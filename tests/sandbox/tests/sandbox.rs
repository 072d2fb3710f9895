//! The sandbox's own behaviour: other tests prove nothing unless these hold.

mod support;

use std::{
    collections::BTreeSet,
    env,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, api::PostParams};
use sandbox::{Cluster, Fault, Process, Witness, eventually};
use serde_json::{Value, json};
use support::{client_of, config_map, endpoints_reach, pods_reach, service, workload};

#[tokio::test]
async fn the_witness_sees_an_outage_even_across_an_api_server_restart() -> Result<()> {
    // Spawned, to show that the future is `Send`.
    let cluster = tokio::spawn(Cluster::start_restartable()).await??;
    cluster.create_namespace("shop").await?;
    let web = workload("Deployment", "web", Some(3));
    cluster.apply("shop", "test", &web).await?;
    cluster.create("shop", &service("web")).await?;
    endpoints_reach(&cluster, "shop", 3).await?;

    let witness = Witness::start(&cluster, "shop").await?;
    let pod = witness.now().pods.remove(0);
    let relabel = json!({"metadata": {"labels": {"tier": "front"}}});
    cluster.patch("shop", "Pod", &pod.name, &relabel).await?;
    let calm = witness.report().await?;
    assert_eq!((calm.pods_created, calm.pods_deleted), (0, 0));
    assert_eq!((calm.fewest_ready_pods, calm.fewest_endpoints["web"]), (3, 3));
    assert_eq!((calm.label_changes_per_pod_max, calm.label_history.len()), (1, 4));

    cluster.restart_api_server().await?;
    cluster.kubectl(&["-n", "shop", "delete", "deployment", "web"]).await?;
    endpoints_reach(&cluster, "shop", 0).await?;
    pods_reach(&cluster, "shop", 0, 0).await?;
    cluster.kubectl_stdin(&["-n", "shop", "create", "-f", "-"], &web.to_string()).await?;
    endpoints_reach(&cluster, "shop", 3).await?;

    let outage = witness.report().await?;
    assert_eq!((outage.pods_created, outage.pods_deleted), (3, 3));
    assert_eq!((outage.fewest_ready_pods, outage.most_live_pods), (0, 3));
    assert_eq!((outage.fewest_endpoints["web"], outage.most_endpoints["web"]), (0, 3));
    assert_eq!(witness.now().endpoints["web"], 3);
    Ok(())
}

#[tokio::test]
async fn the_controller_manager_can_be_held_back() -> Result<()> {
    let cluster = Cluster::start().await?;
    let replica_sets_reach = async |count| {
        eventually("ReplicaSets", async || {
            Ok((cluster.list("default", "ReplicaSet").await?.len() == count).then_some(()))
        })
        .await
    };

    let delay = Duration::from_secs(1);
    cluster.delay_watch("deployments", delay);
    let began = Instant::now();
    cluster.create("default", &workload("Deployment", "late", Some(0))).await?;
    replica_sets_reach(1).await?;
    assert!(began.elapsed() >= delay);

    cluster.delay_watch("deployments", Duration::from_secs(3600));
    cluster.create("default", &workload("Deployment", "held", Some(0))).await?;
    cluster.create("default", &workload("StatefulSet", "unaffected", Some(1))).await?;
    pods_reach(&cluster, "default", 1, 1).await?;
    assert_eq!(cluster.list("default", "ReplicaSet").await?.len(), 1);
    cluster.delay_watch("deployments", Duration::ZERO);
    replica_sets_reach(2).await?;

    cluster.stop_controller_manager().await?;
    cluster.create("default", &workload("Deployment", "waiting", Some(0))).await?;
    assert_eq!(cluster.list("default", "ReplicaSet").await?.len(), 2);
    cluster.start_controller_manager().await?;
    replica_sets_reach(3).await
}

#[tokio::test]
async fn relay_faults_hit_the_chosen_write() -> Result<()> {
    let cluster = Cluster::start_audited().await?;
    let grant = "create rolebinding edit --clusterrole=edit --serviceaccount=default:default";
    cluster.kubectl(&grant.split(' ').collect::<Vec<_>>()).await?;
    let relay = cluster.relay(&cluster.service_account_token("default", "default").await?).await?;
    let api = Api::<ConfigMap>::default_namespaced(client_of(&relay).await?);
    let create = async |name| api.create(&PostParams::default(), &config_map(name)).await;
    let exists = async |name| anyhow::Ok(cluster.get("default", "ConfigMap", name).await?.is_some());
    eventually("the grant to take effect", async || Ok(api.get_opt("any").await.ok())).await?;

    relay.inject(2, Fault::Refuse(409));
    api.create(&PostParams { dry_run: true, field_manager: None }, &config_map("dry")).await?;
    create("first").await?;
    assert!(!relay.has_fired());
    assert!(matches!(create("refused").await, Err(kube::Error::Api(status)) if status.is_conflict()));
    assert!(relay.has_fired() && !exists("refused").await?);

    relay.inject_when(|write| write.body.contains("unheard"), Fault::LoseAnswer);
    assert!(create("unheard").await.is_err());
    assert!(exists("unheard").await?);

    relay.inject(1, Fault::CutOffAfter);
    let (last, checked) = tokio::join!(create("last"), async {
        relay.fired().await;
        assert!(exists("last").await?);
        let answer = tokio::time::timeout(Duration::from_millis(300), create("too-late")).await;
        assert!(answer.is_err(), "a cut-off relay answered");
        assert!(!exists("too-late").await?);
        relay.restore();
        anyhow::Ok(())
    });
    checked?;
    assert!(last.is_err());
    create("restored").await?;

    assert_eq!(relay.writes().len(), 5);
    let mut creations = cluster.audit().await?;
    creations.retain(|entry| entry.verb == "create");
    let seen: Vec<_> = creations.iter().map(|e| (e.name.as_str(), e.code, e.dry_run)).collect();
    let forwarded = ["dry", "first", "unheard", "last", "restored"];
    assert_eq!(seen, forwarded.map(|name| (name, 201, name == "dry")));
    Ok(())
}

#[tokio::test]
async fn nodes_place_pods_and_make_them_ready() -> Result<()> {
    let cluster = Cluster::start().await?;
    let nodes_used = |pods: &[Value]| {
        pods.iter().filter_map(|pod| pod["spec"]["nodeName"].as_str()).collect::<BTreeSet<_>>().len()
    };
    for namespace in ["agents", "zones", "held"] {
        cluster.create_namespace(namespace).await?;
    }

    // A second DaemonSet that wants the same host port has to wait for the first to go.
    for (name, pods) in [("agent", 4), ("rival", 8)] {
        let mut agent = workload("DaemonSet", name, None);
        agent["spec"]["template"]["spec"]["containers"][0]["ports"] =
            json!([{"containerPort": 80, "hostPort": 80}]);
        cluster.create("agents", &agent).await?;
        assert_eq!(nodes_used(&pods_reach(&cluster, "agents", pods, 4).await?), 4);
    }
    cluster.delete("agents", "DaemonSet", "agent").await?;
    pods_reach(&cluster, "agents", 4, 4).await?;

    let mut spread = workload("Deployment", "spread", Some(3));
    spread["spec"]["template"]["spec"]["affinity"] = json!({"podAntiAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": [{
            "topologyKey": "topology.kubernetes.io/zone",
            "labelSelector": {"matchLabels": {"app": "spread"}},
        }],
    }});
    cluster.create("zones", &spread).await?;
    assert_eq!(nodes_used(&pods_reach(&cluster, "zones", 3, 2).await?), 2);

    cluster.hold_readiness("held", true);
    let mut broken = workload("Deployment", "broken", Some(1));
    broken["spec"]["template"]["spec"]["containers"][0]["image"] = json!("never-ready");
    cluster.create("held", &broken).await?;
    cluster.create("held", &workload("Deployment", "web", Some(3))).await?;
    pods_reach(&cluster, "held", 4, 0).await?;
    cluster.allow_ready("held", 1);
    pods_reach(&cluster, "held", 4, 1).await?;
    cluster.hold_readiness("held", false);
    pods_reach(&cluster, "held", 4, 3).await?;
    Ok(())
}

#[tokio::test]
async fn a_custom_kind_is_usable_as_soon_as_its_definition_is_created() -> Result<()> {
    let cluster = Cluster::start().await?;
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.sandbox.test"},
        "spec": {
            "group": "sandbox.test",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object"}},
            }],
        },
    });
    cluster.create("ignored", &definition).await?;
    let widget = json!({"apiVersion": "sandbox.test/v1", "kind": "Widget", "metadata": {"name": "a"}});
    let created = cluster.create("default", &widget).await?;
    assert_eq!(cluster.list("default", "Widget").await?, [created]);
    cluster.delete("default", "Widget", "a").await?;
    assert_eq!(cluster.get("default", "Widget", "a").await?, None);
    Ok(())
}

#[tokio::test]
async fn a_process_ends_by_the_signal_asked_for() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let spawn = || Process::spawn("sleep", ["600"], &[], dir.path().join("log"));
    assert_eq!(spawn()?.terminate().await?.signal(), Some(15));
    assert_eq!(spawn()?.kill().await?.signal(), Some(9));
    Ok(())
}

const HOST_VARIABLE: &str = "SANDBOX_TEST_HOST";
const HOST_MARK: &str = "hosting in ";

/// Runs itself again as a host that starts a cluster, and then drops it or is killed.
#[tokio::test]
async fn nothing_survives_a_drop_or_a_killed_parent() -> Result<()> {
    if let Ok(ending) = env::var(HOST_VARIABLE) {
        let cluster = Cluster::start().await?;
        let children = running(|process| process.parent == std::process::id())?;
        let record = json!({"dir": cluster.dir(), "children": children});
        let _kept = (ending == "kill").then_some(cluster);
        println!("{HOST_MARK}{record}");
        return std::future::pending().await;
    }

    let logs = tempfile::tempdir()?;
    for ending in ["drop", "kill"] {
        let args = ["--exact", "nothing_survives_a_drop_or_a_killed_parent", "--nocapture"];
        let envs = [(HOST_VARIABLE, ending)];
        let mut host = Process::spawn(env::current_exe()?, args, &envs, logs.path().join(ending))?;
        let record: Value = eventually("the host's cluster", async || {
            let log = host.log();
            anyhow::ensure!(host.exit_status()?.is_none(), "the host exited: {log}");
            Ok(log.split_once(HOST_MARK).and_then(|(_, record)| record.parse().ok()))
        })
        .await?;
        let dir = Path::new(record["dir"].as_str().context("no dir")?);
        let children: Vec<u32> = serde_json::from_value(record["children"].clone())?;
        let survivors = || running(|process| children.contains(&process.id));
        assert!(children.len() >= 3);

        if ending == "kill" {
            assert!(dir.exists() && survivors()?.len() >= 3);
            host.kill().await?;
            eventually("the clean-up", async || Ok(survivors()?.is_empty().then_some(()))).await?;
        }
        assert!(survivors()?.is_empty() && !dir.exists(), "left over after a {ending}");
    }
    Ok(())
}

struct Listed {
    id: u32,
    parent: u32,
}

/// The ids of matching processes, zombies aside.
fn running(matches: impl Fn(&Listed) -> bool) -> Result<Vec<u32>> {
    let table = Command::new("ps").args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "stat="]).output()?;
    let mut ids = Vec::new();
    for row in String::from_utf8(table.stdout)?.lines() {
        if let [id, parent, state] = row.split_whitespace().collect::<Vec<_>>()[..] {
            let process = Listed { id: id.parse()?, parent: parent.parse()? };
            if !state.starts_with('Z') && matches(&process) {
                ids.push(process.id);
            }
        }
    }
    Ok(ids)
}
