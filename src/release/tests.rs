//! Verdicts on releases built in memory.

use serde_json::{Value, json};

use super::*;
use crate::api::Spec;
use crate::labels::parse;

fn manifest(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// `Kind name labels`, for each part between semicolons.
fn release(text: &str) -> Vec<Value> {
    let one = |line: &str| {
        let [kind, name, labels] = Vec::from_iter(line.split_whitespace())[..] else { panic!("{line}") };
        let selector = json!({"matchLabels": parse(labels)});
        let template = json!({"metadata": {"labels": parse(labels)}, "spec": {"containers": [{"name": "app", "image": "app"}]}});
        match kind {
            "Service" => manifest("v1", kind, name, json!({"selector": parse(labels)})),
            "Budget" => manifest("policy/v1", "PodDisruptionBudget", name, json!({"selector": selector})),
            "Policy" => {
                manifest("networking.k8s.io/v1", "NetworkPolicy", name, json!({"podSelector": selector}))
            }
            "Server" => manifest("policy.linkerd.io/v1beta3", kind, name, json!({"podSelector": selector})),
            _ => manifest("apps/v1", kind, name, json!({"selector": selector, "template": template})),
        }
    };
    text.split(';').map(one).collect()
}

fn plan_with(old: Vec<Value>, new: Vec<Value>, accepted: &[&str]) -> Verdict {
    let mut options = Options::new(Spec::of(Default::default(), ""), 2, Default::default());
    options.accepted = accepted.iter().map(|named| named.parse().unwrap()).collect();
    let [old, new] = [old, new].map(|all| {
        Vec::from_iter(all.into_iter().map(|json| Manifest { origin: "new.yaml:1".into(), json }))
    });
    let mut verdict =
        offline::plan(Manifests::by_namespace(&new, Some(&old), "shop").remove(0), &options).unwrap();
    verdict.accept(&options.accepted);
    verdict
}

fn plan(old: Vec<Value>, new: Vec<Value>) -> Verdict {
    plan_with(old, new, &[])
}

#[test]
fn a_dependent_that_is_forgotten_or_mistyped_is_named() {
    for kind in ["Service", "Budget", "Policy", "Server"] {
        let version = |pods, selector| release(&format!("Deployment web {pods}; {kind} it {selector}"));
        for (selector, says) in
            [("name=web", ""), ("app=web", "still asks for app=web"), ("name=wbe", "asks for name=wbe")]
        {
            let verdict = plan(version("app=web", "app=web"), version("name=web", selector));
            let told = Vec::from_iter(verdict.blockers.iter().map(|blocker| blocker.message.as_str()));
            assert_eq!(
                (told.len(), verdict.warnings.len()),
                (usize::from(!says.is_empty()), 0),
                "{kind}: {verdict:?}"
            );
            assert!(
                told.iter().all(|told| told.contains(says) && told.contains(" it would stop")),
                "{told:?}"
            );
        }
    }
}

#[test]
fn what_is_meant_is_no_blocker() {
    let both = "Deployment blue app=web,v=1; Deployment green app=web,v=2";
    for (old, new) in [
        (format!("{both}; Service web v=1"), format!("{both}; Service web v=2")),
        (format!("{both}; Service web v=1"), "Deployment green app=web,v=2".into()),
        (format!("{both}; Service idle app=other"), format!("{both}; Service idle app=other")),
        (both.into(), format!("{both}; Service early app=later")),
    ] {
        let verdict = plan(release(&old), release(&new));
        assert!(verdict.blockers.is_empty() && verdict.warnings.is_empty(), "{new}: {verdict:?}");
        assert_eq!(verdict.migrations().count(), 0);
    }
}

#[test]
fn a_selector_is_pinned_unless_one_bridge_carries_all_its_pods() {
    for (old, new, expected) in [
        ("Deployment a app=a; Service s app=a", "Deployment a name=a; Service s name=a", vec![false]),
        (
            "Deployment a app=x,p=a; StatefulSet b app=x,p=b; Service s app=x",
            "Deployment a name=x,p=a; StatefulSet b name=x,p=b; Service s name=x",
            vec![true, true],
        ),
        (
            "Deployment a app=x; Deployment b app=y; Service s app=x",
            "Deployment a app=y; Deployment b app=z; Service s app=y",
            vec![true, true],
        ),
    ] {
        let verdict = plan(release(old), release(new));
        let pinned = verdict.migrations().map(|m| m.at("/spec/release/wishes/0/pinned") == true);
        assert_eq!((Vec::from_iter(pinned), verdict.blockers.len()), (expected, 0), "{new}: {verdict:?}");
    }
}

#[test]
fn no_more_than_the_limit_start_at_once() {
    let version =
        |key| release(&["a", "b", "c"].map(|name| format!("Deployment {name} {key}={name}")).join(";"));
    let verdict = plan(version("app"), version("name"));
    let first = verdict.migrations().next().unwrap().name();
    assert_eq!(Vec::from_iter(verdict.migrations().map(|m| m.text("/spec/release/after"))), ["", "", first]);
}

#[test]
fn a_stateful_set_is_migrated_for_its_service_name_alone() {
    let version = |name| {
        let mut release = release("StatefulSet db app=db");
        release[0]["spec"]["serviceName"] = json!(name);
        release
    };
    let verdict = plan(version("db"), version("peers"));
    assert_eq!(verdict.migrations().next().unwrap().text("/spec/statefulSet/serviceName"), "peers");
    assert!(
        verdict.workloads[0].notes[0].contains("Service db until it is replaced")
            && !verdict.workloads[0].restarts
    );
}

#[test]
fn an_immutable_field_of_another_kind_gets_its_cure() {
    let claims = |name| {
        let mut spec = release("StatefulSet it app=db")[0]["spec"].take();
        spec["volumeClaimTemplates"] = json!([{"metadata": {"name": name}}]);
        spec
    };
    for (api_version, kind, [old, new], cure) in [
        ("v1", "Service", ["10.0.0.1", "None"].map(|ip| json!({"clusterIP": ip})), "Leave clusterIP"),
        ("apps/v1", "StatefulSet", ["data", "store"].map(claims), "move the data"),
    ] {
        let [old, new] = [old, new].map(|spec| vec![manifest(api_version, kind, "it", spec)]);
        assert!(plan(old.clone(), old.clone()).blockers.is_empty());
        assert!(plan(old, new).blockers[0].message.contains(cure), "{kind}");
    }
}

fn told(verdict: &Verdict) -> String {
    Vec::from_iter(verdict.blockers.iter().map(|blocker| blocker.message.as_str())).join("\n")
}

#[test]
fn a_value_that_is_no_text_is_named_in_every_kind() {
    for (kind, pointer) in [
        ("Service", "/spec/selector"),
        ("Budget", "/spec/selector/matchLabels"),
        ("Policy", "/spec/podSelector/matchLabels"),
        ("Server", "/spec/podSelector/matchLabels"),
        ("DaemonSet", "/spec/selector/matchLabels"),
    ] {
        for (value, says) in
            [(json!(null), "no value for"), (json!(2), "number 2"), (json!(true), "boolean true")]
        {
            let old = release(&format!("Deployment web app=web; {kind} it app=web"));
            let mut new = old.clone();
            new[1].pointer_mut(pointer).unwrap()["version"] = value;
            let told = told(&plan(old, new));
            assert!(
                [" it in new.yaml:1 ", says, "version in spec."].iter().all(|part| told.contains(part)),
                "{kind}: {told}"
            );
        }
    }
}

#[test]
fn a_selector_that_kubernetes_would_refuse_or_that_has_gone_is_named() {
    let term = |operator, values| json!({"matchExpressions": [{"key": "app", "operator": operator, "values": values}]});
    for (selector, says) in [
        (json!({"matchLabels": {"chart": "web-1.0+build"}}), "no valid value"),
        (json!({"matchLabels": {"a b": "c"}}), "no valid label key"),
        (json!({"matchLabels": {"app": {"name": "web"}}}), "can't be used"),
        (term("Equals", json!(["web"])), "can't be used"),
        (term("In", json!([])), "need values"),
        (term("In", json!([1])), "number 1"),
        (json!({"matchLabels": null}), "no selector there"),
        (json!(null), "no selector there"),
        (json!({"matchLabels": {"app": "web"}, "matchExpressions": null}), ""),
    ] {
        let old = release("Deployment web app=web; Budget it app=web");
        let mut new = old.clone();
        new[1]["spec"]["selector"] = selector.clone();
        let told = told(&plan(old, new));
        assert!(told.contains(says) && told.is_empty() == says.is_empty(), "{selector}: {told}");
    }
}

#[test]
fn only_a_plain_rename_is_taken_for_one() {
    let runs = |text: &str, container: Value| {
        let mut objects = release(text);
        json_patch::merge(&mut objects[0]["spec"]["template"]["spec"]["containers"][0], &container);
        objects
    };
    let (alone, served) = ("Deployment site app=site", "Deployment site app=site; Service s app=site");
    let env = json!({"env": [{"name": "ROLE", "value": "worker"}]});
    for (new, is_renamed) in [
        (runs(alone, json!({"image": "app:2"})), true),
        (runs(served, env.clone()), true),
        (runs(alone, env), false),
        (runs(served, json!({"image": "other"})), false),
        (runs(served, json!({"args": ["work"]})), false),
        (release("Deployment a app=a; Deployment b app=b"), false),
        (release("Deployment a app=a; Deployment shop-web app=b"), true),
        (release("StatefulSet site app=site"), false),
    ] {
        let verdict = plan(release("Deployment web app=web; Service s app=web"), new.clone());
        assert_eq!(
            verdict.workloads.iter().any(|workload| workload.new_name.is_some()),
            is_renamed,
            "{new:?}"
        );
    }
}

#[test]
fn one_that_goes_borrows_no_labels_that_would_take_it_into_another_service() {
    let old = "Deployment web app=x,part=web; Deployment old app=x,part=old; Service all app=x; Service web app=x,part=web";
    let new = |all| format!("Deployment web name=x,part=web; Service all {all}; Service web name=x,part=web");
    let carried = plan(release(old), release(&new("name=x")));
    assert_eq!((carried.migrations().count(), told(&carried)), (2, String::new()));
    let stranded = plan(release(&old.replace("part=old", "role=old")), release(&new("name=x,part=web")));
    assert_eq!(stranded.migrations().count(), 1);
    assert!(told(&stranded).contains("Service all would lose the pods of Deployment old"), "{stranded:?}");
}

#[test]
fn two_daemon_sets_that_move_to_one_selector_block_until_both_are_accepted() {
    let [old, new] =
        ["DaemonSet a app=a; DaemonSet b app=b", "DaemonSet a app=x; DaemonSet b app=x"].map(release);
    for (accepted, blockers) in [(&[][..], 2), (&["ds/a"], 1), (&["ds/a", "ds/b"], 0)] {
        assert_eq!(plan_with(old.clone(), new.clone(), accepted).blockers.len(), blockers);
    }
}

#[test]
fn what_would_stop_a_migration_can_not_be_accepted() {
    let [old, new] =
        ["DaemonSet a app=x; DaemonSet b app=x,p=b", "DaemonSet a app=x; DaemonSet b app=y"].map(release);
    assert!(!told(&plan(old.clone(), new.clone())).contains("--accept"));
    assert!(told(&plan_with(old, new, &["DaemonSet/b"])).contains("can't be accepted"));
}

#[test]
fn a_service_that_others_stay_behind_makes_no_rename() {
    let old = release("Deployment mailer app=x,c=mailer; Deployment web app=x,c=web; Service metrics app=x");
    let mut new =
        release("Deployment admin app=x,c=admin; Deployment web app=x,c=web; Service metrics app=x");
    new[0]["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "ROLE", "value": "admin"}]);
    assert_eq!(plan(old, new).migrations().count(), 0);
}

#[test]
fn a_smaller_deployment_under_a_new_name_may_be_a_canary() {
    let [mut old, mut new] =
        ["Deployment web app=x,t=a; Service s app=x", "Deployment canary app=x,t=b; Service s app=x"]
            .map(release);
    (old[0]["spec"]["replicas"], new[0]["spec"]["replicas"]) = (json!(4), json!(1));
    let verdict = plan(old, new);
    assert!(
        verdict.migrations().count() == 0 && told(&verdict).contains("--removed Deployment/web"),
        "{verdict:?}"
    );
}

#[test]
fn a_port_that_goes_by_name_counts_only_the_pods_that_have_it() {
    let version = |text, [on_pods, on_service]: [&str; 2]| {
        let mut objects = release(text);
        objects[0]["spec"]["ports"] = json!([{"port": 80, "targetPort": on_service}]);
        for web in objects.iter_mut().filter(|object| object["metadata"]["name"] == "web") {
            web["spec"]["template"]["spec"]["containers"][0]["ports"] =
                json!([{"name": on_pods, "containerPort": 80}]);
        }
        objects
    };
    let both = "Service s app=x; StatefulSet worker app=x,c=worker; Deployment web app=x,c=web";
    for (text, names, says) in [
        (both, ["http", "http"], ""),
        (both, ["http", "htp"], "a port named htp, which none of its pods will have"),
        (both, ["web", "web"], "have no port named web"),
        ("Service s app=x; StatefulSet worker app=x,c=worker", ["http", "http"], "removes Deployment web"),
    ] {
        let told = told(&plan(version(both, ["http"; 2]), version(text, names)));
        assert!(told.contains(says) && told.is_empty() == says.is_empty(), "{text} {names:?}: {told}");
    }
}

#[test]
fn a_new_dependent_is_held_to_the_pods_of_the_one_that_it_replaces() {
    for (old, new, says) in [
        ("Budget web app=web", "Deployment web app=web; Budget shop app=wbe", "would select no pod"),
        ("Service web app=web", "Deployment web app=web; Service shop app=wbe", "would select no pod"),
        (
            "Service web app=web",
            "Deployment web app=web,name=web; Service web app=web; Service redis name=redis",
            "",
        ),
        (
            "Deployment old app=web,c=old; Service web app=web",
            "Deployment web name=web; Service web name=web; Service public name=web",
            "Service web would lose the pods of Deployment old",
        ),
    ] {
        let told = told(&plan(release(&format!("Deployment web app=web; {old}")), release(new)));
        assert!(told.contains(says) && told.is_empty() == says.is_empty(), "{new}: {told}");
    }
}

#[test]
fn a_job_that_its_tool_creates_anew_may_change() {
    for (key, value, is_blocked) in [
        ("argocd.argoproj.io/hook", "PreSync", false),
        ("kustomize.toolkit.fluxcd.io/force", "enabled", false),
        ("example.com/hook", "yes", true),
    ] {
        let [old, new] = ["app:1", "app:2"].map(|image| {
            let mut job = manifest(
                "batch/v1",
                "Job",
                "it",
                json!({"template": {"spec": {"containers": [{"image": image}]}}}),
            );
            job["metadata"]["annotations"] = json!({key: value});
            [release("Deployment web app=web"), vec![job]].concat()
        });
        assert_eq!(!plan(old, new).blockers.is_empty(), is_blocked, "{key}");
    }
}
