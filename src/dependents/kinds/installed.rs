//! The kinds that this cluster has, and their objects. One that can't be read is never taken for absent.

use std::borrow::Cow;

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::rule::{CATALOGUE, DependentKind};
use crate::api::{DependentAction, DependentPolicy, Handling, PolicyEntry, Reach, Reason, Rule, RuleStatus};
use crate::engine::{Blocker, Directory, Progress, Query, Served, Store, View};
use crate::object::json::child;
use crate::object::{Kind, Object};

const POLICY: &str = "/spec/dependentPolicy";
const ALWAYS: [Kind; 4] =
    [Kind::Service, Kind::PodDisruptionBudget, Kind::NetworkPolicy, Kind::HorizontalPodAutoscaler];

/// The spec of a DependentRule, or what is wrong with it.
pub fn read_rule(object: &Object) -> Result<Rule, String> {
    let rule = Rule::deserialize(object.at("/spec")).map_err(|why| why.to_string())?;
    match Kind::named(&rule.group, &rule.kind) {
        Some(kind) => Err(format!("reselect has its own code for {}", kind.plural())),
        None => rule.check().map(|()| rule),
    }
}

pub fn is_for(rule: &Rule, served: &Served) -> bool {
    rule.group == served.group && (rule.kind == served.kind || rule.kind == "*")
}

/// A later rule for a kind adds to the first, and can only make it stricter.
fn merged(mut first: Rule, later: &Rule) -> Rule {
    first.selectors.extend(later.selectors.iter().cloned());
    first.references.extend(later.references.iter().cloned());
    first.handling = first.handling.max(later.handling);
    first
}

/// The second from which the admission policy has applied this DependentRule. For one that it still skips,
/// later than any but a preview's.
fn checked_since(rule: &Object) -> i64 {
    let status = RuleStatus::deserialize(rule.at("/status")).unwrap_or_default();
    let created = rule.text("/metadata/creationTimestamp").parse().ok();
    let since = status.in_force_time.as_ref().map(|time| time.0).or(created).map_or(0, Timestamp::as_second);
    if status.is_out_of_force() { i64::MAX } else { since }
}

/// Calico's API server shows its policies once more, and only to those with rights on its tiers.
fn is_read_through_its_crd(served: &Served, directory: &Directory) -> bool {
    let is_its_crd = |other: &Served| other.group == "crd.projectcalico.org" && other.kind == served.kind;
    served.group == "projectcalico.org"
        && served.kind.ends_with("NetworkPolicy")
        && directory.served.iter().any(is_its_crd)
}

pub fn kinds(directory: &Directory) -> Vec<DependentKind> {
    let own = directory
        .rules
        .iter()
        .filter_map(|object| Some((Cow::Owned(read_rule(object).ok()?), checked_since(object))));
    // A release that had no rules checked no rights on custom kinds.
    let has_rules = |served: &&Served| Kind::named(&served.group, &served.kind) == Some(Kind::DependentRule);
    let first_check = directory.served.iter().find(has_rules).map_or(0, |served| served.since);
    let rules: Vec<_> = CATALOGUE.iter().map(|entry| (Cow::Borrowed(&entry.spec), 0)).chain(own).collect();
    let distinct = directory.served.iter().filter(|served| !is_read_through_its_crd(served, directory));
    let optional = distinct.filter_map(|served| {
        let own: Vec<_> = rules.iter().filter(|(rule, _)| is_for(rule, served)).collect();
        let ((first, _), later) = own.split_first()?;
        let rule = later.iter().fold(first.clone().into_owned(), |all, (rule, _)| merged(all, rule));
        let kind = served.with_rule(json!(rule));
        let since = own.iter().map(|(_, since)| *since).fold(served.since.max(first_check), i64::max);
        let since = if matches!(kind, Kind::Custom(_)) { since } else { 0 };
        (!ALWAYS.contains(&kind)).then_some(DependentKind { kind, rule: Cow::Owned(rule), since })
    });
    ALWAYS.into_iter().filter_map(DependentKind::of).chain(optional).collect()
}

/// Has each custom kind block that a new migration would let follow without naming it, unless its writer may edit that kind.
pub async fn withhold<E, F: Future<Output = Result<bool, E>>>(
    directory: &Directory,
    migration: &mut Object,
    may_edit: impl Fn(Kind) -> F,
) -> Result<(), E> {
    let policy = &DependentPolicy::deserialize(migration.at(POLICY)).unwrap_or_default();
    for known in kinds(directory).into_iter().filter(|known| matches!(known.kind, Kind::Custom(_))) {
        let is_implied = !policy.kinds.contains_key(&known.kind.resource());
        let follows = known.can_follow() && known.asked(policy) == DependentAction::Update;
        if is_implied && follows && !may_edit(known.kind).await? {
            migration.set(
                &child(&format!("{POLICY}/kinds"), &known.kind.resource()),
                json!(DependentAction::Block),
            );
        }
    }
    Ok(())
}

