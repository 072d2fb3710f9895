//! A pin's decisions, on a cluster in memory.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

mod edits;
mod rules;
mod writes;

use super::*;
use crate::api::{DependentAction, Mode, Spec, WorkloadKind, keys};
use crate::dependents::edits::{Dependent, Edit};
use crate::dependents::kinds::local_sites;
use crate::dependents::kinds::tests::with_custom;
use crate::engine::memory::{Memory, object};
use crate::engine::{Halt, Progress, View, token};
use crate::labels::{Change, Selector, parse};
use crate::object::{Kind, Object};

fn clock(second: i64) -> Clock {
    Clock { now: Timestamp::from_second(second).unwrap(), timing: Timing::DEFAULT }
}

fn selector(text: &str) -> Selector {
    text.parse().unwrap()
}

fn pod(name: &str, labels: &str) -> Object {
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    object(Kind::Pod, name, labels, ready).under(Kind::ReplicaSet, name)
}

fn service(text: &str) -> Object {
    object(Kind::Service, "d", "", json!({"spec": {"selector": parse(text)}}))
}

fn budget(text: &str) -> Object {
    object(Kind::PodDisruptionBudget, "d", "", json!({"spec": {"selector": selector(text)}}))
}

/// Admits these peers, each on the port before its selector.
fn policy(peers: &[(i64, &str)]) -> Object {
    let rule = |(port, text): &(i64, &str)| json!({"ports": [{"port": port}], "from": [{"podSelector": selector(text)}]});
    let spec =
        json!({"podSelector": selector("app=db"), "ingress": peers.iter().map(rule).collect::<Value>()});
    object(Kind::NetworkPolicy, "d", "", json!({"spec": spec}))
}

fn shop() -> Memory {
    Memory::of([
        pod("web", "app=web,track=a,pod-template-hash=1"),
        pod("api-0", "app=api,tier=ui,pod-template-hash=2"),
    ])
}

/// Runs the step until it writes no more.
fn settle<T, N>(
    mut cluster: Memory,
    step: impl Fn(&View) -> Result<T, Halt<N>>,
) -> (Memory, Result<T, Halt<N>>) {
    for _ in 0..20 {
        match cluster.run(&step) {
            Err(Halt::Write(..)) => cluster = cluster.patched(&step),
            outcome => return (cluster, outcome),
        }
    }
    panic!("it keeps writing")
}

/// The cluster after a user's update of `d` at second 0.
fn updated(cluster: Memory, new: &Object, movers: fn(&View) -> Progress<Vec<Mover>>) -> Memory {
    let old = cluster.get(new.kind, "d");
    let update = Update {
        old: &old,
        new,
        writer: Writer { user: "deployer".into(), program: new.label("via").unwrap_or("helm").into() },
        dry_run: false,
        clock: clock(0),
        temporary_labels: &Default::default(),
        movers,
    };
    let (cluster, admitted) = settle(cluster, |view| admit(view, &update, clock(0)));
    cluster.and([admitted.unwrap().with(json!({"metadata": {"resourceVersion": "2"}}))])
}

fn after(cluster: Memory, versions: &[Object]) -> Memory {
    versions[1..]
        .iter()
        .fold(cluster.and([versions[0].clone()]), |cluster, new| updated(cluster, new, |_| Ok(Vec::new())))
}

/// The selectors in force, a policy's subject aside, with `pinned` in front if any is.
fn in_force(cluster: &Memory, kind: Kind) -> String {
    let dependent = cluster.get(kind, "d");
    let selectors = local_sites(&dependent).into_iter().skip(usize::from(kind == Kind::NetworkPolicy));
    let text = Vec::from_iter(selectors.map(|site| site.selector.to_string())).join("; ");
    match Pin::of(&dependent) {
        Some(pin) => {
            format!("pinned {}", text.replace(&format!("{}{}", keys::PIN_PREFIX, pin.token), "LABEL"))
        }
        None => text,
    }
}

fn record_of(cluster: &Memory, kind: Kind) -> Record {
    let dependent = cluster.get(kind, "d");
    cluster.run(|view| Record::vouching_for(view, &dependent)).unwrap().unwrap().0
}

