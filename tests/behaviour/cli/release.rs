use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Promise, Release, Scene};

use super::{Ran, acting_as, reselect, reselect_with};
use crate::automatic::client::Client;
use crate::{Seen, assert_mentions, run, shared_stage, story};

pub async fn given_to(scene: &Scene, line: &str, objects: &[Value]) -> Ran {
    let documents: Vec<_> = objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
    reselect_with(scene, &format!("{line} -f -"), &documents.join("---\n")).await
}

/// Two workloads, and a Service, a budget and a policy over both.
fn shop(shared: &str) -> Vec<Value> {
    let part = |name| deployment(name, 1, &format!("{shared},part={name}"));
    vec![
        network_policy("all", shared),
        disruption_budget("all", shared, 1),
        service("all", shared),
        part("a"),
        part("b"),
    ]
}

#[test]
fn a_viewer_can_plan_and_one_blocker_stops_the_whole_release() {
    story(async |scene| {
        let (before, after) = (shop("app=shop"), shop("name=shop"));
        scene.given(&before).await;
        let (viewer, _relay) = acting_as(&scene, "view").await;
        let plan = given_to(&scene, &format!("plan {viewer}"), &after).await;
        assert_mentions(
            &plan.exits(0).out,
            &["Deployment a", "InPlace", "keep running", "1 of a, 1 of b", "2 workloads"],
        );
        assert!(!plan.out.contains("Steps") && !plan.out.contains("Warnings"), "{plan:?}");
        assert_mentions(&given_to(&scene, "plan -v", &after).await.out, &["Steps"]);
        assert_mentions(&given_to(&scene, "plan -o markdown", &after).await.out, &["| Deployment b |"]);

        scene.apply(&network_policy("outside", "app=shop,part=b")).await;
        let refused = given_to(&scene, "migrate", &after).await;
        assert_mentions(&refused.exits(1).out, &["NetworkPolicy outside", "--network-policies Update"]);
        assert_eq!(scene.names("SelectorMigration").await, [""; 0]);
        given_to(&scene, "migrate --network-policies Update", &after).await.exits(0);
        assert_eq!(
            scene.get("NetworkPolicy", "outside").await["spec"]["podSelector"]["matchLabels"],
            labels("name=shop,part=b")
        );
    });
}

#[test]
fn a_job_that_changes_gets_its_usual_cure() {
    story(async |scene| {
        let Release { before, after, .. } = Release::named("job-template");
        scene.kubectl_with("apply", &before).await.unwrap();
        given_to(&scene, "plan", &before).await.exits(0);
        assert_mentions(
            &given_to(&scene, "plan", &after).await.exits(1).out,
            &["ImmutableField: Job", "Delete the Job"],
        );
    });
}

#[test]
fn a_second_run_follows_on_and_an_undo_goes_all_the_way_back() {
    story(async |scene| {
        let (before, after) = (shop("app=shop"), shop("name=shop"));
        Client::Helm4.send(&scene, &[], &before).await.unwrap();
        scene.until_up(&before).await;
        let (promise, pods) = (Promise::watch(&scene, &before, &after).await, scene.pod_uids().await);
        given_to(&scene, "migrate --no-wait --max-parallel=1", &after).await.exits(0);
        given_to(&scene, "migrate", &after).await.exits(0);
        scene.assert_as_written(&after).await;
        let names = scene.names("SelectorMigration").await;
        assert_eq!(names.len(), 2);

        assert_mentions(
            &reselect(&scene, "undo deploy/a").await.exits(1).out,
            &["Service all would lose the pods of Deployment b"],
        );
        reselect(&scene, &format!("undo {}", names.join(" "))).await.exits(0);
        scene.assert_as_written(&before).await;
        assert_mentions(
            &reselect(&scene, &format!("undo {}", names[0])).await.exits(1).out,
            &["has changed since"],
        );
        Client::Helm4.send(&scene, &before, &before).await.unwrap();
        assert_eq!(scene.pod_uids().await, pods);
        promise.assert_kept(&scene).await;
    });
}

#[test]
fn a_single_migration_is_undone_unless_it_kept_no_record() {
    story(async |scene| {
        let before = [service("web", "app=web"), deployment("web", 2, "app=web")];
        scene.given(&before).await;
        scene.migrate(&migration("web", "name=web")).await;
        reselect(&scene, "undo web").await.exits(0);
        scene.assert_as_written(&before).await;

        let forget = r#"patch selmig/web --subresource=status --type=merge -p {"status":{"before":null}}"#;
        scene.kubectl(forget).await;
        assert_mentions(&reselect(&scene, "undo web").await.exits(1).out, &["did not record", "migrate -f"]);
    });
}

