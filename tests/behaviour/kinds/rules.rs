//! DependentRules, rights on custom kinds, and what it costs to know of them.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use stage::Stage;
use stage::manifests::*;

use super::{custom, role, rule, stage, story, until_rule_says, with_others};
use crate::{BINARY, assert_mentions, run};

#[test]
fn a_bad_rule_is_refused_or_says_why() {
    story(async |scene| {
        let plain = rule("bad.example.com", "Bad", "spec.pods");
        for (bad, says) in [
            (rule("bad.example.com", "Bad", "spec.checks[0]"), "path"),
            (
                rule("bad.example.com", "*", "spec.pods").with(json!({"metadata": {"name": "all"}})),
                "only a rule that warns",
            ),
            (plain.clone().with_spec(json!({"selectors": null})), "give selectors or references"),
        ] {
            assert_mentions(&scene.kubectl_with("create", &[bad]).await.unwrap_err(), &[says]);
        }
        let listed = json!([{"path": "spec.pods", "format": "Map", "namespaceNames": "spec.all[].name"}]);
        for (bad, reason, says) in [
            (plain.clone().with_spec(json!({"selectors": listed})), "Invalid", "leads through a list"),
            (plain.clone(), "KindNotInstalled", "no kind Bad"),
            (rule("bad.example.com", "Bad", "status.pods"), "Invalid", "can't begin with status"),
        ] {
            scene.apply(&bad).await;
            assert_mentions(&until_rule_says(&scene, "bad", reason).await, &[says]);
        }
        scene.delete("DependentRule", "bad").await;
        let second = json!({"selectors": null, "references": [{"path": "spec.otherRef"}]});
        let second = rule("keda.sh", "ScaledObject", "spec.pods").with_spec(second);
        let second =
            second.with_spec(json!({"handling": "Warn"})).with(json!({"metadata": {"name": "second"}}));
        scene.apply(&second).await;
        assert_mentions(&until_rule_says(&scene, "second", "Overruled").await, &["one reference"]);
        scene.delete("DependentRule", "second").await;
    });
}

#[test]
fn a_custom_kind_is_edited_only_for_someone_who_may_edit_it() {
    run(async {
        let scene = stage().await.automatic("custom-rights").await;
        let probe = custom("example.com", "Probe", json!({"checks": [{"pods": labels("app=web")}]}));
        scene.given(&[probe.clone(), deployment("web", 1, "app=web")]).await;
        scene.kubectl("create rolebinding edit --clusterrole=edit --user=intern").await;
        let told = async |line: &str, object: &Value, expected: &str| {
            let is_told = async || {
                let (Ok(answer) | Err(answer)) =
                    scene.kubectl_with(&format!("{line} --as=intern"), std::slice::from_ref(object)).await;
                answer.contains(expected).then_some(())
            };
            scene.eventually(expected, is_told).await;
        };
        let (create, plain) = ("create --dry-run=server", in_place("web", "app=site"));
        let only =
            |name: &str| plain.clone().with_spec(json!({"dependentPolicy": {"kinds": {name: "Update"}}}));
        told(create, &plain, "created").await;
        let stored = format!("{create} -o jsonpath={{.spec.dependentPolicy.kinds}}");
        told(&stored, &migration("web", "app=site"), r#""scaledobjects.keda.sh":"Block""#).await;
        told(&stored, &with_others(plain.clone(), "Update"), r#""probes.example.com":"Block""#).await;
        // The webhook leaves this one as it is, and the admission policy stands behind it.
        let unseen = format!("{create} --field-manager=reselect");
        told(&unseen, &with_others(plain.clone(), "Update"), "the right to patch").await;
        for name in ["servers.policy.linkerd.io", "probes.example.com"] {
            told(create, &only(name), &format!("the right to patch {name}")).await;
        }
        let (apply, upgraded) = ("apply --server-side --force-conflicts", deployment("web", 1, "app=site"));
        told(apply, &upgraded, "Probe web selects the pods").await;
        assert_eq!(scene.get("Probe", "web").await["spec"], probe["spec"]);

        scene.kubectl("create role probes --verb=patch --resource=probes").await;
        scene.kubectl("create rolebinding probes --role=probes --user=intern").await;
        told(create, &only("probes.example.com"), "created").await;
        told(apply, &upgraded, "serverside-applied").await;
        assert_eq!(scene.get("Probe", "web").await["spec"]["checks"][0]["pods"], labels("app=site"));
    });
}

#[test]
fn kinds_cost_nothing_until_one_is_installed_and_an_unknown_one_is_found_and_taught() {
    run(async {
        let scene = Stage::start(BINARY).await.scene("unknown-kind").await;
        let dead = json!({"group": "dead.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
            "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "missing"}});
        scene.apply(&object("apiregistration.k8s.io/v1", "APIService", "v1.dead.example.com", dead)).await;
        scene.given(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
        scene.migrate(&in_place("web", "app=first").with(json!({"metadata": {"name": "first"}}))).await;
        let paths = Arc::new(Mutex::new(Vec::new()));
        let heard = paths.clone();
        scene.relay().on_reads(move |read| {
            heard.lock().unwrap().push(read.path.clone());
            None
        });
        scene.migrate(&in_place("web", "app=second").with(json!({"metadata": {"name": "second"}}))).await;
        let paths = paths.lock().unwrap().clone();
        let is_usual = |path: &&String| {
            path.contains("/namespaces/") && !path.contains("monitor") || path.ends_with("/networkpolicies")
        };
        assert!(paths.len() > 10 && paths.iter().all(|path| is_usual(&path)), "{paths:?}");

        scene.apply(&definition("example.com", "Monitor", json!({}))).await;
        scene.kubectl("wait --for=condition=Established crd/monitors.example.com").await;
        let monitor = custom("example.com", "Monitor", json!({"checks": [{"pods": labels("app=second")}]}));
        scene
            .eventually("the kind", async || {
                scene.kubectl_with("apply", std::slice::from_ref(&monitor)).await.ok()
            })
            .await;
        let plan = scene.attempt(BINARY, &["plan", "deploy/web", "-l", "app=site"], "").await.unwrap();
        assert_mentions(&plan, &["Monitor web has app=second in spec.checks[0].pods"]);
        let pasted = plan.lines().find_map(|line| line.split_once("apply this rule: ")).unwrap().1;
        scene.apply(&pasted.parse().unwrap()).await;
        assert_mentions(
            &until_rule_says(&scene, "monitors.example.com", "KindUnreadable").await,
            &["aggregate-to-operator"],
        );

        scene.apply(&with_others(in_place("web", "app=site"), "Update")).await;
        assert_mentions(
            &scene.stalled("web", "DependentBlocked").await,
            &["monitors.example.com were not checked"],
        );
        scene.apply(&role("example.com", "monitors")).await;
        scene.completed("web").await;
        assert_eq!(scene.kubectl("get monitor/web -o jsonpath={.spec.checks[0].pods.app}").await, "site");
    });
}
