//! Properties of whole plans, over random labels, splits, dependents and bystanders.

use k8s_openapi::jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Assessment, DryRuns, assess};
use crate::api::{Status, keys};
use crate::labels::{self, Labels, Selector};
use crate::object::{Kind, Object};
use crate::plan::{Answer, Halt, Input, Query, View};
use crate::testing::{any_labels, any_selector, seeded};

const TOKEN: &str = "token";

fn object(kind: Kind, name: &str, labels: &Labels, owner: Option<&str>, spec: Value) -> Object {
    let owners =
        Vec::from_iter(owner.map(
            |uid| json!({"apiVersion": "v1", "kind": "Any", "name": uid, "uid": uid, "controller": true}),
        ));
    let metadata =
        json!({"name": name, "uid": name, "namespace": "shop", "labels": labels, "ownerReferences": owners});
    Object::new(kind, json!({"metadata": metadata, "spec": spec}))
}

fn assessed(spec: Value, cluster: &[Object]) -> Assessment {
    let (spec, status) = (serde_json::from_value(spec).unwrap(), Status::default());
    let input = Input {
        namespace: "shop",
        token: TOKEN,
        spec: &spec,
        status: &status,
        snapshot: None,
        deleting: false,
        automatic: false,
        now: Timestamp::UNIX_EPOCH,
    };
    let matching = |kind: Kind, selector: &Selector| -> Vec<_> {
        cluster.iter().filter(|o| o.kind == kind && selector.matches(&o.labels())).cloned().collect()
    };
    let all = |kind| matching(kind, &Selector::everything());
    let mut view = View::default();
    loop {
        let queries = match assess(&input, &view, DryRuns::Skip) {
            Err(Halt::Read(queries)) => queries,
            other => return other.unwrap(),
        };
        for query in queries {
            let answer = match &query {
                Query::Get(kind, name) => {
                    Answer::Objects(all(*kind).into_iter().filter(|o| o.name() == name).collect())
                }
                Query::List(kind, selector) => Answer::Objects(matching(*kind, selector)),
                Query::Outlines(kind) | Query::OutlinesEverywhere(kind) => Answer::Objects(all(*kind)),
                Query::Pods(selector) => Answer::Pods(
                    matching(Kind::Pod, selector)
                        .into_iter()
                        .map(|pod| serde_json::from_value(pod.json).unwrap())
                        .collect(),
                ),
                Query::DryRun(_) => Answer::Accepted,
            };
            view.insert(query, answer);
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn unless_it_blocks_no_dependent_ever_loses_a_pod_or_gains_a_bystander(
        old in any_labels(), new in any_labels(), bystander in any_labels(), shards in 1..4usize,
        kept in prop::collection::vec(any::<bool>(), 3), extra in any_selector(), is_service: bool, rolls: bool,
    ) {
        let (old, new) = (labels::with(&old, "app", "web"), labels::with(&new, "app", "site"));
        // Built from the pods' labels, because a random selector seldom selects them.
        let mut selector = Selector::from(old.iter().zip(&kept).filter(|(_, kept)| **kept).map(|((k, v), _)| (k.clone(), v.clone())).collect::<Labels>());
        if !is_service {
            selector.match_expressions = extra.match_expressions.into_iter().filter(|r| r.admits(old.get(&r.key))).collect();
        }
        let (kind, written) = if is_service { (Kind::Service, json!(selector.match_labels)) } else { (Kind::PodDisruptionBudget, json!(selector)) };
        let workload = json!({"replicas": 1, "selector": {"matchLabels": old}, "template": {"metadata": {"labels": old}}});
        let cluster = [
            object(Kind::Namespace, "shop", &Labels::new(), None, Value::Null),
            object(Kind::Deployment, "web", &old, None, workload.clone()),
            object(Kind::ReplicaSet, "set", &old, Some("web"), workload),
            object(Kind::Pod, "own", &old, Some("set"), json!({})),
            object(Kind::Pod, "bystander", &bystander, Some("another"), json!({})),
            object(kind, "dependent", &Labels::new(), None, json!({"selector": written})),
        ];
        let assessment = assessed(json!({
            "workloadRef": {"name": "web"},
            "selector": {"matchLabels": new},
            "podLabels": {"remove": old.keys().filter(|key| !new.contains_key(*key)).collect::<Vec<_>>()},
            "targets": (0..shards).map(|n| json!({"name": format!("t{n}"), "matchLabels": {"shard": n.to_string()}})).collect::<Value>(),
            "strategy": {"type": if rolls { "RollingUpdate" } else { "InPlace" }},
        }), &cluster);
        prop_assume!(assessment.blockers.is_empty());

        let snapshot = assessment.snapshot.unwrap();
        let edit = snapshot.dependents.first().map(|dependent| &dependent.edits[0]);
        let (interim, last) = edit.map_or((&selector, &selector), |edit| (&edit.interim, &edit.last));
        let bridged = |labels: &Labels| if snapshot.bridged { labels::with(labels, keys::BRIDGE, TOKEN) } else { labels.clone() };
        prop_assert!(interim.matches(&bridged(&old)));
        for target in &snapshot.targets {
            prop_assert!(interim.matches(&bridged(&target.change.new)) && last.matches(&target.change.new));
        }
        for stage in [interim, last] {
            prop_assert_eq!(stage.matches(&bystander), selector.matches(&bystander));
        }
    }
}