/// The cluster once the pin of `d` has been tended at that second, up to its clean-up.
fn tended(mut cluster: Memory, kind: Kind, second: i64) -> Memory {
    let record = record_of(&cluster, kind);
    for _ in 0..20 {
        if Pin::of(&cluster.get(kind, "d")).is_some() {
            cluster = cluster.patched(|view| tend(view, &record, clock(second)));
        }
    }
    cluster
}

#[test]
fn a_write_is_pinned_if_it_would_strand_the_pods_and_never_if_it_takes_access_away() {
    let (web, api) = ((80, "app=web"), (80, "app=api"));
    for (versions, expected) in [
        (vec![service("app=web"), service("app=site")], "pinned pod-template-hash=1"),
        (vec![service("app=web"), service("app=api")], "app=api"),
        (vec![service("app=web"), service("track=a")], "track=a"),
        (vec![service("app=none"), service("app=site")], "app=site"),
        (vec![service("app=web"), service("app=site"), service("app=web")], "app=web"),
        (vec![service("app=web"), service("app=site"), service("app=api")], "app=api"),
        (vec![service("app=web"), service("app=site"), service("app=third")], "pinned pod-template-hash=1"),
        (vec![budget("app=web"), budget("app=site")], "pinned app in (site,web)"),
        (vec![budget("app=web"), budget("name=web")], "pinned app=web"),
        (vec![budget("app in (api,web)"), budget("app in (api,site)")], "pinned app in (api,site,web)"),
        (vec![budget("app in (api,web)"), budget("app in (api)")], "app in (api)"),
        (vec![budget("app"), budget("app,tier=ui")], "tier=ui,app"),
        (vec![policy(&[web]), policy(&[(80, "name=web")])], "pinned app=web"),
        (vec![policy(&[web]), policy(&[(81, "name=web")])], "name=web"),
        (vec![policy(&[web, (80, "app=later")]), policy(&[(80, "app=later")])], "app=later"),
        (vec![policy(&[web, api]), policy(&[api, web])], "app=api; app=web"),
        (vec![policy(&[web, api]), policy(&[(80, "name=api")])], "pinned app=api"),
        (vec![policy(&[web, api]), policy(&[(80, "n=1"), (80, "n=2")])], "pinned app=web; app=api"),
        (vec![policy(&[web, api]), policy(&[(80, "name=web"), api]), policy(&[api])], "app=api"),
    ] {
        assert_eq!(in_force(&after(shop(), &versions), versions[0].kind), expected, "{versions:?}");
    }
}

#[test]
fn pods_that_the_same_release_has_just_relabelled_are_no_switch() {
    let migration = |automatic: &str, ended: &str| {
        let mut spec = Spec::of(WorkloadKind::Deployment, "api");
        spec.dependent_policy.network_policies = DependentAction::Update;
        let target = json!({"name": "api", "selector": "app=api", "replicas": 1, "setLabels": {"app": "api"}, "retiredLabels": {"app": "web"}});
        let status = json!({"startTime": ended, "completionTime": ended, "plan": {"targets": [target]}});
        object(Kind::SelectorMigration, "api", automatic, json!({"spec": spec, "status": status}))
    };
    for (migration, expected) in [
        (migration("reselect.io/automatic=true", "1970-01-01T00:00:00Z"), "pinned app in (api,web)"),
        (migration("reselect.io/automatic=true", "1969-01-01T00:00:00Z"), "app=api"),
        (migration("", "1970-01-01T00:00:00Z"), "app=api"),
    ] {
        let versions = [policy(&[(80, "app=web")]), policy(&[(80, "app=api")])];
        assert_eq!(in_force(&after(shop().and([migration]), &versions), Kind::NetworkPolicy), expected);
    }
}

