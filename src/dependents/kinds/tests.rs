//! The catalogue, and how rules are read and written.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::rule::CATALOGUE;
use super::*;
use crate::api::Format;
use crate::engine::memory::{Memory, object};
use crate::engine::{Directory, Served};
use crate::labels::parse;
use crate::object::path::Path;
use crate::object::{Kind, Object};

#[derive(Deserialize)]
struct Example {
    rule: String,
    object: Value,
    found: Vec<String>,
}

fn examples() -> Vec<Example> {
    serde_saphyr::from_str(include_str!("../../../tests/fixtures/catalogue.yaml")).unwrap()
}

fn served(example: &Example) -> Served {
    let api_version = example.object["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    Served {
        group: group.into(),
        version: version.into(),
        kind: example.object["kind"].as_str().unwrap().into(),
        plural: example.rule.split('.').next().unwrap().into(),
        is_namespaced: example.object["metadata"]["namespace"].is_string(),
        since: 0,
    }
}

fn installed(served: &Served) -> DependentKind {
    let mut kinds =
        installed::kinds(&Directory { served: vec![served.clone()], ..Directory::default() }).into_iter();
    kinds.find(|kind| kind.kind.name() == served.kind && kind.kind.group() == served.group).unwrap()
}

/// An object named `d` of the catalogue's kind with this resource, in a cluster that has that kind.
pub fn with_custom(mut cluster: Memory, resource: &str, rest: Value) -> (Memory, Object) {
    let served = served(examples().iter().find(|example| example.rule.starts_with(resource)).unwrap());
    let mut custom = object(installed(&served).kind, "d", "", rest);
    if !served.is_namespaced {
        custom.remove("/metadata/namespace");
    }
    let served = [cluster.offline.directory.served.clone(), vec![served]].concat();
    cluster.offline.directory = Arc::new(Directory { served, ..Directory::default() });
    (cluster.and([custom.clone()]), custom)
}

#[test]
fn each_path_of_the_catalogue_finds_what_its_example_has_there_and_writes_nothing_else() {
    let (examples, pods) = (examples(), parse("app=web"));
    let namespace = Memory::of([]).get(Kind::Namespace, "shop");
    assert_eq!(
        Vec::from_iter(CATALOGUE.iter().filter_map(|r| r.metadata.name.clone())),
        Vec::from_iter(examples.iter().map(|e| e.rule.clone()))
    );
    for example in examples {
        let kind = installed(&served(&example));
        let mut object = Object::new(kind.kind, example.object.clone());
        assert_eq!(kind.rule.check(), Ok(()));
        assert_eq!(serde_json::from_value::<Kind>(json!(kind.kind)).unwrap(), kind.kind);
        for field in &kind.rule.selectors {
            let places = field.path.parse::<Path>().unwrap().places(object.json());
            assert!(
                places.iter().any(|place| example.found.contains(&place.pointer)),
                "{}: {}",
                example.rule,
                field.path
            );
        }
        let selecting =
            sites(&object, &kind.rule, &namespace).into_iter().filter(|site| site.selector.matches(&pods));
        let scaler = Scaler::of(kind.kind)
            .filter(|scaler| scaler.names(&object, &Object::named(Kind::Deployment, "web")));
        let naming = scaler.map(|scaler| scaler.name_pointer().replace("/name", ""));
        let mut found: Vec<_> = selecting.clone().map(|site| site.pointer).chain(naming).collect();
        let mut expected = example.found.clone();
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{}", example.rule);

        for site in
            selecting.filter(|_| kind.rule.selectors.iter().all(|field| field.format != Format::Expression))
        {
            write_selector(&mut object, &site.pointer, &parse("name=site").into(), None);
            assert_eq!(site_at(&object, &site.pointer).unwrap().selector.to_string(), "name=site");
            write_selector(&mut object, &site.pointer, &site.selector, None);
        }
        assert_eq!(object.json()["spec"], example.object["spec"], "{}", example.rule);
    }
}