#[test]
fn workloads_swap_their_labels_with_no_operator_and_no_service_gets_the_others_pods() {
    run(async {
        let scene = shared_stage().await.namespace("swap-local").await;
        let version = |[one, other]: [&str; 2]| {
            [service("a", one), service("b", other), deployment("a", 1, one), deployment("b", 2, other)]
        };
        let (before, after) = (version(["app=x", "app=y"]), version(["app=y", "app=z"]));
        scene.given(&before).await;
        let promise = Promise::watch(&scene, &before, &after).await;
        given_to(&scene, "migrate --local", &after).await.exits(0);
        scene.kubectl_with("apply --server-side --force-conflicts", &after).await.unwrap();
        scene.assert_as_written(&after).await;
        promise.assert_kept(&scene).await;
        assert_eq!(
            scene.get("SelectorMigration", &scene.names("SelectorMigration").await[0]).await["status"]["phase"],
            json!("Complete")
        );
    });
}

/// Creates the release's migrations, and returns the name of the second once the first is complete.
async fn migrate_the_first_of_two(scene: &Scene, release: &[Value]) -> String {
    let printed = given_to(scene, "migrate --dry-run --max-parallel=1", release).await;
    let mut migrations: Vec<Value> = serde_saphyr::from_multiple(&printed.exits(0).out).unwrap();
    let name = |migration: &Value| migration["metadata"]["name"].as_str().unwrap().to_string();
    // It waits for one that never ends.
    scene.apply(&in_place("missing", "app=none")).await;
    migrations[1]["spec"]["release"]["after"] = json!("missing");
    scene.kubectl_with("create", &migrations).await.unwrap();
    scene.phase(&name(&migrations[0]), "Complete").await;
    name(&migrations[1])
}

#[test]
fn a_release_that_breaks_off_keeps_its_pods_through_a_rollout_and_a_second_run_finishes_it() {
    story(async |scene| {
        let version = |[one, other]: [&str; 2]| {
            [service("a", one), service("b", other), deployment("a", 1, one), deployment("b", 2, other)]
        };
        let (before, after) = (version(["app=x", "app=y"]), version(["app=y", "app=z"]));
        scene.given(&before).await;
        let witness = scene.witness().await;
        let last = migrate_the_first_of_two(&scene, &after).await;
        scene.set_mode(&last, "Abort").await;
        scene.phase(&last, "Aborted").await;
        let old = scene.pod_uids().await;
        scene.kubectl("rollout restart deploy/a").await;
        scene.settled("Deployment", "a").await;
        let new = scene
            .pods()
            .await
            .into_iter()
            .find(|pod| !old.contains(pod["metadata"]["uid"].as_str().unwrap()))
            .unwrap();
        let has_it = async || {
            let selector = json!({"matchLabels": scene.get("Service", "a").await["spec"]["selector"]});
            let mut pods = scene.pods().await;
            pods.retain(|pod| stage::selects(&selector, &pod["metadata"]["labels"]));
            (pods.len() == 1 && pods[0]["metadata"]["uid"] == new["metadata"]["uid"]).then_some(())
        };
        scene.eventually("the Service to have the new pod and no other", has_it).await;

        given_to(&scene, "migrate", &after).await.exits(0);
        scene.delete("SelectorMigration", "missing").await;
        scene.assert_as_written(&after).await;
        assert!(Seen::by(&witness, &scene).await.endpoints_at_least("b", 2).report.most_endpoints["a"] <= 2);
    });
}

#[test]
fn a_service_over_workloads_with_no_pods_gets_its_new_selector() {
    story(async |scene| {
        let idle = |shared| {
            Vec::from_iter(
                shop(shared)
                    .into_iter()
                    .map(|o| if o["kind"] == "Deployment" { o.with_spec(json!({"replicas": 0})) } else { o }),
            )
        };
        scene.given(&idle("app=shop")).await;
        given_to(&scene, "migrate --ttl=0s", &idle("name=shop")).await.exits(0);
        scene.assert_as_written(&idle("name=shop")).await;
    });
}
