//! What the operator may do, and who may borrow that.

use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Scene, repository};

use crate::story;

#[test]
fn the_shipped_roles_have_no_wildcard_no_secrets_and_a_documented_reason_for_each_resource() {
    let read = |path| std::fs::read_to_string(repository(path)).unwrap();
    let manifests: Vec<Value> = serde_saphyr::from_multiple(&read("config/install.yaml")).unwrap();
    let rules: Vec<_> =
        manifests.iter().flat_map(|manifest| manifest["rules"].as_array()).flatten().collect();
    assert!(
        rules.len() > 10
            && !json!(rules).to_string().contains('*')
            && !json!(rules).to_string().contains("secrets")
    );
    let (reasons, catalogue) = (read("docs/reference/security.md"), read("docs/reference/dependents.md"));
    for rule in rules {
        for resource in rule["resources"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()) {
            let is_listed =
                catalogue.contains(&format!("`{resource}.{}`", rule["apiGroups"][0].as_str().unwrap()));
            assert!(is_listed || reasons.contains(&format!("`{resource}`")), "{resource}");
        }
    }
}

/// Retries, because a new role and a new policy take a moment to hold.
async fn until_told(scene: &Scene, line: &str, object: &Value, expected: &str) {
    scene
        .eventually(&format!("`kubectl {line}` to say {expected:?}"), async || {
            let (Ok(answer) | Err(answer)) = scene.kubectl_with(line, std::slice::from_ref(object)).await;
            answer.contains(expected).then_some(())
        })
        .await;
}

/// Another story may have installed KEDA, whose rights have a story of their own.
fn without_keda(migration: Value) -> Value {
    migration.with_spec(json!({"dependentPolicy": {"kinds": {"scaledobjects.keda.sh": "Block"}}}))
}

#[test]
fn a_migration_takes_the_rights_that_it_uses() {
    story(async |scene| {
        let grant = async |name: &str, verbs: &str, resources: &str| {
            scene.kubectl(&format!("create role {name} --verb={verbs} --resource={resources}")).await;
            scene.kubectl(&format!("create rolebinding {name} --role={name} --user=intern")).await;
        };
        let (create, plain) =
            ("create --dry-run=server --as=intern", without_keda(migration("web", "app=site")));
        grant("migrations", "get,create,patch,delete", "selectormigrations").await;
        until_told(&scene, create, &plain, "right to patch deployments/web").await;
        scene.apply(&plain).await;
        until_told(&scene, "delete --as=intern --dry-run=server", &plain, "right to patch deployments/web")
            .await;
        let aborted = plain.clone().with_spec(json!({"mode": "Abort"}));
        until_told(
            &scene,
            "apply --server-side --as=intern --dry-run=server --force-conflicts",
            &aborted,
            "right to patch deployments/web",
        )
        .await;
        scene.delete("SelectorMigration", "web").await;

        grant("patcher", "patch", "deployments").await;
        until_told(&scene, create, &plain, "rights to delete and create deployments").await;
        grant("replacer", "create,delete", "deployments").await;
        until_told(&scene, create, &plain, "right to patch services").await;
        grant("dependents", "patch", "services,poddisruptionbudgets,horizontalpodautoscalers").await;
        until_told(&scene, create, &plain, "created").await;
        for (spec, expected) in [
            (json!({"dependentPolicy": {"networkPolicies": "Update"}}), "patch networkpolicies"),
            (json!({"orphanPolicy": "Delete"}), "delete pods and replicasets"),
            (json!({"workloadRef": {"kind": "DaemonSet"}}), "patch daemonsets/web"),
        ] {
            until_told(&scene, create, &plain.clone().with_spec(spec), expected).await;
        }
    });
}

#[test]
fn a_merge_takes_the_rights_on_every_source() {
    story(async |scene| {
        let grant = async |name: &str, rest: &str| {
            scene.kubectl(&format!("create role {name} {rest}")).await;
            scene.kubectl(&format!("create rolebinding {name} --role={name} --user=intern")).await;
        };
        let create = "create --dry-run=server --as=intern";
        let merge = |count| without_keda(regroup(count, &[], "InPlace"));
        let names = String::from_iter((1..=10).map(|n| format!(" --resource-name={}", shard_name(n))));
        grant("any", "--verb=create --resource=selectormigrations,deployments,horizontalpodautoscalers")
            .await;
        grant("dependents", "--verb=patch --resource=services,poddisruptionbudgets,horizontalpodautoscalers")
            .await;
        grant("named", &format!("--verb=patch,delete --resource=deployments{names}")).await;
        until_told(&scene, create, &merge(10), "create and delete horizontalpodautoscalers").await;
        grant("scalers", "--verb=delete --resource=horizontalpodautoscalers").await;
        until_told(&scene, create, &merge(10), "created").await;
        until_told(&scene, create, &merge(11), "patch and delete deployments/web-11").await;
        until_told(&scene, create, &merge(12), "any deployment").await;
        grant("all", "--verb=patch,delete --resource=deployments").await;
        until_told(&scene, create, &merge(64), "created").await;
    });
}

#[test]
fn view_reads_and_edit_writes_but_neither_touches_status_or_snapshots() {
    story(async |scene| {
        for role in ["view", "edit", "admin"] {
            scene.kubectl(&format!("create rolebinding {role} --clusterrole={role} --user={role}")).await;
        }
        let can = async |line: &str| {
            scene
                .attempt("kubectl", &format!("auth can-i {line}").split(' ').collect::<Vec<_>>(), "")
                .await
                .is_ok()
        };
        for role in ["edit", "admin"] {
            until_told(
                &scene,
                &format!("create --dry-run=server --as={role}"),
                &without_keda(split(&[1, 1], "InPlace")),
                "created",
            )
            .await;
            assert!(!can(&format!("patch selectormigrations --subresource=status --as={role}")).await);
            assert!(!can(&format!("create controllerrevisions --as={role}")).await);
        }
        assert!(
            can("list selectormigrations --as=view").await
                && !can("create selectormigrations --as=view").await
        );
    });
}
