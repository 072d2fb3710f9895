//! Ordinary writes to a dependent that is pinned, or is about to be.

use super::*;
use crate::dependents::evidence::Prober;
use crate::dependents::kinds::is_seen_by_the_network;
use crate::object::json;

/// A merge patch of `d` by this program.
pub(super) fn patched(cluster: Memory, kind: Kind, program: &str, spec: Value) -> Memory {
    let has_terms =
        spec["selector"]["matchLabels"].as_object().is_none_or(|terms| !terms.values().all(Value::is_null));
    let patch = json!({"metadata": {"labels": {"via": program}}, "spec": spec});
    let mut new = cluster.get(kind, "d").with(patch);
    // As the API server does.
    json::retain_keys(new.json_mut(), "/spec/selector", |key| key != "matchLabels" || has_terms);
    updated(cluster, &new, |_| Ok(Vec::new()))
}

pub(super) fn wish(cluster: &Memory, kind: Kind) -> String {
    let entries = Pin::of(&cluster.get(kind, "d")).into_iter().flat_map(|pin| pin.entries.into_values());
    entries.filter_map(|entry| entry.wish().map(ToString::to_string)).collect()
}

#[test]
fn a_patch_lands_on_the_wish_and_helms_is_whole() {
    let term = |key: &str, value: Value| json!({key: value});
    for (program, first, second, pinned, expected) in [
        ("kubectl-patch", term("track", "b".into()), term("track", "a".into()), false, "app=web,track=a"),
        ("kubectl-patch", term("track", "b".into()), term("track", "c".into()), true, "app=web,track=c"),
        (
            "kubectl-patch",
            term("track", "b".into()),
            term("tier", "ui".into()),
            true,
            "app=web,tier=ui,track=b",
        ),
        ("kubectl-patch", term("tier", "ui".into()), term("tier", Value::Null), false, "app=web,track=a"),
        ("helm", term("track", "b".into()), term("name", "web".into()), true, "name=web"),
        ("helm", term("track", "b".into()), term("track", "b".into()), true, "app=web,track=b"),
    ] {
        for had in [service("app=web,track=a"), budget("app=web,track=a")] {
            let (kind, mut cluster) = (had.kind, shop().and([had]));
            for terms in [&first, &second] {
                let selector =
                    if kind == Kind::Service { terms.clone() } else { json!({"matchLabels": terms}) };
                cluster = patched(cluster, kind, program, json!({"selector": selector}));
            }
            let outcome = if pinned { wish(&cluster, kind) } else { in_force(&cluster, kind) };
            assert_eq!(outcome, expected, "{kind}: {first}, then {second}");
        }
    }
}

fn rules(cluster: &Memory) -> String {
    let policy = cluster.get(Kind::NetworkPolicy, "d");
    let peers = local_sites(&policy).into_iter().skip(1).map(|peer| {
        let ports = policy.items(&(peer.pointer.split("/from").next().unwrap().to_string() + "/ports"));
        format!("{} on {}", peer.selector, Value::from_iter(ports.iter().map(|port| port["port"].clone())))
    });
    Vec::from_iter(peers).join("; ")
}

#[test]
fn an_old_peer_gets_no_port_that_comes_with_its_replacement() {
    let rule = |peer: &str, ports: &[i64]| {
        let ports = Value::from_iter(ports.iter().map(|port| json!({"port": port})));
        json!({"ingress": [{"from": [{"podSelector": selector(peer)}], "ports": ports}]})
    };
    let (kind, split) = (Kind::NetworkPolicy, "app=admin on [80,22]; app in (admin,web) on [80]");
    let write = |cluster, spec| patched(cluster, kind, "helm", spec);
    let before = shop().and([policy(&[(80, "app=web")])]);
    let at_once = write(before.clone(), rule("app=admin", &[80, 22]));
    let in_turn = write(write(before.clone(), rule("app=admin", &[80])), rule("app=admin", &[80, 22]));
    for (story, cluster, expected) in [
        ("at once", at_once.clone(), split),
        ("in turn", in_turn, split),
        ("repeated", write(at_once.clone(), rule("app=admin", &[80, 22])), split),
        ("another field", write(at_once.clone(), json!({"policyTypes": ["Ingress"]})), split),
        (
            "all ports",
            write(before.clone(), rule("app=admin", &[])),
            "app=admin on []; app in (admin,web) on [80]",
        ),
        ("the port goes", write(at_once.clone(), rule("app=admin", &[80])), "app in (admin,web) on [80]"),
        ("reverted", write(at_once.clone(), rule("app=web", &[80])), "app=web on [80]"),
        ("removed", write(at_once.clone(), json!({"ingress": []})), ""),
        ("expired", tended(at_once, kind, 62), "app=admin on [80,22]"),
    ] {
        assert_eq!(rules(&cluster), expected, "{story}");
    }
    let mut retargeted = rule("app=admin", &[80]);
    retargeted["podSelector"] = json!(selector("app=api"));
    assert_eq!(rules(&write(before, retargeted)), "app=admin on [80]");
}

#[test]
fn a_revocation_written_to_a_planned_pin_takes_effect() {
    let (kind, before) = (Kind::NetworkPolicy, policy(&[(80, "app=web")]));
    let joining = Joining {
        dependent: (&before).into(),
        pointer: "/spec/ingress/0/from/0/podSelector".into(),
        selector: selector("app=web"),
        members: Vec::new(),
        needs_label: false,
        planned: Some((selector("app=site"), false)),
    };
    let aborted = Prober { token: "aborted", labels: &Default::default(), occasion: "" };
    let pinned =
        settle(shop().and([before]), |view| join(view, aborted, std::slice::from_ref(&joining), clock(0))).0;
    let revoked = patched(pinned, kind, "helm", policy(&[(80, "app=nobody")]).at("/spec").clone());
    assert_eq!(in_force(&tended(revoked, kind, 62), kind), "app=nobody");
}

