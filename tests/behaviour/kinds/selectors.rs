//! Each kind blocks, then follows, and has the same pods at every moment.

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use stage::manifests::*;
use stage::{History, Scene};

use super::{custom, stage, with_others};
use crate::automatic::client::Client;
use crate::faults::sample;
use crate::{STRATEGIES, assert_mentions, run};

struct Case {
    kind: (&'static str, &'static str, &'static str),
    /// Of the selectors that have the pods.
    pointers: &'static [&'static str],
    spec: fn(&str) -> Value,
}

fn prefixed(text: &str) -> Value {
    json!({"matchLabels": labels(&format!("k8s:{text}"))})
}

const CASES: [Case; 5] = [
    Case {
        kind: ("AuthorizationPolicy", "apis/security.istio.io/v1", "authorizationpolicies"),
        pointers: &["/spec/selector/matchLabels"],
        spec: |text| json!({"action": "DENY", "selector": {"matchLabels": labels(text)}, "rules": [{}]}),
    },
    Case {
        kind: ("DestinationRule", "apis/networking.istio.io/v1", "destinationrules"),
        pointers: &["/spec/subsets/1/labels"],
        spec: |text| json!({"host": "web", "subsets": [{"name": "canary", "labels": labels("track=canary")}, {"name": "main", "labels": labels(text)}]}),
    },
    Case {
        kind: ("CiliumNetworkPolicy", "apis/cilium.io/v1", "ciliumnetworkpolicies"),
        pointers: &["/spec/endpointSelector", "/spec/ingress/0/fromEndpoints/1"],
        spec: |text| json!({"endpointSelector": prefixed(text), "ingress": [{"fromEndpoints": [prefixed("app=other"), prefixed(text)]}]}),
    },
    Case {
        kind: ("Server", "apis/policy.linkerd.io/v1", "servers"),
        pointers: &["/spec/podSelector"],
        spec: |text| json!({"podSelector": {"matchLabels": labels(text)}, "port": 80}),
    },
    Case {
        kind: ("Probe", "apis/example.com/v1", "probes"),
        pointers: &["/spec/checks/0/pods", "/spec/checks/1/pods"],
        spec: |text| json!({"checks": [{"path": "/a", "pods": labels(text)}, {"path": "/b", "pods": labels(text)}]}),
    },
];

impl Case {
    fn release(&self, text: &str) -> [Value; 3] {
        let group = self.kind.1.split('/').nth(1).unwrap();
        [custom(group, self.kind.0, (self.spec)(text)), service("web", text), deployment("web", 2, text)]
    }

    async fn assert_ends_as(&self, scene: &Scene, text: &str) {
        scene.until_no_traces().await;
        let live = scene.get(self.kind.0, "web").await;
        assert_eq!(live["spec"], (self.spec)(text), "{}", scene.namespace);
        assert!(!live.to_string().contains("reselect"), "{live}");
    }

    async fn assert_no_gap(&self, scene: &Scene, history: &History) {
        let mut judged = 0;
        let judge = |state: &std::collections::BTreeMap<String, Value>, _: &Value| {
            let dependent = state.values().find(|object| object["kind"] == self.kind.0).unwrap();
            let pods =
                state.values().filter(|o| o["kind"] == "Pod" && o["metadata"]["deletionTimestamp"].is_null());
            for (pod, pointer) in pods.flat_map(|pod| self.pointers.iter().map(move |pointer| (pod, pointer)))
            {
                let written: Value =
                    dependent.pointer(pointer).unwrap().to_string().replace("k8s:", "").parse().unwrap();
                let is_full = written["matchLabels"].is_object() || written["matchExpressions"].is_array();
                let selector = if is_full { written } else { json!({"matchLabels": written}) };
                let (name, labels) = (pod["metadata"]["name"].as_str().unwrap(), &pod["metadata"]["labels"]);
                assert_eq!(
                    stage::selects(&selector, labels),
                    name.starts_with("web-"),
                    "{}: {selector} and {labels}",
                    scene.namespace
                );
                judged += 1;
            }
        };
        history.play(scene, judge).await;
        assert!(judged > 10, "{judged}");
    }
}

/// Each way for each kind in a full run, otherwise the ways by turns.
fn plays<T: Copy>(ways: &[T]) -> Vec<(&'static Case, T)> {
    let all = CASES.iter().flat_map(|case| ways.iter().map(move |way| (case, *way)));
    sample(ways.len(), 3, all.collect())
}

#[test]
fn each_kind_blocks_and_then_follows() {
    run(join_all(plays(&STRATEGIES).into_iter().map(async |(case, strategy)| {
        let scene = stage().await.namespace(&format!("{}-{strategy}", case.kind.0)).await;
        scene.given(&[&case.release("app=web")[..], &[pod("bystander", "app=db")]].concat()).await;
        let history = History::of_pods_and(&scene, case.kind).await;
        let change = migration("web", "name=web")
            .with_strategy(strategy)
            .with_spec(json!({"podLabels": {"remove": ["app"]}}));
        scene.apply(&change).await;
        let named = [&format!("{} web", case.kind.0), " in spec.", "spec.dependentPolicy.others"];
        assert_mentions(&scene.stalled("web", "DependentBlocked").await, &named);
        scene.migrate(&with_others(change, "Update")).await;
        case.assert_ends_as(&scene, "name=web").await;
        case.assert_no_gap(&scene, &history).await;
        scene.given(&case.release("name=web")).await;
    })));
}

#[test]
fn in_automatic_mode_each_kind_may_come_before_the_workload_or_after_it() {
    let clients = [Client::Kubectl, Client::KubectlServerSide, Client::Helm3, Client::Helm4];
    // A few at once, because the webhook has a time limit and all twenty would test the machine's speed.
    run(stream::iter(plays(&clients)).for_each_concurrent(4, async |(case, client)| {
        let scene = stage().await.automatic(&format!("{}-{client:?}", case.kind.0)).await;
        let [old, new] = ["app=web", "name=web"].map(|text| case.release(text));
        client.deploy(&scene, &old).await;
        scene.given(&[pod("bystander", "app=db")]).await;
        let history = History::of_pods_and(&scene, case.kind).await;
        if !client.is_helm() {
            // Pinned, sent again, and taken back.
            for objects in [&new[..1], &new[..1], &old[..1]] {
                client.try_deploy(&scene, objects, &[]).await.unwrap();
            }
            case.assert_ends_as(&scene, "app=web").await;
        }
        client.deploy(&scene, &new).await;
        case.assert_ends_as(&scene, "name=web").await;
        client.go_back(&scene, &old).await;
        case.assert_ends_as(&scene, "app=web").await;
        case.assert_no_gap(&scene, &history).await;
    }));
}
