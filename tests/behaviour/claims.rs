//! A StatefulSet's claim templates, service name and pod management.

use futures::future::join_all;
use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Release, Scene};

use crate::automatic::client::{CLIENTS, Client};
use crate::automatic::webhook_stage;
use crate::faults::{campaign, sample};
use crate::{BINARY, Seen, assert_mentions, example, run, shared_scene, story};

const UID: &str = "/metadata/uid";
const SIZE: &str = "/spec/resources/requests/storage";

fn db(replicas: usize, class: &str, size: &str) -> Value {
    let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": class, "resources": {"requests": {"storage": size}}});
    workload("StatefulSet", "db", replicas, "app=db").with_spec(
        json!({"serviceName": "db", "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}),
    )
}

fn change(fields: Value) -> Value {
    object(
        "reselect.io/v1",
        "SelectorMigration",
        "db",
        json!({"workloadRef": {"kind": "StatefulSet", "name": "db"}, "statefulSet": fields}),
    )
}

fn growth(size: &str, existing: &str) -> Value {
    change(json!({"claimTemplates": [{"name": "data", "storage": size}], "existingClaims": existing}))
}

#[test]
fn the_example_grows_every_ordinals_claim_whatever_the_retention_policy() {
    run(join_all(["Retain", "Delete"].map(async |deleted| {
        let scene = shared_scene(&format!("grown-{deleted}")).await;
        let set = |replicas| {
            db(replicas, "growable", "1Gi")
                .with_spec(json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": deleted}}))
        };
        scene.given(&[service("db", "app=db"), set(3)]).await;
        scene.given(&[set(2)]).await;
        scene.bind_claims().await;
        scene
            .patch(
                "PersistentVolumeClaim",
                "data-db-1",
                json!({"spec": {"resources": {"requests": {"storage": "30Gi"}}}}),
            )
            .await;
        let (witness, claims) = (scene.witness().await, scene.claims(UID).await);
        scene.kubectl(&format!("apply -f {}", example("statefulset.yaml"))).await;
        let status = scene.completed("db").await["status"].clone();
        Seen::by(&witness, &scene).await.endpoints_at_least("db", 2).replaced(0);
        assert_eq!(scene.claims(UID).await, claims);
        assert_eq!(scene.claims(SIZE).await, ["20Gi", "30Gi", "20Gi"]);
        assert_eq!(status["growingClaims"], json!(["data-db-0", "data-db-1", "data-db-2"]));
        assert_mentions(&status["plan"]["warnings"].to_string(), &["Service db until it is replaced"]);

        scene.kubectl("scale statefulset/db --replicas=4").await;
        let spec = &scene.settled("StatefulSet", "db").await["spec"];
        assert_eq!([&spec["serviceName"], &spec["podManagementPolicy"]], ["db-peers", "Parallel"]);
        assert_eq!(scene.claims(SIZE).await[3], "20Gi");
        assert_eq!(scene.claims("/metadata/labels").await, vec![labels("app=db,tier=hot"); 4]);

        scene.attempt(BINARY, &["undo", "db"], "").await.unwrap();
        assert_eq!(scene.get("StatefulSet", "db").await["spec"]["serviceName"], "db");
        assert_eq!(scene.claims("/metadata/labels").await, vec![labels("app=db"); 4]);
    })));
}

#[test]
fn what_would_strand_data_or_cannot_grow_is_refused_before_anything_moves() {
    story(async |scene| {
        scene.given(&[db(1, "fixed", "2Gi")]).await;
        scene.bind_claims().await;
        let set = scene.get("StatefulSet", "db").await["metadata"]["uid"].clone();
        for (migration, reason, says) in [
            (growth("1Gi", "Keep"), "ClaimChangeUnsupported", "shrink"),
            (
                change(json!({"claimTemplates": [{"name": "store"}]})),
                "ClaimChangeUnsupported",
                "no claim template store",
            ),
            (growth("3Gi", "Update"), "ClaimCannotGrow", "data-db-0"),
        ] {
            scene.apply(&migration).await;
            assert_mentions(&scene.stalled("db", reason).await, &[says]);
            scene.delete("SelectorMigration", "db").await;
            scene.gone("SelectorMigration", "db").await;
        }
        assert_eq!(scene.get("StatefulSet", "db").await["metadata"]["uid"], set);
        scene.migrate(&growth("3Gi", "Keep")).await;
        assert_eq!(scene.claims(SIZE).await, ["2Gi"]);
    });
}

#[test]
fn claims_that_were_kept_can_be_grown_later() {
    story(async |scene| {
        scene.given(&[db(1, "growable", "1Gi")]).await;
        scene.bind_claims().await;
        scene.migrate(&growth("3Gi", "Keep")).await;
        scene.migrate(&growth("3Gi", "Update").with(json!({"metadata": {"name": "later"}}))).await;
        assert_eq!(scene.claims(SIZE).await, ["3Gi"]);
    });
}

async fn as_intern(scene: &Scene, line: &str, object: &Value, expected: &str) {
    let is_told = async || {
        let (Ok(answer) | Err(answer)) =
            scene.kubectl_with(&format!("{line} --as=intern"), std::slice::from_ref(object)).await;
        answer.contains(expected).then_some(())
    };
    scene.eventually(expected, is_told).await;
}

#[test]
fn nobody_gains_a_right_over_claims() {
    run(async {
        let scene = webhook_stage().await.automatic("claim-rights").await;
        scene.given(&[db(1, "growable", "1Gi")]).await;
        scene.bind_claims().await;
        let resources =
            "statefulsets,selectormigrations,services,poddisruptionbudgets,horizontalpodautoscalers";
        scene
            .kubectl(&format!("create role most --verb=get,create,patch,delete --resource={resources}"))
            .await;
        scene.kubectl("create rolebinding most --role=most --user=intern").await;
        as_intern(&scene, "create --dry-run=server", &growth("2Gi", "Keep"), "created").await;
        as_intern(
            &scene,
            "create --dry-run=server",
            &growth("2Gi", "Update"),
            "right to patch persistentvolumeclaims",
        )
        .await;
        as_intern(
            &scene,
            "apply --server-side --force-conflicts",
            &db(1, "growable", "2Gi"),
            "serverside-applied",
        )
        .await;
        let set = scene.get("StatefulSet", "db").await;
        assert_eq!(set["spec"]["volumeClaimTemplates"][0].pointer(SIZE).unwrap(), "2Gi");
        assert_eq!(scene.claims(SIZE).await, ["1Gi"]);

        let smaller =
            scene.kubectl_with("apply --server-side --force-conflicts", &[db(1, "growable", "1Gi")]).await;
        assert_mentions(&smaller.unwrap_err(), &["is invalid", "would shrink"]);
    });
}

#[derive(Clone, Copy, Debug)]
enum Way {
    Webhook,
    Migrate,
    Emit,
}

async fn play(name: &str, way: Way, client: Client, is_relabelled: bool) {
    let Release { before, mut after, .. } = Release::named(name);
    if is_relabelled {
        after =
            serde_json::from_str(&json!(after).to_string().replace(r#"{"app":"db"}"#, r#"{"name":"db"}"#))
                .unwrap();
        assert_ne!(after[0]["spec"]["selector"], before[0]["spec"]["selector"]);
    }
    let title = format!("{name}-{way:?}-{client:?}");
    let scene = match way {
        Way::Webhook => webhook_stage().await.automatic(&title).await,
        _ => shared_scene(&title).await,
    };
    client.deploy(&scene, &before).await;
    scene.bind_claims().await;
    let (witness, claims, pods) = (scene.witness().await, scene.claims(UID).await, scene.pod_uids().await);
    let input = json!({"apiVersion": "v1", "kind": "List", "items": after}).to_string();
    match way {
        Way::Webhook => {}
        Way::Migrate => drop(scene.attempt(BINARY, &["migrate", "-f", "-"], &input).await.unwrap()),
        Way::Emit => {
            let emitted = scene.run(BINARY, &["check", "--emit", "-f", "-"], &input).await.stdout;
            scene
                .attempt("kubectl", &["apply", "-f", "-"], &String::from_utf8(emitted).unwrap())
                .await
                .unwrap();
            scene.completed(&scene.names("SelectorMigration").await[0]).await;
        }
    }
    client.deploy(&scene, &after).await;
    scene.assert_as_written(&after).await;
    Seen::by(&witness, &scene).await.endpoints_at_least("db", pods.len()).replaced(0);
    assert_eq!((scene.claims(UID).await, scene.pod_uids().await), (claims, pods.clone()));

    scene.kubectl(&format!("scale statefulset/db --replicas={}", pods.len() + 1)).await;
    let (live, wanted) = (scene.settled("StatefulSet", "db").await, &after[1]["spec"]);
    let template = &wanted["volumeClaimTemplates"][0];
    let labels = template["metadata"]["labels"].clone().with(wanted["selector"]["matchLabels"].clone());
    assert_eq!(live["spec"]["serviceName"], wanted["serviceName"]);
    assert_eq!(scene.claims(SIZE).await, vec![template.pointer(SIZE).unwrap().clone(); pods.len() + 1]);
    assert_eq!(scene.claims("/metadata/labels").await, vec![labels; pods.len() + 1]);
}

#[test]
fn the_reported_releases_pass_alone_and_with_a_new_selector() {
    let mut runs = Vec::new();
    for name in ["claim-labels", "claim-enlarged", "governing-service-renamed"] {
        let ways = [Way::Webhook, Way::Migrate, Way::Emit]
            .into_iter()
            .flat_map(|way| CLIENTS.map(|client| (way, client)));
        let plays =
            ways.flat_map(|(way, client)| [false, true].map(|is_relabelled| (way, client, is_relabelled)));
        runs.extend(
            sample(name, 1, plays.collect())
                .into_iter()
                .map(|one| (format!("{name} {one:?}"), play(name, one.0, one.1, one.2))),
        );
    }
    run(campaign("claim releases", 4, runs));
}

#[test]
fn a_storage_quota_must_have_room_for_all_the_claims_together() {
    story(async |scene| {
        scene.given(&[db(3, "growable", "1Gi")]).await;
        scene.bind_claims().await;
        crate::quotas::limit(&scene, "growable.storageclass.storage.k8s.io/requests.storage", "8Gi").await;
        let uid = scene.get("StatefulSet", "db").await["metadata"]["uid"].clone();
        scene.apply(&growth("3Gi", "Update")).await;
        assert_mentions(&scene.stalled("db", "QuotaExceeded").await, &["ResourceQuota tight", "to 9Gi"]);
        assert_eq!(scene.get("StatefulSet", "db").await["metadata"]["uid"], uid);
        crate::quotas::limit(&scene, "growable.storageclass.storage.k8s.io/requests.storage", "9Gi").await;
        scene.completed("db").await;
        assert_eq!(scene.claims(SIZE).await, ["3Gi"; 3]);
    });
}