#[test]
fn a_pinned_map_keeps_its_old_terms_and_tells_a_revert_from_a_repeat() {
    for (selectors, expected) in [
        (vec!["name=web"], "pinned app=web wishing name=web"),
        (vec!["app=api"], "app=api"),
        (vec!["name=web", "app=web"], "app=web"),
        (vec!["name=web", "name=web"], "pinned app=web wishing name=web"),
        (vec!["name=web", "app=web,name=web"], "pinned app=web wishing name=web"),
        (vec!["name=web", "name=third"], "pinned app=web wishing name=third"),
    ] {
        let (mut cluster, first) = with_custom(shop(), "authorizationpolicies", json!({}));
        let kind = first.kind;
        for text in ["app=web"].iter().chain(&selectors) {
            let mut new = cluster.get(kind, "d");
            new.set("/spec/selector/matchLabels", json!(parse(text)));
            cluster = updated(cluster, &new, |_| Ok(Vec::new()));
        }
        let wishes = Pin::of(&cluster.get(kind, "d")).into_iter().flat_map(|pin| pin.entries.into_values());
        let wishing: String = wishes.map(|entry| format!(" wishing {}", entry.wish().unwrap())).collect();
        assert_eq!(in_force(&cluster, kind) + &wishing, expected, "{selectors:?}");
    }
}

#[test]
fn another_program_of_the_same_user_withdraws_no_wish() {
    let spec = |text| json!({"spec": {"selector": {"matchLabels": parse(text)}}});
    let (cluster, first) = with_custom(shop(), "authorizationpolicies", spec("app=web"));
    let mut new = first.clone();
    new.set("/spec", spec("name=web")["spec"].clone());
    let cluster = updated(cluster, &new, |_| Ok(Vec::new()));
    let mut labelled = cluster.get(first.kind, "d");
    labelled.set_label("via", Some("kubectl-label"));
    assert_eq!(in_force(&updated(cluster, &labelled, |_| Ok(Vec::new())), first.kind), "pinned app=web");
}

#[test]
fn a_route_whose_callers_may_be_in_other_namespaces_is_not_pinned() {
    let spec = |text| json!({"http": [{"match": [{"sourceLabels": parse(text)}]}]});
    let abroad = pod("abroad", "name=web").with(json!({"metadata": {"namespace": "other"}}));
    for (more, expected) in [(None, "pinned app=web"), (Some(abroad), "name=web")] {
        let (cluster, mut route) =
            with_custom(shop().and(more), "virtualservices", json!({"spec": spec("app=web")}));
        route.set("/spec", spec("name=web"));
        assert_eq!(in_force(&updated(cluster, &route, |_| Ok(Vec::new())), route.kind), expected);
    }
}

#[test]
fn a_service_takes_a_label_if_its_pods_share_their_hash() {
    let cluster = after(
        shop().and([pod("debugged", "pod-template-hash=1")]),
        &[service("app=web"), service("app=site")],
    );
    assert_eq!(in_force(&cluster, Kind::Service), "pinned LABEL=true");
    assert_eq!(
        ["web", "debugged"].map(|name| cluster.get(Kind::Pod, name).json().to_string().contains("hold-")),
        [true, false]
    );
}

#[test]
fn the_pods_keep_the_label_of_a_pin_whose_record_somebody_removes() {
    let cluster = after(
        shop().and([pod("debugged", "pod-template-hash=1")]),
        &[service("app=web"), service("app=site")],
    );
    assert_eq!(in_force(&cluster, Kind::Service), "pinned LABEL=true");
    let record = record_of(&cluster, Kind::Service);
    let cluster = cluster.without(Kind::ControllerRevision, &format!("reselect-hold-{}", record.token));
    assert!(cluster.run(|view| tend(view, &record, clock(1))).is_ok());
}

#[test]
fn a_client_waits_for_its_selector_and_its_fields_and_a_migration_for_the_traces_too() {
    let waits = |cluster: &Memory| {
        [until_as_written, until_unpinned]
            .map(|until| cluster.run(|view| until(view, None, clock(1))).is_err())
    };
    let owned_by = |manager| {
        let entry =
            json!({"manager": manager, "operation": "Update", "fieldsV1": {"f:spec": {"f:selector": {}}}});
        json!({"metadata": {"managedFields": [entry]}})
    };
    let pinned = after(shop(), &[service("app=web"), service("app=site").with(owned_by("helm"))]);
    assert_eq!(waits(&pinned), [false, false]);
    let due = pinned.and([pod("web", "app=site,pod-template-hash=1")]);
    assert_eq!(waits(&due), [true, true]);
    let ended = tended(due, Kind::Service, 1);
    let slice = |marker| {
        let labels = "kubernetes.io/service-name=d,endpointslice.kubernetes.io/managed-by=endpointslice-controller.k8s.io";
        object(Kind::EndpointSlice, "d", labels, json!({"metadata": {"labels": {keys::MARKER: marker}}}))
    };
    for (manager, marker, expected) in [
        ("reselect", None, [true, true]),
        ("helm", Some("pinned"), [true, true]),
        ("helm", None, [false, true]),
    ] {
        let service = ended.get(Kind::Service, "d").with(owned_by(manager));
        assert_eq!(waits(&ended.clone().and([service, slice(marker)])), expected, "{manager} {marker:?}");
    }
}

