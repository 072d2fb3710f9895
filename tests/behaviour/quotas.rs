//! A quota with too little room blocks before the hold, and one that fills up later stops no hand-over.

use std::collections::HashSet;

use sandbox::{Fault, Relayed};
use serde_json::{Value, json};
use stage::Scene;
use stage::manifests::*;

use crate::{Seen, assert_mentions, story};

const REVISIONS: (&str, &str) = ("ControllerRevision", "count/controllerrevisions.apps");
const SETS: (&str, &str) = ("ReplicaSet", "count/replicasets.apps");

pub async fn limit(scene: &Scene, resource: &str, most: &str) {
    scene.apply(&object("v1", "ResourceQuota", "tight", json!({"hard": {resource: most}}))).await;
    let is_counted = |quota: &Value| {
        quota["status"]["hard"][resource] == most && quota["status"]["used"][resource].is_string()
    };
    scene.until("ResourceQuota", "tight", "to be counted", is_counted).await;
}

async fn leave_room(scene: &Scene, (kind, resource): (&str, &str), room: i64) {
    limit(scene, resource, &(scene.list(kind).await.len() as i64 + room).to_string()).await;
}

/// Two pods behind a Service, and this many revisions.
async fn given_history(scene: &Scene, kind: &str, revisions: usize) -> Value {
    for number in 1..=revisions {
        let replicas = if number == revisions { 2 } else { 0 };
        let web = workload(kind, "web", replicas, "app=web").with_image(&format!("app:{number}"));
        scene.given(&[service("web", "app=web"), web]).await;
    }
    in_place("web", "app=site").with_spec(json!({"workloadRef": {"kind": kind}}))
}

#[test]
fn too_little_room_blocks_before_anything_changes_and_what_it_asks_for_is_enough() {
    for (kind, counted, least) in [("StatefulSet", REVISIONS, 4), ("Deployment", SETS, 2)] {
        story(async |scene| {
            let migration = given_history(&scene, kind, 6).await;
            let witness = scene.witness().await;
            leave_room(&scene, counted, least - 1).await;
            scene.apply(&migration).await;
            let cure = format!("{} to {}", counted.1, 6 + least);
            assert_mentions(&scene.stalled("web", "QuotaExceeded").await, &["ResourceQuota tight", &cure]);
            assert!(scene.relay().writes().iter().all(|write| write.path.ends_with("/status")));
            leave_room(&scene, counted, least).await;
            scene.completed("web").await;
            Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
            assert_eq!(scene.list(counted.0).await.len(), 6, "{kind}");
        });
    }
}

/// A quota counts a creation that then fails for its name, until its next full count in five minutes.
#[test]
fn a_record_whose_answer_was_lost_takes_no_more_room() {
    story(async |scene| {
        let migration = given_history(&scene, "StatefulSet", 2).await;
        leave_room(&scene, REVISIONS, 4).await;
        let mut sent = HashSet::new();
        let is_a_first_try = move |write: &Relayed| {
            write.method == "POST"
                && write.path.ends_with("/controllerrevisions")
                && sent.insert(write.body.clone())
        };
        scene.relay().inject_each(is_a_first_try, Fault::LoseAnswer);
        scene.apply(&migration).await;
        scene.completed("web").await;
    });
}

#[test]
fn history_and_bookkeeping_give_way_where_the_room_goes_after_the_hold() {
    for (kind, counted, room, kept) in [
        ("StatefulSet", REVISIONS, 0, 4),
        ("StatefulSet", REVISIONS, -2, 2),
        ("Deployment", REVISIONS, 0, 4),
        ("Deployment", SETS, 0, 2),
    ] {
        story(async |mut scene| {
            let migration = given_history(&scene, kind, 4).await;
            let witness = scene.witness().await;
            scene.migrate_until_held(&migration).await;
            leave_room(&scene, counted, room).await;
            scene.operator().restart().await;
            scene.completed("web").await;
            Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
            let history = scene.list(if kind == "Deployment" { SETS.0 } else { REVISIONS.0 }).await;
            assert_eq!(history.len(), kept, "{kind} {counted:?} {room}");
            scene.given(&[workload(kind, "web", 3, "app=site").with_image("app:4")]).await;
        });
    }
}

#[test]
fn the_last_room_for_a_service_is_taken_before_the_hold() {
    story(async |mut scene| {
        let migration = given_history(&scene, "StatefulSet", 1).await;
        limit(&scene, "services", "2").await;
        scene.migrate_until_held(&migration).await;
        let taken = scene.kubectl_with("create", &[service("other", "app=other")]).await;
        assert_mentions(&taken.unwrap_err(), &["exceeded quota"]);
        scene.operator().restart().await;
        scene.completed("web").await;
    });
}
