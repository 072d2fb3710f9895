use serde_json::{Value, json};
use stage::manifests::*;

use super::*;
use crate::object::{Kind, Object};
use crate::release::Manifest;

fn of_render(objects: &[Value]) -> Vec<Finding> {
    let manifest = |json: &Value| Manifest { origin: "all.yaml:7".into(), json: json.clone() };
    findings(Inventory::of_render(&Vec::from_iter(objects.iter().map(manifest)), ""))
}

fn of_cluster(objects: &[Value]) -> Vec<Finding> {
    let mut inventory = Inventory::default();
    for json in objects {
        let group = json["apiVersion"].as_str().unwrap().split_once('/').map_or("", |(group, _)| group);
        let object = Object::new(Kind::named(group, json["kind"].as_str().unwrap()).unwrap(), json.clone());
        Entry::of(&object, None).into_iter().for_each(|entry| inventory.add(entry));
    }
    findings([inventory])
}

/// The rule, the object and the selector to move to.
fn told(found: &[Finding]) -> Vec<String> {
    let line = |f: &Finding| {
        format!("{} {}/{} {}", f.rule.id(), f.kind, f.name, f.selector.as_deref().unwrap_or("-"))
    };
    found.iter().map(line).collect()
}

fn web(selector: &str) -> Value {
    deployment("web", 1, selector)
}

#[test]
fn a_render_and_a_cluster_get_the_same_findings() {
    let silenced = |object: Value, rules| {
        object.with(json!({"metadata": {"annotations": {"reselect.io/audit-ignore": rules}}}))
    };
    let (versioned, part) =
        ("app=web,version=1.2.0", |name| deployment(name, 1, &format!("app=shop,part={name}")));
    for (objects, expected) in [
        (
            vec![
                web("app=web"),
                service("web", "app=web"),
                disruption_budget("web", "app=web", 1),
                network_policy("all", ""),
            ],
            vec![],
        ),
        (
            vec![web("app=web,chart=web-1.0.0"), service("web", "app=web,chart=web-1.0.0")],
            vec!["changing-label Deployment/web app=web", "changing-label Service/web app=web"],
        ),
        (
            vec![
                web("app=web").with_pod_labels("commit=3f2a1bc"),
                disruption_budget("web", "app=web,commit=3f2a1bc", 1),
            ],
            vec!["changing-label PodDisruptionBudget/web app=web"],
        ),
        (
            vec![
                web("app=web,version=v1"),
                deployment("next", 1, "app=web,version=v2"),
                service("old", "app=web,version=v1"),
            ],
            vec![],
        ),
        (
            vec![web(versioned), deployment("next", 1, "app=web,version=1.3.0"), service("old", versioned)],
            vec![],
        ),
        (vec![deployment("web-1-2-0", 1, versioned), service("web", versioned)], vec![]),
        (
            vec![web(versioned).with_pod_labels("tier=ui"), deployment("jobs", 1, "app=web,tier=batch")],
            vec!["changing-label Deployment/web app=web,tier=ui"],
        ),
        (vec![web("build=4711")], vec!["changing-label Deployment/web app.kubernetes.io/component=web"]),
        (vec![silenced(web(versioned), "orphan, changing-label")], vec![]),
        (vec![silenced(web(versioned), "orphan")], vec!["changing-label Deployment/web app=web"]),
        (
            vec![web("app=web"), deployment("canary", 1, "app=web,track=canary")],
            vec!["overlapping-selectors Deployment/web app=web,app.kubernetes.io/component=web"],
        ),
        (
            vec![web("app=web"), service("web", "app=wbe"), network_policy("other", "name=gone")],
            vec!["selects-nothing Service/web app=web", "selects-nothing NetworkPolicy/other -"],
        ),
        (vec![deployment("web", 0, "app=web"), service("web", "app=web")], vec![]),
        (
            vec![
                web("app=web").with_pod_labels("suite=shop"),
                deployment("api", 1, "app=api,suite=shop"),
                disruption_budget("all", "suite=shop", 1),
                disruption_budget("web", "app=web", 1),
            ],
            vec!["two-budgets PodDisruptionBudget/all suite=shop,app notin (web)"],
        ),
        (
            vec![
                part("a"),
                part("b"),
                part("c"),
                disruption_budget("all", "app=shop", 1),
                disruption_budget("a", "app=shop,part=a", 1),
                disruption_budget("b", "app=shop,part=b", 1),
            ],
            vec!["two-budgets PodDisruptionBudget/all app=shop,part notin (a,b)"],
        ),
        (
            vec![part("a"), part("b"), service("public", "app=shop,part=c,version=1.0.0")],
            vec!["changing-label Service/public -", "selects-nothing Service/public -"],
        ),
        (
            vec![web("app=web"), network_policy("web", "app=proxy")],
            vec!["selects-nothing NetworkPolicy/web -"],
        ),
        (
            vec![web("app=web").with_pod_labels("role=replica"), service("web", "app=web,role=primary")],
            vec!["selects-nothing Service/web -"],
        ),
        (
            vec![web("chart=web-1.2.3").with_pod_labels("heritage=Helm")],
            vec!["changing-label Deployment/web app.kubernetes.io/component=web"],
        ),
        (
            vec![deployment("oauth2-proxy", 1, "app=a,helm.sh/revision=2")],
            vec!["changing-label Deployment/oauth2-proxy app=a"],
        ),
    ] {
        assert_eq!(told(&of_render(&objects)), expected);
        let found = of_cluster(&objects);
        assert_eq!(told(&found), expected);
        assert!(found.iter().all(|one| one.command.is_some() == one.selector.is_some()), "{found:?}");
    }
}

