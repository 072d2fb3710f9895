//! Writes that begin from what the cluster shows, and so have our terms in them.

use super::writes::{patched, wish};
use super::*;

fn written(cluster: Memory, kind: Kind, edit: impl FnOnce(&mut Object)) -> Memory {
    let mut new = cluster.get(kind, "d");
    edit(&mut new);
    updated(cluster, &new, |_| Ok(Vec::new()))
}

#[test]
fn applying_what_get_has_printed_changes_no_wish() {
    for versions in [[service("app=web"), service("name=web")], [budget("app=web"), budget("name=web")]] {
        let kind = versions[0].kind;
        let cluster = written(after(shop(), &versions), kind, |object| {
            object.set_label("via", Some("kubectl-client-side-apply"));
            object.set_annotation(keys::LAST_APPLIED, Some(&object.json().to_string()));
        });
        assert_eq!(wish(&cluster, kind), "name=web", "{kind}");
    }
}

#[test]
fn a_patch_of_a_pinned_service_on_a_bridge_leaves_the_hash_out_of_the_wish() {
    let cluster = after(shop(), &[service("app=web,track=a"), service("app=site,track=a")]);
    let mut bridged = cluster.get(Kind::Service, "d");
    let site = local_sites(&bridged).remove(0);
    Pin::write_through(&mut bridged, &site, &selector("pod-template-hash=1,track=a"));
    let patch = json!({"selector": {"tier": "ui"}});
    let cluster = patched(cluster.and([bridged]), Kind::Service, "kubectl-patch", patch);
    assert_eq!(wish(&cluster, Kind::Service), "app=site,tier=ui,track=a");
}

#[test]
fn helm_sends_a_custom_kind_only_the_terms_that_change() {
    let spec = |text| json!({"selector": selector(text)});
    let (cluster, first) = with_custom(shop(), "podmonitors", json!({"spec": spec("app=web,track=a")}));
    let pinned = patched(cluster, first.kind, "helm", spec("app=site"));
    assert_eq!(wish(&pinned, first.kind), "app=site,track=a");
    assert_eq!(
        in_force(&patched(pinned, first.kind, "helm", spec("app=web")), first.kind),
        "app=web,track=a"
    );
}

#[test]
fn an_edit_of_the_expressions_that_we_wrote_is_a_write() {
    let pinned = after(shop(), &[policy(&[(80, "app=web")]), policy(&[(80, "app=site")])]);
    let values = "/spec/ingress/0/from/0/podSelector/matchExpressions/0/values";
    let edited = written(pinned, Kind::NetworkPolicy, |policy| policy.set(values, json!(["api"])));
    assert_eq!(in_force(&edited, Kind::NetworkPolicy), "app=api");
}

#[test]
fn a_peer_that_comes_to_reach_other_namespaces_gets_its_wish() {
    let pinned = after(shop(), &[policy(&[(80, "app=web")]), policy(&[(80, "app=site")])]);
    let peer = "/spec/ingress/0/from/0";
    let wide = written(pinned, Kind::NetworkPolicy, |policy| {
        policy.set(&format!("{peer}/namespaceSelector"), json!({}))
    });
    assert_eq!(wide.get(Kind::NetworkPolicy, "d").at(peer)["podSelector"], json!(selector("app=site")));
}

#[test]
fn an_old_peer_never_reaches_pods_that_the_policy_takes_on() {
    let (kind, cluster) = (Kind::NetworkPolicy, shop().and([pod("db", "app=db"), pod("old", "app=old")]));
    let applying_to = |text| json!({"podSelector": selector(text)});
    let pinned = after(cluster.clone(), &[policy(&[(80, "app=web")]), policy(&[(80, "app=admin")])]);
    assert_eq!(in_force(&patched(pinned, kind, "helm", applying_to("app=api")), kind), "app=admin");

    let mut versions = [policy(&[(80, "app=web")]), policy(&[(80, "app=admin")])];
    versions[0].set("/spec/podSelector", json!(selector("app in (db,old)")));
    versions[1].set("/spec/podSelector", json!(selector("app in (api,db)")));
    assert_eq!(in_force(&after(cluster, &versions), kind), "pinned app=admin");
}

