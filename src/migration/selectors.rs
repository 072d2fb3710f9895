//! The steps that make the dependents follow the pods.

use std::collections::BTreeSet;

use super::contention;
use super::context::Context;
use super::state::{Note, Recording, Snapshot};
use crate::api::{OrphanPolicy, Reason, keys};
use crate::dependents::edits::Dependent;
use crate::dependents::evidence::Prober;
use crate::dependents::{self, Origin, Relabelling, Survey, evidence, pin};
use crate::engine::{Progress, Write, apply, apply_then};
use crate::object::{Identity, Kind, Object, Pod, SELECTOR};

pub fn survey(cx: &Context) -> Progress<Survey> {
    let snapshot = cx.snapshot;
    if !snapshot.is_rolling() && !snapshot.changes_labels() {
        return Ok(Survey::default());
    }
    let pods = cx.source_pods()?;
    let makers = if snapshot.is_deployment() { cx.source_sets()? } else { vec![&snapshot.source] };
    let source_of = |pod: &Pod| {
        makers.iter().find(|set| pod.is_controlled_by(set.uid())).map_or(0, |set| cx.source_of(set))
    };
    let origins = snapshot.sources().enumerate().map(|(index, workload)| Origin {
        workload,
        pods: pods.iter().copied().filter(|pod| !snapshot.merges() || source_of(pod) == index).collect(),
        relabeller: snapshot.relabeller(index),
        continuation: snapshot.continuation(index),
    });
    let is_current = |set: &&&Object| {
        set.replicas() > 0 || set.plain_template() == snapshot.source_at(cx.source_of(set)).plain_template()
    };
    let hashes =
        BTreeSet::from_iter(makers.iter().filter(is_current).map(|set| set.label(keys::POD_TEMPLATE_HASH)));
    let orphans = snapshot.orphans.iter().filter(|_| cx.spec.orphan_policy != OrphanPolicy::Retain);
    dependents::survey(&Relabelling {
        bridge: cx.bridge(),
        policy: &cx.spec.dependent_policy,
        vetted: cx.vetted,
        wishes: cx.spec.release.as_ref().map_or(&[], |release| &release.wishes),
        ignored: cx.spec.accepted(),
        workload: &snapshot.source,
        relabeller: snapshot.relabeller(0),
        origins: origins.collect(),
        untouched: snapshot.merges().then(|| snapshot.untouched()),
        changes_hash: snapshot.is_rolling() || snapshot.merges() && hashes.len() > 1,
        has_replacements: snapshot.is_rolling() && cx.status.replicas.is_some(),
        must_go_on: cx.status.hand_over_time.is_some(),
        own: makers
            .iter()
            .map(|maker| maker.uid())
            .chain(orphans.map(|orphan| orphan.uid.as_str()))
            .collect(),
        pods,
        is_in_release: cx.automatic,
    })
}

fn add<'a>(known: &mut Vec<Identity>, found: impl IntoIterator<Item = &'a Identity>) {
    for identity in found {
        if !known.contains(identity) {
            known.push(identity.clone());
        }
    }
}

/// Adds what is new in the survey to the snapshot.
pub fn take_in(snapshot: &mut Snapshot, survey: &Survey) {
    add(&mut snapshot.keeping, &survey.keeping);
    add(&mut snapshot.pinned, survey.pins.iter().map(|joining| &joining.dependent));
    add(&mut snapshot.pinned, survey.stranded.iter().map(|stranded| &stranded.dependent));
    for found in &survey.edits {
        snapshot.bridged = true;
        let is_it =
            |known: &Identity| (known.kind, &known.name) == (found.identity.kind, &found.identity.name);
        match snapshot.dependents.iter_mut().find(|known| is_it(&known.identity)) {
            None => snapshot.dependents.push(found.clone()),
            Some(known) if known.identity != found.identity => known.clone_from(found),
            Some(known) if found.edits.iter().all(|edit| known.edits.contains(edit)) => {}
            Some(known) => {
                known.edits.retain(|edit| found.edits.iter().all(|new| new.pointer != edit.pointer));
                known.edits.extend(found.edits.clone());
            }
        }
    }
}