#[test]
fn the_old_selector_is_pinned_while_a_migration_retires_it() {
    let movers = |_: &View| {
        let change = Change { old: parse("app=web"), new: parse("app=site"), selector: selector("app=site") };
        let [original, interim, last] = ["app=web", "pod-template-hash=1", "app=site"].map(selector);
        let edit = Edit { pointer: "/spec/selector".into(), original, interim, last };
        Ok(vec![Mover {
            token: token("SelectorMigration/theirs"),
            selector: selector("app=web"),
            changes: vec![change],
            bridge_key: keys::POD_TEMPLATE_HASH,
            bridged: vec![Dependent {
                identity: (&service("")).into(),
                managed_fields: Vec::new(),
                edits: vec![edit],
                is_copied: false,
            }],
        }])
    };
    let mut running = object(Kind::ControllerRevision, "snapshot", "", json!({}));
    running.set_label(keys::MIGRATION, Some(&token("SelectorMigration/theirs")));
    running.set_annotation(keys::MIGRATION_NAME, Some("theirs"));
    let cluster =
        shop().and([budget("track=a"), running, object(Kind::SelectorMigration, "theirs", "", json!({}))]);
    assert_eq!(
        in_force(&updated(cluster.clone(), &budget("track"), movers), Kind::PodDisruptionBudget),
        "track"
    );
    let merged = updated(
        cluster.clone().and([service("pod-template-hash=1")]),
        &service("pod-template-hash=1,app=site"),
        movers,
    );
    assert_eq!(merged.run(wishes).unwrap(), [Selector::label("app", "site")]);
    let cluster = updated(cluster, &budget("app=web"), movers);
    let (record, blind) = (
        record_of(&cluster, Kind::PodDisruptionBudget),
        Memory { refuses: vec!["list pods"], ..cluster.clone() },
    );
    assert!(
        matches!(settle(blind, |view| tend(view, &record, clock(1))).1, Err(Halt::Sleep(..))),
        "it reads pods"
    );
    let cluster = tended(cluster, Kind::PodDisruptionBudget, 999);
    assert_eq!(in_force(&cluster, Kind::PodDisruptionBudget), "pinned track=a");
    let cluster =
        tended(cluster.without(Kind::ControllerRevision, "snapshot"), Kind::PodDisruptionBudget, 999);
    assert_eq!(in_force(&cluster, Kind::PodDisruptionBudget), "app=web");
}