#[test]
fn an_old_peer_is_not_kept_under_another_service_account() {
    let spec = |peer: Value| json!({"spec": {"ingress": [{"fromEndpoints": [{"matchLabels": peer}]}]}});
    let account = "io.cilium.k8s.policy.serviceaccount";
    for (new, is_pinned) in [(json!({"app": "admin"}), false), (json!({"app": "admin", account: "a"}), true)]
    {
        let (cluster, first) =
            with_custom(shop(), "ciliumnetworkpolicies", spec(json!({"app": "web", account: "a"})));
        let cluster = patched(cluster, first.kind, "helm", spec(new)["spec"].clone());
        assert_eq!(Pin::of(&cluster.get(first.kind, "d")).is_some(), is_pinned);
    }
}

#[test]
fn a_pod_that_is_taken_out_by_its_label_leaves_a_pinned_service() {
    let sibling = |labels: &str| object(Kind::Pod, "sick", labels, json!({}));
    for hash in ["1", "3"] {
        let own = pod("sick", &format!("app=web,pod-template-hash={hash}"));
        let pinned = after(shop().and([own]), &[service("app=web"), service("app=site")]);
        let mut labels = Selector::from(pinned.get(Kind::Pod, "sick").labels());
        labels.match_labels.remove("app");
        let cluster = tended(pinned.and([sibling(&labels.to_string())]), Kind::Service, 1);
        let label = Pin::of(&cluster.get(Kind::Service, "d")).unwrap().label(0);
        let is_labelled = |name| label.matches(&cluster.get(Kind::Pod, name).labels());
        assert_eq!([is_labelled("web"), is_labelled("sick")], [true, false], "{hash}");
    }
}

#[test]
fn a_service_that_has_lost_its_annotations_never_gets_an_empty_selector() {
    let cluster = shop().and([pod("other", "app=web,pod-template-hash=3")]);
    let pinned = after(cluster, &[service("app=web"), service("app=site")]);
    let mut bare = pinned.get(Kind::Service, "d");
    bare.set("/metadata/annotations", json!({keys::AUTOMATIC: "disabled"}));
    assert_eq!(in_force(&tended(pinned.and([bare]), Kind::Service, 1), Kind::Service), "pinned LABEL=true");
}

#[test]
fn a_service_rests_on_its_old_selector_only_if_its_client_would_send_a_revert() {
    let spec = Spec { selector: Some(selector("app=site")), ..Spec::of(WorkloadKind::Deployment, "web") };
    let refused = settle(shop(), |view| refusal::note(view, &spec, "deployer", 5)).0;
    for (program, wish, rests) in [
        ("kubectl", "app=site", true),
        ("helm", "name=web", true),
        ("helm", "app=site", false),
        ("argocd-controller", "name=web", false),
    ] {
        let mut new = service(wish);
        new.set_label("via", Some(program));
        let cluster = tended(after(refused.clone(), &[service("app=web"), new]), Kind::Service, 62);
        let expected = if rests { "pinned app=web" } else { "pinned pod-template-hash=1" };
        assert_eq!(in_force(&cluster, Kind::Service), expected, "{program} {wish}");
    }
}

#[test]
fn a_wait_for_the_network_that_was_broken_off_begins_again() {
    let pinned = after(shop(), &[policy(&[(80, "app=web")]), policy(&[(80, "app=site")])]);
    let mut cluster = tended(pinned.and([pod("web", "app=site")]), Kind::NetworkPolicy, 1);
    for (second, is_pinned) in [(40, true), (45, true), (46, false)] {
        cluster = tended(cluster, Kind::NetworkPolicy, second);
        assert_eq!(in_force(&cluster, Kind::NetworkPolicy) != "app=site", is_pinned, "at {second}");
    }
}