/// Surveys again, because dependents come and go during a migration, and sees to all that can follow.
fn follow(cx: &Context) -> Recording<Survey> {
    let mut survey = survey(cx)?;
    if cx.status.hand_over_time.is_none() {
        survey.blockers.append(&mut survey.unseen.blockers);
    }
    pin::rescue(cx.view, cx.prober(), &survey.stranded, cx.clock())?;
    if let Some(late) = survey.edits.first().filter(|_| cx.snapshot.is_rolling() && !cx.snapshot.bridged) {
        return Err(Reason::DependentBlocked
            .because(format!(
                "{} {} began to select only the old pods after the migration started. Give it a selector that holds for old and new pods, or abort and start again.",
                late.identity.kind, late.identity.name
            ))
            .into());
    }
    cx.amend(|snapshot| take_in(snapshot, &survey))?;
    pin::join(cx.view, cx.prober(), &survey.pins, cx.clock())?;
    Ok(survey)
}

/// Returns the dependents that would lose the pods as they stand, unless one of them can't follow.
fn unblocked(survey: Survey) -> Recording<Vec<Dependent>> {
    survey.blockers.into_iter().next().map_or(Ok(survey.edits), |blocker| Err(blocker.into()))
}

pub fn recheck(cx: &Context) -> Recording<Vec<Dependent>> {
    unblocked(follow(cx)?)
}

/// For a migration that has had nothing to bridge so far.
pub fn look_again(cx: &Context) -> Recording {
    recheck(cx)?;
    until_widening_seen(cx)?;
    Ok(confirm_if_late(cx)?)
}

/// Mostly the last checks have confirmed the dependents a moment ago.
fn confirm_if_late(cx: &Context) -> Progress {
    let held = cx.status.hand_over_time.as_ref().map_or(0, |time| time.0.as_second());
    if cx.now.as_second() > held + 1 { cx.view.confirm("a late look for dependents") } else { Ok(()) }
}

/// The release may just have taken a term off a Service. A probe that is made later shows that Kubernetes knows.
fn until_widening_seen(cx: &Context) -> Progress {
    let Snapshot { pinned, keeping, targets, .. } = cx.snapshot;
    if !cx.automatic || targets.iter().all(|target| target.change.retired().is_empty()) {
        return Ok(());
    }
    let left_alone = keeping.iter().filter(|one| one.kind == Kind::Service && !pinned.contains(one));
    let unmarked = cx.view.find_all(left_alone)?.into_iter().filter(|one| one.label(keys::MARKER).is_none());
    let occasion = String::from_iter(unmarked.map(|service| service.at(SELECTOR).to_string()));
    if !occasion.is_empty() {
        let prober = Prober { occasion: &occasion, ..cx.prober() };
        evidence::until_pods_seen_if_allowed(cx.view, prober, &cx.source_pods()?)?;
    }
    Ok(())
}

/// For a migration that waits its turn. Its dependents may be on the other's bridge, so it records nothing.
pub fn rescue(cx: &Context) -> Progress {
    pin::rescue(cx.view, cx.prober(), &survey(cx)?.stranded, cx.clock())
}

pub fn bridge(cx: &Context) -> Recording {
    apply(cx.bridge().entries(&recheck(cx)?)?)?;
    until_widening_seen(cx)?;
    cx.bridge().until_services_seen()?;
    Ok(confirm_if_late(cx)?)
}

/// Puts back on the bridge whatever another writer has taken off it, even if something else blocks.
pub fn keep_bridged(cx: &Context) -> Recording {
    let survey = follow(cx)?;
    for dependent in &survey.edits {
        if let (Some(object), Some(edit)) = (cx.view.find(&dependent.identity)?, dependent.edits.first()) {
            let note = Note::SelectorContended(contention::culprit(object, &edit.pointer));
            apply_then(cx.bridge().entries(&survey.edits)?, Some(note))?;
        }
    }
    unblocked(survey)?;
    Ok(cx.bridge().until_services_seen()?)
}