#[test]
fn a_key_keeps_its_prefix_and_other_terms_stay_through_a_tag() {
    let peer = |key: &str, value| json!({"matchLabels": {key: value, "tier": "ui", "k8s:io.kubernetes.pod.namespace": "shop"}});
    let policy = |key, value| json!({"spec": {"ingress": [{"fromEndpoints": [peer(key, value)]}]}});
    let (_, mut object) = with_custom(Memory::of([]), "ciliumnetworkpolicies", policy("any:app", "web"));
    let pointer = "/spec/ingress/0/fromEndpoints/0";
    for (selector, tag) in
        [("app=web,tier=ui", Some(1)), ("reselect.io/bridge=x,tier=ui", Some(1)), ("name=site,tier=ui", None)]
    {
        write_selector(&mut object, pointer, &selector.parse().unwrap(), tag);
        let site = site_at(&object, pointer).unwrap();
        assert_eq!((site.selector.to_string(), site.tag, site.merged.len()), (selector.into(), tag, 0));
    }
    assert_eq!(object.at("/spec"), &policy("any:name", "site")["spec"]);
}

#[test]
fn rights_count_as_checked_only_since_the_rule_and_the_policy_were_in_force() {
    let kind = |group: &str, kind: &str, since| Served {
        group: group.into(),
        version: "v1".into(),
        kind: kind.into(),
        plural: "them".into(),
        is_namespaced: true,
        since,
    };
    let says = |reason| json!([{"type": "Ready", "status": "False", "reason": reason, "message": "", "lastTransitionTime": "1970-01-01T00:00:01Z"}]);
    for (status, rules_since, expected) in [
        (json!({}), 0, 5),
        (json!({}), 7, 7),
        (json!({"conditions": says("KindUnreadable")}), 0, 5),
        (json!({"conditions": says("KindNotInstalled")}), 0, i64::MAX),
        (json!({"inForceTime": "1970-01-01T00:00:09Z"}), 0, 9),
    ] {
        let spec = json!({"group": "example.com", "kind": "Probe", "selectors": [{"path": "spec.pods", "format": "Map"}]});
        let rule = json!({"metadata": {"creationTimestamp": "1970-01-01T00:00:05Z"}, "spec": spec, "status": status});
        let directory = Directory {
            served: vec![kind("example.com", "Probe", 2), kind("reselect.io", "DependentRule", rules_since)],
            rules: vec![Object::new(Kind::DependentRule, rule)],
            ..Directory::default()
        };
        assert_eq!(installed::kinds(&directory).last().unwrap().since, expected, "{status}");
    }
}

#[test]
fn a_list_of_namespaces_limits_a_selector_unless_it_has_a_pattern() {
    let namespace = Memory::of([]).get(Kind::Namespace, "shop");
    for (names, reaches) in [(&["shop", "db"][..], true), (&["db"], false), (&["sh*"], true), (&[], true)] {
        let template = json!({"includedNamespaces": names, "labelSelector": {"matchLabels": {"app": "web"}}});
        let (_, schedule) = with_custom(Memory::of([]), "schedules", json!({"spec": {"template": template}}));
        let rule = DependentKind::of(schedule.kind).unwrap().rule;
        assert_eq!(sites(&schedule, &rule, &namespace).len(), usize::from(reaches), "{names:?}");
    }
}

#[test]
fn calicos_policies_are_read_through_one_group() {
    let read = |groups: &[&str]| {
        let is_served =
            |served: &Served| served.kind == "NetworkPolicy" && groups.contains(&served.group.as_str());
        let served = examples().iter().map(served).filter(is_served).collect();
        let kinds = installed::kinds(&Directory { served, ..Directory::default() });
        Vec::from_iter(kinds.iter().map(|known| known.kind.group()).filter(|group| group.contains("calico")))
    };
    assert_eq!(read(&["projectcalico.org"]), ["projectcalico.org"]);
    assert_eq!(read(&["projectcalico.org", "crd.projectcalico.org"]), ["crd.projectcalico.org"]);
}
