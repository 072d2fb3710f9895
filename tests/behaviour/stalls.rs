//! When a migration can't go on.

use sandbox::Fault;
use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Scene, is_ready};

use crate::modes::stop_half_way;
use crate::{BINARY, Seen, assert_mentions, story};

#[test]
fn a_stall_names_a_pod_and_a_suspended_autoscaler_and_the_deadline_may_abort() {
    story(async |scene| {
        scene
            .given(&[service("web", "app=web"), deployment("web", 2, "app=web"), autoscaler("web", 2, 4)])
            .await;
        let (witness, before) = (scene.witness().await, scene.get("Deployment", "web").await);
        stop_half_way(&scene, &migration("web", "app=site")).await;
        let running = async || {
            scene.pods().await.into_iter().find(|pod| !is_ready(pod) && pod["status"]["podIP"].is_string())
        };
        let pod = scene.eventually("the next pod to run", running).await["metadata"]["name"]
            .as_str()
            .unwrap()
            .to_string();
        scene.patch("SelectorMigration", "web", json!({"spec": {"progressDeadlineSeconds": 1}})).await;
        let message = scene.stalled("web", "ProgressDeadlineExceeded").await;
        assert_mentions(
            &message,
            &[&format!("Pod {pod}"), "HorizontalPodAutoscaler web is suspended", "kubectl scale"],
        );

        let waiting = json!({"name": "app", "ready": false, "state": {"running": null, "waiting": {"reason": "ImagePullBackOff"}}});
        let patch = json!({"status": {"containerStatuses": [waiting]}}).to_string();
        scene.kubectl(&format!("patch pod {pod} --subresource=status --type=merge -p {patch}")).await;
        let says_why = |m: &Value| {
            m["status"]["conditions"][2]["message"].as_str().is_some_and(|text| text.contains("can't pull"))
        };
        let stalled = scene.until("SelectorMigration", "web", "to say why", says_why).await;
        assert_eq!(stalled["status"]["suspendedAutoscalers"], json!(["HorizontalPodAutoscaler web"]));

        scene.patch("SelectorMigration", "web", json!({"spec": {"onDeadline": "Abort"}})).await;
        scene
            .until("SelectorMigration", "web", "to turn back", |m| m["status"]["abortCause"].is_string())
            .await;
        scene.stage.hold_readiness(&scene.namespace, false);
        let ended = scene.phase("web", "Aborted").await;
        assert_mentions(&ended["status"]["conditions"][0].to_string(), &["onDeadline", "ImagePullBackOff"]);
        assert!(ended["status"]["suspendedAutoscalers"].is_null());
        scene.assert_no_traces().await;
        assert_eq!(scene.get("Deployment", "web").await["spec"], before["spec"]);
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn the_deadline_aborts_a_migration_whose_requests_fail() {
    story(async |scene| {
        scene.given(&[deployment("web", 1, "app=web")]).await;
        scene.relay().inject_each(
            |write| write.method == "POST" && write.path.ends_with("/deployments"),
            Fault::Refuse(500),
        );
        scene
            .apply(
                &migration("web", "app=site")
                    .with_spec(json!({"progressDeadlineSeconds": 2, "onDeadline": "Abort"})),
            )
            .await;
        let ended = scene.phase("web", "Aborted").await;
        assert_mentions(ended["status"]["abortCause"].as_str().unwrap(), &["create Deployment", "500"]);
        scene.assert_no_traces().await;
    });
}

async fn traces(scene: &Scene, flags: &[&str]) -> Vec<Value> {
    let output = scene.run(BINARY, &[&["traces", "-o", "json"], flags].concat(), "").await;
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    printed["traces"].as_array().unwrap().clone()
}

/// The recipe in docs/troubleshooting.md, step by step.
async fn finish_by_hand(scene: &Scene, [old, new]: [&[Value]; 2], kind: &str) {
    let guide = std::fs::read_to_string(stage::repository("docs/troubleshooting.md")).unwrap();
    let step = async |command: &str| {
        assert!(guide.contains(command), "{command}");
        let selector = scene.get("Service", "web").await["spec"]["selector"].clone();
        let terms = selector.as_object().unwrap().iter().map(|(key, value)| format!("{key}={value}"));
        let line = command.replace("SELECTOR_IN_FORCE", &Vec::from_iter(terms).join(","));
        let printed = scene.shell(&line.replace("NAME", "web").replace("NEW_LABELS", "app=site")).await;
        scene.endpoints_settled().await;
        printed
    };
    assert_mentions(&step("kubectl get selmig NAME").await, &["PROGRESS", "/2 "]);
    step(r#"kubectl patch selmig NAME --type merge -p '{"metadata":{"finalizers":null}}'"#).await;
    step("kubectl delete selmig NAME").await;
    step("reselect traces --remove").await;
    let run_advice = async |about: &dyn Fn(&str) -> bool| {
        for trace in
            traces(scene, &["--remove"]).await.iter().filter(|trace| about(trace["trace"].as_str().unwrap()))
        {
            if let Some(command) = trace["command"].as_str() {
                scene.shell(command).await;
            }
        }
    };
    let source = scene.find(kind, "web").await.filter(|web| web["metadata"]["deletionTimestamp"].is_null());
    let stands = source.is_some_and(|web| web["spec"]["selector"] == old[2]["spec"]["selector"]);
    let manifests = if stands { old } else { new };
    let replace_dependents = async || {
        assert!(guide.contains("If it reports a `Conflict`, run it again"));
        let replace = async || match scene.kubectl_with("replace", &manifests[..2]).await {
            Err(error) if error.contains("(Conflict)") => None,
            replaced => Some(replaced.unwrap()),
        };
        scene.eventually("a replace to meet no other write", replace).await
    };
    if !stands {
        step("kubectl label pods -l SELECTOR_IN_FORCE reselect.io/by-hand=true").await;
        step("kubectl set selector service/NAME reselect.io/by-hand=true").await;
        step("kubectl label pods --overwrite -l reselect.io/by-hand=true NEW_LABELS").await;
        replace_dependents().await;
        run_advice(&|trace| trace.starts_with("deleted")).await;
    }
    scene.kubectl_with("apply --server-side --force-conflicts", &manifests[2..]).await.unwrap();
    run_advice(&|trace| trace == "paused" || trace.contains("OnDelete")).await;
    scene.settled(kind, "web").await;
    replace_dependents().await;
    scene.endpoints_settled().await;
    let is_clean = async || {
        run_advice(&|_| true).await;
        traces(scene, &[]).await.is_empty().then_some(())
    };
    scene.eventually("no trace to be left", is_clean).await;
    scene.settled(kind, "web").await;
}

#[test]
fn a_migration_that_has_lost_its_snapshot_can_be_finished_by_hand() {
    let deployment_steps =
        ["ClaimSource", "AwaitSourceFrozen", "MovePods", "LiftGates", "Swap", "Adopt", "RestoreOwnership"];
    let points = [
        ("Deployment", "InPlace", &deployment_steps[..]),
        (
            "Deployment",
            "RollingUpdate",
            &["Roll", "ProtectReplicaSets", "DissolveReplacements", "Swap", "Adopt"],
        ),
        ("StatefulSet", "InPlace", &["BridgeDependents", "RecreateRevisions", "Swap", "Adopt"]),
    ];
    let plays = points.into_iter().flat_map(|(kind, strategy, steps)| {
        crate::faults::sample((kind, strategy), 1, steps.to_vec()).into_iter().map(move |step| {
            let play = async move {
                let mut scene = crate::shared_scene(&format!("by-hand-{kind}-{strategy}-{step}")).await;
                let release = |labels| {
                    [
                        service("web", labels),
                        disruption_budget("web", labels, 1),
                        workload(kind, "web", 2, labels),
                    ]
                };
                let [old, new] = ["app=web", "app=site"].map(release);
                scene.given(&old).await;
                let witness = scene.witness().await;
                let asked = migration("web", "app=site")
                    .with_strategy(strategy)
                    .with_spec(json!({"workloadRef": {"kind": kind}}));
                // Status skips that step if the garbage collector is quick.
                match step {
                    "AwaitSourceFrozen" => scene.migrate_until_held(&asked).await,
                    _ => scene.migrate_until(&asked, step).await,
                }
                scene.operator().kill().await;
                let in_use = traces(&scene, &["--remove"]).await;
                assert!(
                    !in_use.is_empty() && in_use.iter().all(|trace| trace["state"] == "InUse"),
                    "{in_use:?}"
                );
                let snapshot = &scene.get("SelectorMigration", "web").await["status"]["snapshot"]["name"];
                scene.delete("ControllerRevision", snapshot.as_str().unwrap()).await;
                let said = scene.shell("! reselect resume web --local").await;
                assert_mentions(&said, &["SnapshotUnusable"]);

                finish_by_hand(&scene, [&old, &new], kind).await;
                scene.until_no_traces().await;
                // A StatefulSet may restart its pods, one at a time.
                Seen::by(&witness, &scene)
                    .await
                    .endpoints_at_least("web", if kind == "Deployment" { 2 } else { 1 });
            };
            (format!("{strategy} of a {kind} at {step}"), play)
        })
    });
    crate::run(crate::faults::campaign("by hand", 4, plays));
}

fn can_not_be_removed_by_force(is_name_free: bool) {
    story(async |mut scene| {
        scene.given(&[service("web", "app=web"), deployment("web", 2, "app=web")]).await;
        let witness = scene.witness().await;
        let asked = migration("web", "app=site").with_strategy("InPlace");
        match is_name_free {
            true => scene.migrate_until_name_is_free(&asked, "Deployment", "web").await,
            false => scene.migrate_until_held(&asked).await,
        }
        scene.operator().kill().await;
        let strip = async |flag| {
            let patch = r#"--patch={"metadata":{"finalizers":null}}"#;
            scene.attempt("kubectl", &["patch", "selmig", "web", "--type=merge", patch, flag], "").await
        };
        scene.eventually("the policy to hold", async || strip("--dry-run=server").await.err()).await;
        let cure = format!("reselect resume web -n {} --local", scene.namespace);
        assert_mentions(&strip("--dry-run=none").await.unwrap_err(), &["Deployment web", &cure]);

        scene.shell(&cure).await;
        scene.completed("web").await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn a_migration_can_not_be_removed_by_force_just_after_it_has_deleted_its_workload() {
    can_not_be_removed_by_force(false);
}

#[test]
fn a_migration_can_not_be_removed_by_force_while_its_workload_is_gone() {
    can_not_be_removed_by_force(true);
}