/// Gives each dependent its final selector, once the pod cache has the pods that it will select. One that
/// is refused stays on the bridge for now, so that the workload gets its controller back.
pub fn arrive(cx: &Context) -> Progress {
    evidence::until_pods_seen(cx.view, cx.prober(), &cx.target_pods()?)?;
    let exits = cx.bridge().exits(|edit| &edit.last)?;
    let mut allowed = Vec::new();
    for exit in exits {
        if cx.view.objections(std::slice::from_ref(&exit))?.is_empty() {
            allowed.push(exit);
        }
    }
    apply(allowed)?;
    cx.bridge().until_services_seen()
}

pub fn is_any_refused(cx: &Context) -> Progress<bool> {
    Ok(!cx.bridge().exits(|edit| &edit.last)?.is_empty())
}

/// Keeps those that were refused on the pods, new ones included, until they are allowed.
pub fn await_arrivals(cx: &Context) -> Progress {
    let exits = cx.bridge().exits(|edit| &edit.last)?;
    if !exits.is_empty() && cx.snapshot.bridge_hash.is_none() {
        let pods = cx.successor_pods()?.into_iter();
        apply(pods.filter_map(|pod| Write::pod_label(pod, keys::BRIDGE, Some(cx.token))))?;
    }
    apply(exits)?;
    cx.bridge().until_services_seen()
}

pub fn restore(cx: &Context) -> Progress {
    cx.bridge().until_markers_seen()?;
    apply(cx.bridge().exits(|edit| &edit.original)?)?;
    cx.bridge().until_services_seen()
}

/// The last checks see to the pins too, but a wait there has the workload paused and parked.
pub fn await_pins(cx: &Context) -> Recording {
    if cx.automatic || !cx.snapshot.pinned.is_empty() {
        recheck(cx)?;
    }
    Ok(())
}