#[test]
fn a_pin_expires_only_if_nothing_suggests_that_a_workload_will_follow() {
    let spec = |policies| {
        let mut spec = Spec::of(WorkloadKind::Deployment, "web");
        (spec.selector, spec.dependent_policy.network_policies) = (Some(selector("track=a")), policies);
        spec
    };
    let refused = |policies, user| settle(shop(), |view| refusal::note(view, &spec(policies), user, 5)).0;
    let migration = |policies, status: Value| {
        let rest = json!({"spec": spec(policies), "status": status});
        shop().and([object(Kind::SelectorMigration, "m", "reselect.io/automatic=true", rest)])
    };
    let ended = |retired: &str| {
        let target =
            json!({"name": "web", "selector": "track=a", "replicas": 1, "retiredLabels": parse(retired)});
        json!({"phase": "Complete", "completionTime": "1970-01-01T00:00:30Z", "plan": {"targets": [target]}})
    };
    let template =
        json!({"selector": selector("track=a"), "template": {"metadata": {"labels": parse("name=web")}}});
    let rolling = shop().and([object(Kind::Deployment, "web", "", json!({"spec": template}))]);
    let condition = json!({"type": "Stalled", "status": "True", "reason": "", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
    let stalled = json!({"conditions": [condition]});
    let (editor, other) = (DependentAction::Update, DependentAction::Block);
    let wanting = Spec { selector: Some(selector("name=web")), mode: Mode::Plan, ..spec(editor) };
    let plan = object(Kind::SelectorMigration, "m", "", json!({"spec": wanting}));
    let only_planned = shop().and([plan, pod("web-1", "app=web")]);
    for (story, cluster, second, budget_stays, policy_stays) in [
        ("early", shop(), 60, true, true),
        ("late", shop(), 62, false, false),
        ("refused", refused(editor, "deployer"), 9999, true, true),
        ("refused to someone else", refused(editor, "another"), 9999, true, false),
        ("refused to someone who may not edit policies", refused(other, "deployer"), 9999, true, false),
        ("moving", migration(editor, json!({})), 9999, true, true),
        ("moved by someone who may not edit policies", migration(other, json!({})), 9999, true, false),
        ("just moved", migration(editor, ended("name=other")), 80, true, true),
        ("moved long ago", migration(editor, ended("name=other")), 100, false, false),
        ("retired", migration(editor, ended("name=web")), 9999, true, true),
        ("only planned", only_planned, 9999, false, false),
        ("stuck", migration(editor, stalled), 9999, false, false),
        ("rolling", rolling, 9999, true, false),
    ] {
        let pairs = [
            [budget("app=web"), budget("name=web")],
            [policy(&[(80, "app=web")]), policy(&[(80, "name=web")])],
        ];
        for (versions, stays) in pairs.iter().zip([budget_stays, policy_stays]) {
            let cluster = tended(after(cluster.clone(), versions), versions[0].kind, second);
            let expected = if stays { "pinned app=web" } else { "name=web" };
            assert_eq!(in_force(&cluster, versions[0].kind), expected, "{story}: {}", versions[0].kind);
        }
    }
}

#[test]
fn a_policy_gets_its_wish_once_the_network_has_had_time_and_not_for_want_of_pods() {
    let pinned = after(shop(), &[policy(&[(80, "app=web")]), policy(&[(80, "app=site")])]);
    let spec = json!({"spec": {"replicas": 1, "template": {"metadata": {"labels": parse("app=web")}}}});
    let podless = pinned.clone().without(Kind::Pod, "web").and([object(Kind::ReplicaSet, "web", "", spec)]);
    let podless = tended(podless, Kind::NetworkPolicy, 1);
    let mut cluster = pinned.and([pod("web", "app=site")]);
    for (second, is_pinned) in [(10, true), (15, true), (16, false)] {
        cluster = tended(cluster, Kind::NetworkPolicy, second);
        assert_eq!(in_force(&cluster, Kind::NetworkPolicy) != "app=site", is_pinned, "at {second}");
    }
    assert_eq!(
        in_force(&tended(podless, Kind::NetworkPolicy, 30), Kind::NetworkPolicy),
        "pinned app in (site,web)"
    );
}

#[test]
fn a_new_pod_that_the_wish_would_have_is_covered_as_it_is_created() {
    let workload = object(Kind::Deployment, "web", "", json!({"spec": {"selector": selector("track=a")}}));
    let pinned = after(shop().and([workload]), &[budget("app=web"), budget("name=web")]);
    for (labels, labelled, selected) in [
        ("app=web,track=a", false, "pinned app=web"),
        ("name=other,track=a", false, "pinned app=web"),
        ("name=web,track=b", true, "pinned LABEL=true"),
        ("name=web,track=a", true, "pinned LABEL=true"),
    ] {
        let (cluster, added) = settle(pinned.clone(), |view| labels_for(view, &parse(labels), clock(1)));
        assert_eq!(
            (!added.unwrap().is_empty(), in_force(&cluster, Kind::PodDisruptionBudget).as_str()),
            (labelled, selected)
        );
    }
}

#[test]
fn a_write_that_changes_nothing_takes_a_selector_back_to_all_pods_and_no_other() {
    let all = budget("app").with(json!({"spec": {"selector": {"matchExpressions": null}}}));
    for (had, expected) in [(all, ""), (budget("app=web"), "pinned app=web")] {
        let pinned = after(shop(), &[had, budget("name=web")]);
        let same = pinned.get(Kind::PodDisruptionBudget, "d");
        assert!(Pin::of(&same).is_some());
        assert_eq!(in_force(&updated(pinned, &same, |_| Ok(Vec::new())), same.kind), expected);
    }
}
