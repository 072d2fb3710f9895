//! Nothing but a kubeconfig.

use serde_json::{Value, json};
use stage::Promise;
use stage::manifests::*;

use super::{User, story, web};
use crate::{Seen, assert_mentions, example};

#[test]
fn edit_is_enough_to_roll_a_deployment_to_see_it_and_to_take_it_back() {
    story(async |scene, user| {
        scene.given(&web()).await;
        let witness = scene.witness().await;
        let refused = user.runs(&scene, "migrate deploy/web -l app=site --no-wait").await;
        refused.fails_in_one_line(&["no operator", "--no-wait"]);
        let migrated = user.runs(&scene, "migrate deploy/web -l app=site").await;
        assert_mentions(&migrated.exits(0).out, &["Migrated", "in other namespaces were not checked"]);
        assert_mentions(&user.runs(&scene, "status").await.exits(0).out, &["deployment/web", "Complete"]);
        user.runs(&scene, "undo deploy/web").await.exits(0);
        scene.assert_as_written(&web()).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(2);
    });
}

#[test]
fn edit_is_enough_to_shard_and_a_time_to_live_leaves_nothing() {
    story(async |scene, user| {
        scene.given(&web()).await;
        let (witness, maps) = (scene.witness().await, scene.names("ConfigMap").await);
        user.runs(&scene, "shard deploy/web --by shard --count 2 --strategy InPlace --ttl 0").await.exits(0);
        assert_eq!(crate::shards::sizes(&scene).await, [1, 1]);
        scene.assert_no_traces().await;
        assert_eq!(scene.names("ConfigMap").await, maps);
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn a_release_whose_dependents_span_workloads_is_migrated_and_leaves_no_pin() {
    story(async |scene, user| {
        let release = |labels: &str| {
            let track = |name| deployment(name, 1, &format!("{labels},track={name}"));
            [service("web", labels), disruption_budget("web", labels, 1), track("stable"), track("canary")]
        };
        let (before, after) = (release("app=web"), release("name=web"));
        scene.given(&before).await;
        let (witness, promise) = (scene.witness().await, Promise::watch(&scene, &before, &after).await);
        user.sends(&scene, "migrate", &after).await.exits(0);
        scene.assert_no_traces().await;
        scene.given(&after).await;
        promise.assert_kept(&scene).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn a_missing_right_is_named_before_anything_is_written() {
    story(async |scene, editor| {
        scene.given(&[deployment("web", 1, "app=web"), workload("StatefulSet", "db", 1, "app=db")]).await;
        let viewer = User::of(&scene, "view").await;
        for (user, workload, lack) in [
            (
                &editor,
                "sts/db",
                "create, delete, patch controllerrevisions.apps; patch statefulsets.apps/status.",
            ),
            (&viewer, "deploy/web", "create, delete, patch configmaps;"),
        ] {
            let refused = user.runs(&scene, &format!("migrate {workload} -l app=site")).await;
            refused.fails_in_one_line(&["you may not", lack, &scene.namespace]);
            assert!(user.relay.writes().iter().all(|write| write.path.ends_with("reviews")));
        }
        let pods = scene.pod_uids().await;
        User::of(&scene, "cluster-admin").await.runs(&scene, "migrate sts/db -l app=site").await.exits(0);
        scene.assert_no_traces().await;
        assert_eq!(scene.pod_uids().await, pods);
    });
}

#[test]
fn a_stall_says_that_nothing_goes_on_and_is_resumed_or_aborted() {
    story(async |scene, user| {
        scene.given(&[&web()[..], &[network_policy("fence", "app=web")]].concat()).await;
        let migrate = "migrate deploy/web -l app=site --strategy InPlace";
        let stalled = user.runs(&scene, migrate).await;
        assert_mentions(
            &stalled.exits(1).out,
            &["NetworkPolicy fence", "Once that is cured, run `reselect resume web"],
        );
        assert_mentions(&user.runs(&scene, "abort web").await.exits(0).out, &["Aborted"]);
        user.runs(&scene, migrate).await.exits(1);
        scene.delete("NetworkPolicy", "fence").await;
        assert_mentions(
            &user.runs(&scene, migrate).await.exits(0).out,
            &["web-2 already exists", "Migrated"],
        );
        scene.assert_no_traces().await;
    });
}

#[test]
fn a_kind_that_the_user_may_not_read_is_listed_as_not_known() {
    story(async |scene, user| {
        scene.given(&[&web()[..], &[definition("keda.sh", "ScaledObject", json!({}))]].concat()).await;
        scene.kubectl("wait --for=condition=Established crd/scaledobjects.keda.sh").await;
        let migrated = user.runs(&scene, "migrate deploy/web -l app=site").await;
        assert_mentions(&migrated.exits(0).out, &["scaledobjects.keda.sh were not checked"]);
    });
}

#[test]
fn the_example_job_migrates_with_its_own_role() {
    story(async |scene, _| {
        scene.given(&web()).await;
        let (witness, text) = (scene.witness().await, std::fs::read_to_string(example("job.yaml")).unwrap());
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap();
        let job = objects.pop().unwrap();
        scene.kubectl_with("create", &objects).await.unwrap();
        scene.kubectl_with("create --dry-run=server", std::slice::from_ref(&job)).await.unwrap();
        crate::helm::jobs::run_as_its_pod(&scene, &job).await.exits(0);
        scene.assert_no_traces().await;
        let selector = &scene.settled("Deployment", "web").await["spec"]["selector"]["matchLabels"];
        assert_eq!(*selector, labels("app.kubernetes.io/name=web"));
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}