#[test]
fn during_a_migration_a_peers_pin_expires_only_if_it_admits_a_pod_that_its_wish_lacks() {
    let (kind, token) = (Kind::NetworkPolicy, token("SelectorMigration/theirs"));
    let mut snapshot = object(Kind::ControllerRevision, "snapshot", "", json!({}));
    snapshot.set_label(keys::MIGRATION, Some(&token));
    snapshot.set_annotation(keys::MIGRATION_NAME, Some("theirs"));
    let pinned = after(shop(), &[policy(&[(80, "app=web")]), policy(&[(80, "name=web")])]);
    let pinned = tended(pinned.and([pod("new", "name=web")]), kind, 1);
    let pinned = tended(pinned, kind, 7);
    let mut fence = pinned.get(kind, "d");
    let mut pin = Pin::of(&fence).unwrap();
    pin.migrations.insert(token);
    pin.store(&mut fence);
    let pinned = pinned.and([fence, snapshot, object(Kind::SelectorMigration, "theirs", "", json!({}))]);
    let ours = pin.label(0);
    for (old_pod, expected) in [
        (pod("web", &format!("name=web,{ours}")), "pinned LABEL=true"),
        (pod("web", &format!("app=web,{ours}")), "name=web"),
        (object(Kind::Pod, "web", &format!("quarantined=yes,{ours}"), json!({})), "name=web"),
    ] {
        let cluster = tended(pinned.clone().and([old_pod.clone()]), kind, 62);
        assert_eq!(in_force(&cluster, kind), expected, "{:?}", old_pod.labels());
    }
}

#[test]
fn the_pods_that_get_its_label_are_noted_in_the_syntax_of_the_pod_policy() {
    for (had, wish, expected) in [
        (selector("app=web,tier=ui"), "name=a", "app=web,tier=ui name=a"),
        (selector("app in (web,site)"), "app,tier notin (db,x),!old", "app=web=site app,!tier=db=x,!old"),
        (Selector::everything(), "app=a", "! app=a"),
        (Selector::nothing(), "app=a", " app=a"),
    ] {
        assert_eq!(Entry::new(&had, Goal::Written(selector(wish)), clock(0)).takers(), expected);
    }
}

#[test]
fn a_migration_takes_out_of_a_wish_only_the_terms_that_were_added_to_a_crossing_patch() {
    for (sent, expected) in [("app=web,tier=ui", "app=web,tier=ui"), ("tier=ui", "tier=ui")] {
        let patch = |cluster, program, text| {
            patched(cluster, Kind::Service, program, json!({"selector": parse(text)}))
        };
        let pinned = patch(shop().and([service("app=web,track=a")]), "kubectl-patch", "track=b");
        let crossed = patch(pinned, "helm", sent);
        assert_eq!(wish(&crossed, Kind::Service), "app=web,tier=ui");
        let mut entry = Pin::of(&crossed.get(Kind::Service, "d")).unwrap().entries.remove(&0).unwrap();
        entry.follow(vec![selector("name=web,tier=ui")]);
        assert_eq!(entry.wish(), Some(&selector(expected)));
    }
}

#[test]
fn a_selector_that_kubernetes_refuses_is_not_hidden_in_a_pin() {
    for terms in [
        json!({"matchLabels": {"app": "a,b=c"}}),
        json!({"matchLabels": {"a..b/app": "site"}}),
        json!({"matchExpressions": [{"key": "app", "operator": "In", "values": []}]}),
        json!({"matchExpressions": [{"key": "name", "operator": "Exists", "values": ["a"]}]}),
    ] {
        let new = object(Kind::PodDisruptionBudget, "d", "", json!({"spec": {"selector": terms}}));
        assert_eq!(
            Pin::of(&after(shop(), &[budget("app=web"), new.clone()]).get(new.kind, "d")),
            None,
            "{terms}"
        );
    }
}

#[test]
fn the_labels_that_a_record_of_format_2_lists_come_off() {
    let pinned = after(shop(), &[service("app=web"), service("app=site")]);
    let record = record_of(&pinned, Kind::Service);
    let mut stored = pinned.get(Kind::ControllerRevision, &format!("reselect-hold-{}", record.token));
    stored.set_annotation("reselect.io/pin-labels", Some("[0,1]"));
    let labelled = pod("web", &format!("app=site,reselect.io/hold-{}-1=true", record.token));
    let cluster = settle(pinned.and([stored, labelled]), |view| record.unlabel_pods(view)).0;
    assert_eq!(cluster.get(Kind::Pod, "web").labels(), parse("app=site"));
}

#[test]
fn a_service_of_one_zone_does_not_wait_on_a_hash_that_the_next_pod_may_have_in_another() {
    let zone = "topology.kubernetes.io/zone=a";
    let cluster = shop().and([pod("web", &format!("app=web,pod-template-hash=1,{zone}"))]);
    let pinned = after(cluster, &["web", "site"].map(|app| service(&format!("app={app},{zone}"))));
    assert_eq!(in_force(&pinned, Kind::Service), "pinned LABEL=true");
}