#[test]
fn a_pin_that_stays_names_its_own_workload_and_needs_no_operator() {
    for order in [["api", "web"], ["web", "api"]] {
        let refused = order.into_iter().fold(shop(), |cluster, name| {
            let spec = Spec {
                selector: Some(Selector::label("name", name)),
                ..Spec::of(WorkloadKind::Deployment, name)
            };
            settle(cluster, |view| refusal::note(view, &spec, "deployer", 5)).0
        });
        for name in order {
            let versions = [service(&format!("app={name}")), service(&format!("name={name}"))];
            let cluster = tended(after(refused.clone(), &versions), Kind::Service, 62);
            let entry = Pin::of(&cluster.get(Kind::Service, "d")).unwrap().entries.remove(&0).unwrap();
            assert_eq!(entry.stay.unwrap().awaits, format!("Deployment {name}, whose update was refused"));
            assert_eq!(in_force(&cluster, Kind::Service), format!("pinned app={name}"));
        }
    }
}

#[test]
fn a_copy_keeps_a_pin_that_stands_and_gets_its_wish_after() {
    for versions in [[service("app=web"), service("name=web")], [budget("app=web"), budget("name=web")]] {
        let (kind, pinned) = (versions[0].kind, after(shop(), &versions));
        let copy = pinned.get(kind, "d").with(json!({"metadata": {"uid": "another"}}));
        assert_eq!(pinned.run(|view| without_stale_pin(view, &copy)).unwrap(), copy);
        let restored = shop().run(|view| without_stale_pin(view, &copy)).unwrap();
        assert!(!restored.json().to_string().contains("reselect"), "{restored:?}");
        assert_eq!(restored.at("/spec"), versions[1].at("/spec"));
    }
}

#[test]
fn a_service_whose_selector_cilium_copies_never_waits_on_a_hash() {
    let own = service("app=web");
    for (peer, is_copied) in [
        (json!({"k8sService": {"serviceName": "d", "namespace": own.namespace()}}), true),
        (json!({"k8sService": {"serviceName": "d"}}), true),
        (json!({"k8sServiceSelector": {"selector": {}}}), true),
        (json!({"k8sService": {"serviceName": "d", "namespace": "other"}}), false),
        (json!({"k8sService": {"serviceName": "e"}}), false),
        (json!({"k8sServiceSelector": {"selector": selector("public")}}), false),
    ] {
        let spec = json!({"spec": {"egress": [{"toServices": [peer]}]}});
        let cluster = with_custom(shop(), "ciliumnetworkpolicies", spec).0.and([own.clone()]);
        assert_eq!(cluster.run(|view| is_seen_by_the_network(view, &own)).unwrap(), is_copied, "{peer}");
        let (new, labels) = (service("app=site"), Default::default());
        let update = Update {
            old: &own,
            new: &new,
            writer: Writer::default(),
            dry_run: false,
            clock: clock(0),
            temporary_labels: &labels,
            movers: |_| Ok(Vec::new()),
        };
        let (cluster, early) = settle(cluster, |view| admit(view, &update, clock(0)));
        assert_eq!(matches!(early, Err(Halt::Sleep(..))), is_copied, "{peer}");
        let admitted = cluster.run(|view| admit(view, &update, clock(6))).unwrap();
        let expected = if is_copied { "pinned LABEL=true" } else { "pinned pod-template-hash=1" };
        assert_eq!(in_force(&cluster.and([admitted]), Kind::Service), expected);
    }
}

#[test]
fn each_state_of_format_2_is_read() {
    let [had, wish, hash] = ["app=web", "app=site", "pod-template-hash=1"].map(selector);
    let label = json!({"reselect.io/hold-1": "true"});
    let planned = json!({"workloads": [], "movers": [], "narrows": false});
    for (stored, goal, carrier, members) in [
        (json!({"wish": wish, "term": hash.match_labels}), Goal::Written(wish.clone()), Carrier::Hash, 2),
        (json!({"wish": wish, "term": label}), Goal::Written(wish.clone()), Carrier::Label, 2),
        (json!({"needsLabel": true}), Goal::Follow, Carrier::Label, 2),
        (
            json!({"wish": wish, "rescued": true, "term": had.match_labels}),
            Goal::Rescued(wish.clone()),
            Carrier::Own,
            2,
        ),
        (json!({"wish": wish, "planned": planned}), Goal::Planned(wish.clone()), Carrier::Own, 1),
        (
            json!({"wish": wish, "planned": planned, "writer": "ann"}),
            Goal::Written(wish.clone()),
            Carrier::Own,
            1,
        ),
    ] {
        let mut stored = stored;
        json_patch::merge(&mut stored, &json!({"members": [had, hash], "awaits": "it", "forGood": true}));
        let mut object = service("");
        object.set_annotation(keys::PIN, Some(&json!({"token": "1", "entries": {"0": stored}}).to_string()));
        let entry = Pin::of(&object).unwrap().entries.remove(&0).unwrap();
        assert_eq!(
            (entry.goal, entry.carrier, entry.members.len(), &entry.had),
            (goal, carrier, members, &had)
        );
        assert!(entry.stay.is_some_and(|stay| stay.for_good));
    }
}