/// So that a migration that is complete has left its dependents as their users wrote them. In automatic
/// mode the webhook waits for that, and no longer than its client can.
pub fn release_pins(cx: &Context) -> Progress {
    if cx.automatic {
        return Ok(());
    }
    pin::leave(cx.view, cx.token)?;
    if cx.spec.release.is_some() {
        return pin::until_unpinned(cx.view, None, cx.clock());
    }
    let mut targets = cx.snapshot.targets.iter();
    targets.try_for_each(|target| pin::until_unpinned(cx.view, Some(&target.change.new), cx.clock()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::dependents::kinds::selector_of;
    use crate::dependents::kinds::tests::with_custom;
    use crate::engine::memory::object;
    use crate::engine::{Directory, Served};
    use crate::labels::parse;
    use crate::migration::state::Input;
    use crate::migration::testing::{Story, pod, service, workload};

    /// The selectors that the dependents end on, and the reasons of the blockers.
    fn ends(story: &Story) -> String {
        let assessment = story.assessment();
        let edits = assessment.snapshot.unwrap().dependents.into_iter().flat_map(|dependent| dependent.edits);
        let reasons = assessment.blockers.iter().map(|blocker| blocker.reason.as_str().into());
        edits.map(|edit| edit.last.to_string()).chain(reasons).collect()
    }

    #[test]
    fn each_dependent_follows_blocks_or_is_left() {
        let by = |labels| json!({"matchLabels": parse(labels)});
        let budget =
            |selector| object(Kind::PodDisruptionBudget, "d", "", json!({"spec": {"selector": selector}}));
        let peers = |peers| {
            object(
                Kind::NetworkPolicy,
                "d",
                "",
                json!({"spec": {"podSelector": by("app=db"), "ingress": [{"from": peers}]}}),
            )
        };
        let peer = peers(json!([{"podSelector": by("app=web")}]));
        let listed =
            json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["api", "web"]}]});
        let theirs = |labels| pod("theirs", labels).under(Kind::ReplicaSet, "theirs");
        let idle = |labels| workload(Kind::Deployment, "idle", labels, 0);
        let job =
            |suspend| workload(Kind::Job, "job", "app=web", 0).with(json!({"spec": {"suspend": suspend}}));
        let (default, update) = (json!({}), json!({"networkPolicies": "Update"}));
        for (objects, policy, expected) in [
            (vec![service("d", "app=web")], &default, "app=site"),
            (vec![service("d", "app=db")], &default, ""),
            (vec![service("d", "app=web").with(json!({"spec": {"type": "ExternalName"}}))], &default, ""),
            (vec![service("d", "app=web")], &json!({"services": "Ignore"}), ""),
            (vec![service("d", "app=web")], &json!({"services": "Block"}), "DependentBlocked"),
            (vec![service("d", "app=web"), theirs("app=web")], &default, "DependentAmbiguous"),
            (vec![service("d", "app=web"), theirs("app=site")], &default, "DependentAmbiguous"),
            (vec![service("d", "app=web"), idle("app=web")], &default, "DependentAmbiguous"),
            (vec![service("d", "app=web"), idle("app=site")], &default, "DependentAmbiguous"),
            (vec![service("d", "app=web"), idle("app=db")], &default, "app=site"),
            (vec![service("d", "app=web"), job(true)], &default, "DependentAmbiguous"),
            (vec![service("d", "app=web"), job(false)], &default, "app=site"),
            (vec![budget(listed), theirs("app=api")], &default, "app in (api,site)"),
            (vec![budget(json!({}))], &default, ""),
            (vec![peer.clone()], &default, "NetworkPolicyBlocked"),
            (vec![peer], &update, "app=site"),
            (
                vec![peers(json!([{"podSelector": by("app=web")}, {"podSelector": by("app=site")}]))],
                &default,
                "",
            ),
            (
                vec![peers(json!([{"podSelector": by("app=web"), "namespaceSelector": {}}]))],
                &update,
                "NetworkPolicyBlocked",
            ),
        ] {
            let story = Story::in_place("app=site").without(Kind::Service, "web").and(objects.clone());
            assert_eq!(ends(&story.with_spec(json!({"dependentPolicy": policy}))), expected, "{objects:?}");
        }
    }

    #[test]
    fn a_custom_kind_follows_blocks_or_is_left() {
        let web = json!({"matchLabels": parse("app=web")});
        let istio =
            |namespace: &str| json!({"metadata": {"namespace": namespace}, "spec": {"selector": web}});
        let subset = |host: &str| json!({"spec": {"host": host, "subsets": [{"name": "a", "labels": parse("app=web")}]}});
        let peers = |namespace: &str, peers| json!({"metadata": {"namespace": namespace}, "spec": {"ingress": [{"fromEndpoints": peers}]}});
        let from = |namespace: &str| json!({"matchLabels": {"k8s:app": "web", "io.kubernetes.pod.namespace": namespace}});
        let caller = json!({"spec": {"http": [{"match": [{"sourceLabels": parse("app=web")}]}]}});
        let account = json!({"matchLabels": {"io.cilium.k8s.policy.serviceaccount": "batch"}});
        let calico = |text: &str| json!({"spec": {"selector": text}});
        let abroad = pod("abroad", "app=web").with(json!({"metadata": {"namespace": "other"}}));
        let (update, blocked) = (json!({"others": "Update"}), "DependentBlocked");
        for (resource, rest, more, policy, expected) in [
            ("authorizationpolicies", istio("shop"), None, &json!({}), blocked),
            ("authorizationpolicies", istio("shop"), None, &update, "app=site"),
            ("authorizationpolicies", istio("shop"), None, &json!({"others": "Ignore"}), ""),
            (
                "authorizationpolicies",
                istio("shop"),
                None,
                &json!({"kinds": {"authorizationpolicies.security.istio.io": "Update"}}),
                "app=site",
            ),
            ("authorizationpolicies", istio("other"), None, &update, ""),
            ("authorizationpolicies", istio("istio-system"), None, &update, blocked),
            ("peerauthentications", istio("istio-system"), None, &update, ""),
            ("destinationrules", subset("web"), Some(service("web", "app=web")), &update, "app=siteapp=site"),
            ("destinationrules", subset("web"), None, &update, blocked),
            ("destinationrules", subset("api.example.com"), None, &update, blocked),
            ("destinationrules", subset("db"), Some(service("db", "app=db")), &update, ""),
            ("destinationrules", subset("web.other.svc.cluster.local"), None, &update, ""),
            ("virtualservices", caller.clone(), None, &update, "app=site"),
            ("virtualservices", caller, Some(abroad), &update, blocked),
            ("gateways", json!({"spec": {"selector": parse("app=web")}}), None, &update, blocked),
            ("ciliumnetworkpolicies", peers("shop", json!([from("shop")])), None, &update, "app=site"),
            ("ciliumnetworkpolicies", peers("shop", json!([from("other")])), None, &update, ""),
            ("ciliumnetworkpolicies", peers("other", json!([from("shop")])), None, &update, blocked),
            ("ciliumnetworkpolicies", peers("other", json!([web])), None, &update, ""),
            ("ciliumnetworkpolicies", peers("shop", json!([web, {}])), None, &json!({}), ""),
            ("ciliumnetworkpolicies", peers("shop", json!([web, account])), None, &json!({}), blocked),
            ("ciliumclusterwide", json!({"spec": {"endpointSelector": web}}), None, &update, blocked),
            ("networkpolicies.crd", calico("has(tier) && app == 'web'"), None, &update, blocked),
            ("networkpolicies.crd", calico("tier == 'app' || apps == \"x\""), None, &update, ""),
            ("vmpodscrapes", istio("shop"), None, &json!({}), "app=site"),
            ("canaries", json!({"spec": {"targetRef": {"name": "web"}}}), None, &update, blocked),
            ("rollouts", json!({"spec": {"workloadRef": {"name": "other"}}}), None, &update, ""),
        ] {
            let mut story = Story::in_place("app=site").without(Kind::Service, "web").and(more);
            story.cluster = with_custom(story.cluster, resource, rest.clone()).0;
            assert_eq!(
                ends(&story.with_spec(json!({"dependentPolicy": policy}))),
                expected,
                "{resource}: {rest}"
            );
        }
    }

    #[test]
    fn a_kind_that_can_not_be_read_or_is_newer_than_the_spec_blocks() {
        let mut story = Story::in_place("app=site").without(Kind::Service, "web");
        story.cluster = with_custom(
            story.cluster,
            "servers",
            json!({"spec": {"podSelector": {"matchLabels": parse("app=web")}}}),
        )
        .0;
        let [mut unreadable, mut newer] =
            [0; 2].map(|_| story.with_spec(json!({"dependentPolicy": {"others": "Update"}})));
        unreadable.cluster.refuses.push("list servers");
        let served = story
            .cluster
            .offline
            .directory
            .served
            .iter()
            .map(|served| Served { since: 1, ..served.clone() })
            .collect();
        newer.cluster.offline.directory = Directory { served, ..Directory::default() }.into();
        for (story, says) in
            [(unreadable, "lack of the right to list"), (newer, "after this migration was written")]
        {
            assert!(story.assessment().blockers[0].message.contains(says), "{says}");
        }
    }

    #[test]
    fn in_a_release_a_shared_dependent_is_pinned_and_a_replaced_budget_is_left() {
        let budget = |name, labels| {
            object(
                Kind::PodDisruptionBudget,
                name,
                "",
                json!({"spec": {"selector": {"matchLabels": parse(labels)}}}),
            )
        };
        let sibling = pod("sibling", "app=web").under(Kind::ReplicaSet, "sibling");
        let opted_out = service("d", "app=web")
            .with(json!({"metadata": {"annotations": {"reselect.io/automatic": "disabled"}}}));
        for (objects, edits_pins_and_blockers) in [
            (vec![service("d", "app=web")], [1, 0, 0]),
            (vec![service("d", "app=web"), sibling.clone()], [0, 1, 0]),
            (vec![opted_out, sibling], [0, 0, 1]),
            (vec![budget("old", "app=web")], [1, 0, 0]),
            (vec![budget("old", "app=web"), budget("new", "app=site")], [0, 0, 0]),
        ] {
            let story = Story::in_place("app=site").without(Kind::Service, "web").and(objects);
            let input = Input { automatic: true, ..story.input() };
            let found =
                story.cluster.run(|view| survey(&Context::new(&input, view, &story.snapshot))).unwrap();
            assert_eq!([found.edits.len(), found.pins.len(), found.blockers.len()], edits_pins_and_blockers);
        }
    }

    #[test]
    fn a_selector_that_was_changed_first_gets_back_these_pods_and_no_others() {
        let theirs = |labels| pod("theirs", labels).under(Kind::ReplicaSet, "theirs");
        let story = Story::in_place("app=site");
        let stored = json!({"spec": story.spec, "status": {"plan": story.assessment().plan}});
        let blocked = object(Kind::SelectorMigration, "web", "", stored);
        let budget = |name, generation, selector: &str| {
            let selector: crate::labels::Selector = selector.parse().unwrap();
            let rest = json!({"metadata": {"generation": generation}, "spec": {"selector": selector}});
            object(Kind::PodDisruptionBudget, name, "", rest)
        };
        for (objects, expected) in [
            (vec![service("d", "app=site")], "app=web"),
            (vec![service("d", "app=db")], ""),
            (vec![service("d", "app=site"), theirs("app=site")], ""),
            (vec![service("d", "app=site"), theirs("app=web")], "app=web,pod-template-hash=1"),
            (vec![service("d", "app=site"), theirs("app=web,pod-template-hash=1")], ""),
            (vec![service("d", "app=site"), workload(Kind::Deployment, "idle", "app=site", 0)], ""),
            (
                vec![service("d", "app=site"), workload(Kind::Deployment, "idle", "app=web", 0)],
                "app=web,pod-template-hash=1",
            ),
            (vec![service("d", "app=site"), theirs("app=site"), blocked], ""),
            (vec![budget("d", 2, "app in (site,x)")], "app in (site,web,x)"),
            (vec![budget("d", 1, "app=site")], ""),
            (vec![budget("d", 2, "app=site"), budget("old", 1, "app=web")], ""),
        ] {
            let story = Story::in_place("app=site").without(Kind::Service, "web").and(objects.clone());
            let found = story.assessment().stranded.into_iter().map(|stranded| stranded.back.to_string());
            assert_eq!(found.collect::<String>(), expected, "{objects:?}");
        }
    }

    #[test]
    fn what_a_user_writes_to_a_bridged_service_survives_the_way_off() {
        let story = Story::in_place("app=site");
        let selector = |story: Story| selector_of(&story.cluster.get(Kind::Service, "web"));
        assert_eq!(selector(story.after(bridge)), parse("reselect.io/bridge=token"));
        for (found, forward, back) in [
            ("reselect.io/bridge=token", "app=site", "app=web"),
            ("app=web", "app=site", "app=web"),
            ("app=web,reselect.io/bridge=token", "app=site", "app=web"),
            ("tier=ui,reselect.io/bridge=token", "app=site,tier=ui", "app=web,tier=ui"),
            ("app=green", "app=green", "app=green"),
        ] {
            let story = story.and([service("web", found)]);
            assert_eq!(
                [story.after(arrive), story.after(restore)].map(selector),
                [forward, back].map(parse),
                "{found}"
            );
        }
    }
}