/// The directory that these manifests imply, where there is no cluster to ask.
pub fn implied_by<'a>(manifests: impl IntoIterator<Item = &'a Value>) -> Directory {
    let mut directory = Directory::default();
    for manifest in manifests {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|field| manifest[field].as_str().unwrap_or_default());
        let Some((group, version)) = api_version.split_once('/') else { continue };
        if Kind::named(group, kind) == Some(Kind::DependentRule) {
            directory.rules.push(Object::new(Kind::DependentRule, manifest.clone()));
        } else if directory.served.iter().all(|served| served.group != group || served.kind != kind) {
            let entry = CATALOGUE.iter().find(|entry| entry.spec.group == group && entry.spec.kind == kind);
            let plural = entry.and_then(|entry| entry.metadata.name.as_ref()?.split('.').next());
            directory.served.push(Served {
                group: group.into(),
                version: version.into(),
                kind: kind.into(),
                plural: plural.map_or(kind.to_lowercase() + "s", Into::into),
                // The catalogue's cluster-scoped kinds all block, and taking another for one only makes it reach further.
                is_namespaced: entry
                    .is_none_or(|e| e.spec.handling == Handling::Follow || !e.spec.references.is_empty())
                    || manifest["metadata"]["namespace"].is_string(),
                since: 0,
            });
        }
    }
    directory
}

/// What could not be looked at.
#[derive(Default)]
pub struct Unseen {
    pub warnings: Vec<String>,
    /// For a migration, which must not go on without. A preview only warns of these.
    pub blockers: Vec<Blocker>,
}

pub struct Found<'a> {
    pub kinds: Vec<(DependentKind, &'a [Object])>,
    pub unseen: Unseen,
}

fn crosses_namespaces(kind: &DependentKind) -> bool {
    let keys = kind.rule.keys.iter().any(|keys| keys.namespace.is_some() || keys.namespace_labels.is_some());
    let fields = kind.rule.selectors.iter().any(|f| {
        let paths = [&f.root_namespace, &f.namespace_selector, &f.namespace_names, &f.host];
        f.reach != Reach::Namespace || paths.iter().any(|path| path.is_some())
    });
    keys || fields || !kind.kind.is_namespaced()
}

/// The outlines of the objects of each kind that passes.
pub fn find<'a>(
    view: &'a View,
    policy: &DependentPolicy,
    wanted: impl Fn(&Rule) -> bool,
) -> Progress<Found<'a>> {
    let (directory, mut unseen) = (view.directory()?, Unseen::default());
    let mut all = kinds(directory);
    all.retain(|kind| kind.rule.handling != Handling::Warn && wanted(&kind.rule));
    let query = |d: &DependentKind| {
        if crosses_namespaces(d) { Query::OutlinesEverywhere(d.kind) } else { Query::Outlines(d.kind) }
    };
    view.prefetch(all.iter().map(query))?;
    let mut kinds = Vec::new();
    for kind in all {
        let name = if ALWAYS.contains(&kind.kind) { kind.kind.plural().into() } else { kind.kind.resource() };
        let lack = |scope| format!("{name}{scope} were not checked, for lack of the right to list them");
        let mut objects = view.if_allowed(query(&kind))?;
        if objects.is_none() && kind.kind.is_namespaced() {
            let here = Query::Outlines(kind.kind);
            objects = if ALWAYS.contains(&kind.kind) {
                Some(view.outlines(kind.kind)?)
            } else {
                view.if_allowed(here)?
            };
            unseen.warnings.extend(objects.map(|_| lack(" in other namespaces")));
        }
        // A command's user has no operator to grant a right to, and is told what is not known.
        let may_go_unseen = view.store == Store::ConfigMaps
            || kind.rule.policy == PolicyEntry::Monitors
            || kind.asked(policy) == DependentAction::Ignore;
        match objects {
            Some(objects) => kinds.push((kind, objects)),
            // An operator that is confined to one namespace could never read it.
            None if may_go_unseen || !kind.kind.is_namespaced() => unseen.warnings.push(lack("")),
            None => unseen.blockers.push(Reason::DependentBlocked.because(format!(
                "{}. Grant that in a ClusterRole labelled reselect.io/aggregate-to-operator=true, or set {} to Ignore.",
                lack(""),
                kind.policy_field(policy)
            ))),
        }
    }
    unseen.add_gaps(directory, wanted);
    Ok(Found { kinds, unseen })
}

impl Unseen {
    fn add_gaps(&mut self, directory: &Directory, wanted: impl Fn(&Rule) -> bool) {
        if directory.hides_rules {
            self.warnings.push("DependentRules were not read, for lack of the right to list them".into());
        }
        let mut rules: Vec<_> = CATALOGUE.iter().map(|entry| Cow::Borrowed(&entry.spec)).collect();
        for object in &directory.rules {
            match read_rule(object) {
                Ok(rule) => rules.push(Cow::Owned(rule)),
                Err(why) => self.warnings.push(format!("{object} is not in force: {why}")),
            }
        }
        let silent =
            rules.iter().filter(|rule| wanted(rule) && directory.silent_groups.contains(&rule.group));
        self.warnings.extend(silent.map(|rule| {
            format!("{} of {} was not checked, because that API does not answer", rule.kind, rule.group)
        }));
    }
}
