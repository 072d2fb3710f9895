//! Upgrades and rollbacks that pass, and those that are refused before anything moves.

use sandbox::Binaries;
use serde_json::json;
use stage::manifests::*;
use stage::{Promise, repository};

use super::{shop, with_both, with_helm_4};
use crate::verdicts::fixture;
use crate::{BINARY, Seen, assert_mentions};

#[test]
fn a_release_goes_there_and_back_with_piped_values_and_no_secret_shows() {
    with_both(async |desk| {
        let secret = |text: &str| {
            object("v1", "Secret", "key", json!(null))
                .with(json!({"spec": null, "stringData": {"key": text}}))
        };
        let (before, after, scene) = (shop("app=web"), shop("name=web"), &desk.scene);
        desk.install(&before).await;
        let (witness, promise) = (scene.witness().await, Promise::watch(scene, &before, &after).await);
        desk.write_values("new.json", &[&after[..], &[secret("hunter2")]].concat());

        let planned =
            desk.shell("reselect helm upgrade demo ./chart -f - --dry-run --debug -n $NS < new.json").await;
        assert_mentions(&planned.exits(0).out, &["selector app=web -> name=web", "Without --dry-run"]);
        desk.assert_nothing_has_moved().await;
        let upgraded =
            desk.shell("reselect -n $NS helm upgrade --values <(cat new.json) demo ./chart --wait").await;
        assert_mentions(&upgraded.exits(0).out, &["Migrated.", "has been upgraded"]);
        scene.assert_as_written(&after).await;
        let stored = json!([scene.list("SelectorMigration").await, scene.list("SelectorGuard").await]);
        assert!(!format!("{planned:?}{upgraded:?}{stored}").contains("hunter2"));
        assert!(!upgraded.err.contains("No guard"), "{upgraded:?}");

        let again = desk
            .shell("KUBECONFIG=/missing:$KUBECONFIG reselect helm upgrade demo ./chart -n $NS -o json")
            .await;
        assert_eq!(again.exits(0).json()["version"], 3);
        assert_mentions(&again.err, &["no workload needs a migration"]);
        desk.shell("HELM_NAMESPACE=$NS reselect helm rollback demo 1").await.exits(0);
        scene.assert_as_written(&before).await;
        promise.assert_kept(scene).await;
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn the_plan_has_the_last_values_the_next_revision_and_what_lookup_finds() {
    with_both(async |desk| {
        let [old, new] = fixture("job-named-by-revision");
        let found = r#"{{ .Values.name }}-{{ .Release.IsUpgrade }}-{{ (lookup "v1" "ConfigMap" .Release.Namespace "c").data.word }}"#;
        desk.write_chart("old", &old);
        desk.write_chart("new", &new.replace("site", found));
        desk.scene.kubectl("create configmap c --from-literal=word=found").await;
        desk.shell("helm install demo ./old -n $NS --set name=kept").await.exits(0);
        desk.scene.settled("Deployment", "web").await;
        let pods = desk.shell("kubectl get pods -n $NS -l pod-template-hash -o name").await.out;

        desk.shell("reselect helm upgrade demo ./new -n $NS").await.exits(0);
        desk.scene.settled("Deployment", "web").await;
        assert_eq!(desk.shell("kubectl get pods -n $NS -l app=kept-true-found -o name").await.out, pods);
        assert_eq!(desk.scene.names("Job").await, ["seed-2"]);
    });
}

#[test]
fn a_blocker_a_random_selector_or_helms_own_refusal_moves_nothing() {
    with_helm_4(async |desk| {
        desk.install(&shop("app=web")).await;
        let mistaken = [service("web", "app=typo"), deployment("web", 2, "app=site")];
        assert_mentions(
            &desk.send("reselect helm upgrade", &mistaken).await.exits(1).out,
            &["--accept Service/web"],
        );
        for value in ["{{ randAlpha 8 }}", "t{{ now | unixEpoch }}"] {
            let objects =
                [service("web", "app=ID"), deployment("web", 2, "app=ID")].map(|o| format!("---\n{o}\n"));
            let template =
                format!("{{{{ $id := tpl {value:?} . }}}}\n{}", objects.concat().replace("ID", "{{ $id }}"));
            desk.write_chart("random", &template);
            let refused = desk.shell("reselect helm upgrade demo ./random -n $NS").await;
            assert_mentions(
                &refused.exits(1).out,
                &["spec.selector of Deployment web differs between two renders"],
            );
        }
        let after = shop("app=site");
        assert_mentions(
            &desk.send("reselect helm upgrade --no-such-flag", &after).await.exits(1).err,
            &["unknown flag"],
        );
        assert_mentions(
            &desk.shell("reselect helm rollback demo 7 -n $NS").await.exits(1).err,
            &["no 7 version"],
        );
        desk.send("HELM_BIN=/no/helm reselect helm upgrade", &after).await.fails_in_one_line(&["HELM_BIN"]);
        desk.send("reselect helm secrets upgrade", &after).await.fails_in_one_line(&["with no migration"]);
        // Helm acts as this user, and so must reselect.
        desk.scene.kubectl("create role history --verb=get,list --resource=secrets").await;
        desk.scene.kubectl("create rolebinding history --role=history --user=intern").await;
        let refused = desk.scene.eventually("the role to hold", async || {
            Some(desk.send("reselect helm upgrade --kube-as-user intern", &after).await)
                .filter(|ran| ran.code != 1)
        });
        assert_mentions(&refused.await.exits(2).err, &["intern"]);
        desk.assert_nothing_has_moved().await;
    });
}

#[test]
fn it_works_as_a_plugin_and_under_helmfile() {
    with_both(async |desk| {
        let (before, after, scene) = (shop("app=web"), shop("name=web"), &desk.scene);
        desk.install(&before).await;
        let witness = scene.witness().await;
        let (plugin, wrapper) =
            (repository("config/helm-plugin.yaml"), repository("examples/helm-with-reselect"));
        let install = format!(
            "mkdir p && cp {plugin:?} p/plugin.yaml && ln -s {BINARY:?} p/reselect && helm plugin install ./p"
        );
        desk.shell(&install).await.exits(0);
        desk.send("helm reselect upgrade", &after).await.exits(0);
        scene.assert_as_written(&after).await;

        let release = json!({"name": "demo", "namespace": scene.namespace, "chart": "./chart", "values": [{"objects": before}]});
        desk.write("helmfile.yaml", &format!("helmBinary: {wrapper:?}\nreleases: [{release}]\n"));
        let helmfile = Binaries::helmfile().await.unwrap();
        desk.shell(&format!("HELMFILE_UPGRADE_NOTICE_DISABLED=true HELMFILE_CACHE_HOME=$PWD/cache {helmfile:?} sync --skip-deps")).await.exits(0);
        scene.assert_as_written(&before).await;
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn plan_reads_helms_dry_runs_and_a_kustomization() {
    with_both(async |desk| {
        let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", &desk.scene.namespace, json!(null));
        let [before, after] = ["app=web", "app=site"]
            .map(|s| [shop(s), vec![role.clone().with(json!({"spec": null}))]].concat());
        desk.install(&before).await;
        desk.write_values("new.json", &after);
        desk.write("k/kustomization.yaml", "resources: [all.yaml]");
        desk.write("k/all.yaml", &String::from_iter(after.iter().map(|object| format!("---\n{object}\n"))));
        let dry_run = "helm upgrade demo ./chart -n $NS -f new.json --dry-run=server";
        let piped = ["", "--debug", "-o json", "-o yaml"]
            .map(|format| format!("{dry_run} {format} | reselect plan -f -"));
        for line in piped.iter().map(String::as_str).chain(["reselect plan -n $NS -k k"]) {
            assert_mentions(
                &desk.shell(line).await.exits(0).out,
                &["app=web -> app=site", "Safe once migrated"],
            );
        }
        desk.shell("reselect plan -k missing").await.fails_in_one_line(&["kubectl kustomize missing"]);
    });
}