#[test]
fn a_render_is_not_blamed_for_pods_that_it_cannot_show() {
    let placed = |object: Value| object.with(json!({"metadata": {"namespace": "shop"}}));
    let database = object("postgresql.cnpg.io/v1", "Cluster", "db", json!({}));
    let hook =
        object("batch/v1", "Job", "init", json!({"template": {"metadata": {"labels": {"app": "init"}}}}));
    for objects in [
        vec![service("dns", "k8s-app=kube-dns")],
        vec![web("app=web"), placed(deployment("api", 1, "app=api")), placed(service("web", "app=web"))],
        vec![web("app=web"), database, service("db", "app=db")],
        vec![web("app=web"), service("leader", "app=web,role=leader")],
        vec![web("app=web"), hook, network_policy("init", "app=init")],
    ] {
        assert_eq!(told(&of_render(&objects)), [""; 0]);
    }
    assert_eq!(
        told(&of_cluster(&[web("app=web"), service("leader", "app=web,role=leader")])),
        ["selects-nothing Service/leader -"]
    );
}

#[test]
fn only_what_a_workload_has_left_or_would_take_is_an_orphan() {
    let objects = [
        web("app=web"),
        pod("left", "app=old,pod-template-hash=abc"),
        pod("debug", "run=debug"),
        pod("twin", "app=web"),
    ];
    assert_eq!(told(&of_cluster(&objects)), ["orphan Pod/left -", "orphan Pod/twin -"]);
}

#[test]
fn a_finding_has_its_place_and_a_command_in_which_a_name_stays_text() {
    let number = json!({"spec": {"selector": {"matchLabels": {"version": 1.25}}, "template": {"metadata": {"labels": {"version": 1.25}}}}});
    let found = of_render(&[deployment("it's", 1, "app=web").with(number)]);
    assert_eq!(
        Vec::from_iter(found.iter().map(|one| one.rule)),
        [Rule::InvalidSelector, Rule::InvalidSelector, Rule::ChangingLabel]
    );
    let Finding { file, line, command, .. } = &found[2];
    assert_eq!((file.as_deref(), *line), (Some("all.yaml"), Some(7)));
    assert_eq!(
        command.as_deref(),
        Some(r"reselect migrate 'deployment/it'\''s' --selector app=web --strategy InPlace")
    );
}
