//! Upgrades that succeed.

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::json;
use stage::Case;
use stage::manifests::*;

use super::client::{CLIENTS, Client};
use super::{release, webhook_stage};
use crate::cases::assert_arrived;
use crate::faults::sample;
use crate::{Seen, assert_mentions, run, test_name};

async fn forward_and_back(case: &Case, client: Client) {
    let scene = webhook_stage().await.automatic(&format!("{client:?}-{}", case.id)).await;
    client.deploy(&scene, &case.before()).await;
    scene.given(&Vec::from_iter(case.sibling())).await;
    let witness = scene.witness().await;
    let assert_as_written = async |case: &Case| {
        assert_arrived(&scene, case).await;
        let selector = scene.find("Service", "web").await.unwrap_or_default()["spec"]["selector"].clone();
        assert_eq!(selector, case.service_selector_after, "{}", scene.namespace);
    };
    client.deploy(&scene, &case.after()).await;
    assert_as_written(case).await;
    client.go_back(&scene, &case.before()).await;
    assert_as_written(&case.reversed()).await;

    let seen = Seen::by(&witness, &scene).await;
    seen.replaced(0);
    if !case.service_selector_before.is_null() {
        seen.endpoints_at_least("web", case.pods());
    }
}

#[test]
fn every_case_goes_forward_and_back() {
    let cases = Case::all();
    let pairs = CLIENTS.into_iter().flat_map(|client| {
        sample(format!("{client:?}"), 1, cases.iter().collect()).into_iter().map(move |case| (case, client))
    });
    run(stream::iter(pairs).for_each_concurrent(4, |(case, client)| forward_and_back(case, client)));
}

fn with_each(clients: &[Client], play: impl AsyncFn(stage::Scene, Client)) {
    run(join_all(clients.iter().map(async |client| {
        play(webhook_stage().await.automatic(&format!("{client:?}-{}", test_name())).await, *client).await;
    })));
}

#[test]
fn several_workloads_and_a_new_image_change_in_one_release() {
    with_each(&sample("several", 2, CLIENTS.into()), async |scene, client| {
        let version = |key: &str, image| {
            let (web, db) = (format!("{key}=web"), format!("{key}=db"));
            [
                service("web", &web),
                service("db", &db),
                deployment("web", 2, &web).with_image(image),
                workload("StatefulSet", "db", 1, &db),
            ]
        };
        client.deploy(&scene, &version("app", "app:1")).await;
        let witness = scene.witness().await;
        client.deploy(&scene, &version("name", "app:2")).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).endpoints_at_least("db", 1).replaced(2);
        assert_eq!(scene.images().await, ["app:1", "app:2", "app:2"]);

        let made = scene.list("SelectorMigration").await;
        assert_eq!((made.len(), &made[0]["spec"]["ttlSecondsAfterFinished"]), (2, &json!(3600)));
        assert!(made[0]["metadata"]["annotations"]["reselect.io/requested-by"].is_string());
    });
}

#[test]
fn a_service_that_changes_after_the_workload_ends_as_written() {
    with_each(&[Client::Kubectl, Client::KubectlServerSide], async |scene, client| {
        client.deploy(&scene, &release("app=web")).await;
        let witness = scene.witness().await;
        for (selector, own) in [("name=web,tier=ui", "tier=ui"), ("app=site,v=1", "app=site")] {
            client.deploy(&scene, &[deployment("web", 2, selector), service("web", own)]).await;
            assert_eq!(scene.get("Service", "web").await["spec"]["selector"], labels(own), "{client:?}");
        }
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn a_release_that_never_gets_ready_fails_and_is_rolled_back() {
    with_each(&[Client::Helm3, Client::Helm4], async |scene, client| {
        client.deploy(&scene, &release("app=web")).await;
        let (witness, pods) = (scene.witness().await, scene.pod_uids().await);
        let broken =
            [service("web", "app=site"), deployment("web", 2, "app=site").with_image("never-ready:1")];
        let failure = client.try_deploy(&scene, &broken, &["--atomic", "--timeout=30s"]).await.unwrap_err();
        assert_mentions(&failure, &["rolled back"]);
        assert_eq!(
            scene.settled("Deployment", "web").await["spec"]["selector"]["matchLabels"],
            labels("app=web")
        );
        scene.until_no_traces().await;
        assert_eq!(scene.pod_uids().await, pods);
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn helm_may_replace_by_force() {
    with_each(&[Client::Helm3, Client::Helm4], async |scene, client| {
        let flags: &[_] =
            if client == Client::Helm3 { &["--force"] } else { &["--force-replace", "--server-side=false"] };
        let [old, new] = ["app=web", "name=web"].map(release);
        client.try_deploy(&scene, &old, &flags[1..]).await.unwrap();
        scene.until_up(&old).await;
        let witness = scene.witness().await;
        client.try_deploy(&scene, &new, flags).await.unwrap();
        scene.assert_as_written(&new).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn only_helms_own_replace_passes_with_the_version_from_before_its_migration() {
    super::story(async |scene| {
        scene.given(&release("app=web")).await;
        let live = scene.get("Deployment", "web").await["metadata"].clone();
        let replace = async |manager: &str, metadata, selector| {
            let new = deployment("web", 2, selector).with(json!({"metadata": metadata}));
            scene.kubectl_with(&format!("replace --field-manager={manager}"), &[new]).await
        };
        let version = json!({"resourceVersion": live["resourceVersion"]});
        replace("helm", version.clone(), "name=web").await.unwrap();
        for (manager, metadata, selector) in [
            ("operator", version.clone(), "name=web"),
            ("helm", version, "app=web"),
            ("helm", json!({"resourceVersion": "1"}), "name=web"),
        ] {
            assert_mentions(&replace(manager, metadata, selector).await.unwrap_err(), &["(Conflict)"]);
        }
    });
}

/// Argo CD's server-side diff drops every other field from the answer.
#[test]
fn a_dry_run_shows_the_change_in_a_field_that_its_sender_owns() {
    super::story(async |scene| {
        scene.given(&release("app=web")).await;
        let line = "apply --server-side --force-conflicts --field-manager=argo --dry-run=server -o json --show-managed-fields";
        let answer = scene.kubectl_with(line, &[deployment("web", 2, "app=site")]).await.unwrap();
        let metadata = &answer.parse::<serde_json::Value>().unwrap()["metadata"];
        let own =
            metadata["managedFields"].as_array().unwrap().iter().find(|entry| entry["manager"] == "argo");
        assert!(
            own.unwrap()["fieldsV1"]["f:metadata"]["f:annotations"]["f:reselect.io/wanted-selector"]
                .is_object()
        );
        assert_mentions(metadata["annotations"]["reselect.io/wanted-selector"].as_str().unwrap(), &["site"]);
    });
}
