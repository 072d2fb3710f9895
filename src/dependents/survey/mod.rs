//! Finds the dependents that would lose the pods, and what each selector has to become.

mod harm;
mod moves;
mod planned;
mod stranded;

use std::collections::HashSet;

use self::moves::Moves;
use super::bridge::Bridge;
use super::edits::{Dependent, Edit};
use super::kinds::installed::{self, Found, Unseen};
use super::kinds::{DependentKind, Site, is_seen_by_the_network, scope, sites};
use super::makers;
use super::pin::{Carrier, Joining, Mover, Pin, Stranded};
use crate::api::{DependentAction, DependentPolicy, PlannedDependent, Reason, Shard, Wish, keys};
use crate::engine::{Blocker, Progress};
use crate::labels::{self, Form, Selector, Stage, effect, translate};
use crate::object::{Identity, Kind, Object, Pod, json, managed_fields};
use crate::workload::Relabeller;

/// One of the workloads that the pods come from.
pub struct Origin<'a> {
    pub workload: &'a Object,
    pub pods: Vec<&'a Pod>,
    pub relabeller: Relabeller<'a>,
    /// The target that is still the same shard.
    pub continuation: Option<usize>,
}

/// One migration's pods, and the labels that they are to get.
pub struct Relabelling<'a> {
    pub bridge: Bridge<'a>,
    pub policy: &'a DependentPolicy,
    /// The second in which the rights of the policy's writer were checked.
    pub vetted: i64,
    /// From its release's plan.
    pub wishes: &'a [Wish],
    /// Dependents to leave as they are, as KIND/NAME.
    pub ignored: &'a [String],
    /// The first origin's.
    pub workload: &'a Object,
    pub relabeller: Relabeller<'a>,
    pub origins: Vec<Origin<'a>>,
    /// In a merge, the shards that stay as they are.
    pub untouched: Option<&'a [Shard]>,
    /// Whether the pods are replaced, or go to ReplicaSets with another hash.
    pub changes_hash: bool,
    /// Whether replacements may have been started already.
    pub has_replacements: bool,
    /// Whether the source is deleted. Blocking would then leave the pods without their controller.
    pub must_go_on: bool,
    pub pods: Vec<&'a Pod>,
    /// Whether other workloads and dependents may be about to change too.
    pub is_in_release: bool,
    /// UIDs of other pods, and of controllers whose pods, count as the workload's.
    pub own: Vec<&'a str>,
}

#[derive(Default)]
pub struct Survey {
    /// Those to edit.
    pub edits: Vec<Dependent>,
    pub pins: Vec<Joining>,
    pub stranded: Vec<Stranded>,
    /// Those that select the pods and are to keep them, whether or not that takes an edit.
    pub keeping: Vec<Identity>,
    pub planned: Vec<PlannedDependent>,
    pub blockers: Vec<Blocker>,
    pub warnings: Vec<String>,
    pub unseen: Unseen,
}

struct Surveyor<'a> {
    change: &'a Relabelling<'a>,
    /// UIDs of the workload's pods, and of what may have made another since they were listed.
    own: HashSet<&'a str>,
    moves: Moves,
    /// The selectors of the budgets that don't have the pods now.
    other_budgets: Vec<Selector>,
    has_a_budget: bool,
    /// The kinds whose action is Update.
    editable: Vec<Kind>,
    survey: Survey,
}

pub fn survey(change: &Relabelling) -> Progress<Survey> {
    let Relabelling { bridge, pods, .. } = change;
    let view = bridge.view;
    let Found { kinds, unseen } = installed::find(view, change.policy, |rule| !rule.selectors.is_empty())?;
    let (namespace, mut found) = (view.namespace(bridge.namespace)?, Vec::new());
    for (kind, objects) in &kinds {
        let foreign = objects.iter().filter(|object| {
            object.label(keys::MIGRATION).is_none() && !change.ignored.contains(&object.reference())
        });
        found.extend(foreign.map(|object| (kind, object, sites(object, &kind.rule, namespace))));
    }

    let moves = Moves::of(change, found.iter().flat_map(|(.., sites)| sites));
    let own = pods.iter().map(|pod| pod.uid.as_str()).chain(change.own.iter().copied()).collect();
    let budgets = found.iter().filter(|(kind, ..)| kind.kind == Kind::PodDisruptionBudget);
    let selectors = budgets.flat_map(|(.., sites)| sites).map(|site| site.selector.clone());
    let (own_budgets, other_budgets): (Vec<_>, Vec<_>) =
        selectors.partition(|selector| moves.all.iter().any(|m| selector.matches(&m.before)));
    let (has_a_budget, survey) = (!own_budgets.is_empty(), Survey { unseen, ..Survey::default() });
    let may_edit =
        |kind: &&DependentKind| kind.action(change.policy, change.vetted) == DependentAction::Update;
    let editable = kinds.iter().map(|(kind, _)| kind).filter(may_edit).map(|kind| kind.kind).collect();
    let mut surveyor = Surveyor { change, own, moves, other_budgets, has_a_budget, editable, survey };
    for (kind, object, sites) in &found {
        let rest = surveyor.pin_as_planned(object, surveyor.in_scope(sites)?)?;
        surveyor.examine(kind, object, &rest)?;
    }
    let mut survey = surveyor.survey;
    if !survey.edits.is_empty() {
        survey.warnings.extend(makers::unseen(view)?.into_iter().map(|kind| {
            format!(
                "the pod templates of {} were not checked, for lack of the right to list them",
                kind.plural()
            )
        }));
    }
    Ok(survey)
}

impl Surveyor<'_> {
    /// Without those that pick among the pods of some other Service.
    fn in_scope(&self, sites: &[Site]) -> Progress<Vec<Site>> {
        let mut kept = Vec::new();
        for site in sites {
            let scope = scope(self.change.bridge.view, site.within.as_deref())?;
            let mut stages = self.moves.all.iter().flat_map(|m| m.after.iter().chain([&m.before]));
            kept.extend(stages.any(|labels| scope.matches(labels)).then(|| site.clone()));
        }
        Ok(kept)
    }

    fn action(&self, kind: &DependentKind) -> DependentAction {
        kind.action(self.change.policy, self.change.vetted)
    }

    fn loses_pods(&self, kind: &DependentKind, site: &Site) -> bool {
        if site.expression.is_some() {
            return self
                .moves
                .all
                .iter()
                .any(|m| m.after.iter().any(|after| site.names_a_change(&m.before, after)));
        }
        // Eviction fails for a pod with two budgets, so one that another replaces must not follow.
        let others =
            if kind.kind == Kind::PodDisruptionBudget { &self.other_budgets } else { &site.alternatives };
        self.moves(site).iter().any(|m| m.leaves(&site.selector) && !m.is_covered(others, Stage::Migrated))
    }

    /// What the user has written for the site, if that selects its pods after the change.
    fn fitting_wish(&self, object: &Object, site: &Site) -> Option<Selector> {
        let pinned = Pin::of(object).and_then(|pin| pin.find(site)?.entry.wish().cloned());
        let wish = pinned.or_else(|| Selector::printed(&self.planned(object, site)?.to))?;
        effect(self.moves(site), &site.selector, &wish, Stage::Migrated).lost.is_empty().then_some(wish)
    }

    /// Has the migration join the site's pin, if the pods are among its own, or make one if it must.
    fn join(&mut self, object: &Object, site: &Site, needs_label: bool) {
        let pin = Pin::of(object);
        let entry = pin.as_ref().and_then(|pin| pin.find(site)).map(|pinned| pinned.entry);
        let has = |labels: &&labels::Labels| {
            site.selector.matches(labels) || entry.is_some_and(|e| e.has_member(labels))
        };
        let pods: Vec<_> = self.moves(site).iter().map(|m| &m.before).filter(has).collect();
        if pods.is_empty() || entry.is_none() && !needs_label {
            return;
        }
        let (Relabelling { bridge, workload, .. }, changes) = (self.change, self.changes(site));
        let mover = Mover {
            token: bridge.token.into(),
            selector: workload.selector(),
            changes,
            bridge_key: bridge.term().0,
            bridged: Vec::new(),
        };
        self.survey.pins.push(Joining {
            dependent: object.into(),
            pointer: site.pointer.clone(),
            selector: site.selector.clone(),
            members: mover.members(entry.map_or(&site.selector, |entry| &entry.had), &pods),
            needs_label,
            planned: None,
        });
    }

    fn examine(&mut self, kind: &DependentKind, object: &Object, sites: &[Site]) -> Progress {
        let local = object.namespace() == self.change.bridge.namespace;
        let name = match object.namespace() {
            elsewhere if !local && !elsewhere.is_empty() => format!("{elsewhere}/{}", object.name()),
            _ => object.name().into(),
        };
        let title = format!("{} {name}", kind.kind);
        let earlier = self.survey.stranded.len();
        for site in sites.iter().filter(|_| local && !self.change.is_in_release && !self.change.must_go_on) {
            self.survey.stranded.extend(self.stranded(kind, object, site)?);
        }
        let is_stranded = self.survey.stranded.len() > earlier;
        if is_stranded {
            let change =
                "already selects the new labels, so it is pinned to the pods until they have them".into();
            let (kind, name) = (kind.kind.to_string(), name.clone());
            self.survey.planned.push(PlannedDependent {
                kind,
                name,
                action: DependentAction::Update,
                change,
            });
        } else if sites.iter().any(|site| self.moves(site).iter().any(|m| m.joins(&site.selector))) {
            self.survey.warnings.push(format!(
                "{title} does not select these pods now, and will once they have the new labels"
            ));
        }
        sites.iter().filter(|_| local).for_each(|site| self.join(object, site, false));
        let losing: Vec<_> = sites.iter().filter(|site| self.loses_pods(kind, site)).collect();
        // Whoever wrote the wish had the right to, and asked for these pods.
        let is_asked_for = losing.iter().all(|site| self.fitting_wish(object, site).is_some());
        let policy = self.action(kind);
        let selects =
            sites.iter().any(|site| self.moves(site).iter().any(|m| site.selector.matches(&m.before)));
        let keeps = policy == DependentAction::Update || policy == DependentAction::Block && is_asked_for;
        if local && kind.can_be_pinned() && keeps && (selects || is_stranded) {
            self.survey.keeping.push(object.into());
        }
        let Some(first) = losing.first() else {
            return Ok(());
        };
        let (field, terms) = (
            kind.policy_field(self.change.policy),
            first.expression.clone().unwrap_or(first.selector.to_string()),
        );
        let loss = match first.expression {
            Some(_) => format!(
                "{title} has {terms:?} in {}, which names a label that changes",
                json::field(&first.pointer)
            ),
            None => format!(
                "{title} selects the pods by {terms} in {} and would lose them",
                json::field(&first.pointer)
            ),
        };
        let out_of_reach = !local || self.reach_other_namespaces(kind, object, &losing)?;
        let vanishing = losing.iter().find_map(|site| self.vanishing_shard(site)).map(ToString::to_string);
        let vanishing = vanishing.filter(|_| !self.change.must_go_on);
        let mut plan = |action, change| {
            self.survey.planned.push(PlannedDependent {
                kind: kind.kind.to_string(),
                name: name.clone(),
                action,
                change,
            });
        };
        let blocker = match policy {
            DependentAction::Ignore => {
                plan(DependentAction::Ignore, format!("{terms} stops selecting the pods"));
                return Ok(());
            }
            _ if vanishing.is_some() => kind.blocked().because(format!(
                "{loss}, as it is for {}, which goes away. Delete it or point it at a shard that stays, or set {field} to Ignore.",
                vanishing.unwrap_or_default()
            )),
            _ if out_of_reach => kind.blocked().because(format!(
                "{loss}, and it reaches beyond this namespace, so it is not edited. Make it select the new labels as well, or set {field} to Ignore."
            )),
            _ if !kind.can_follow() || losing.iter().any(|site| site.expression.is_some()) => kind.blocked().because(format!(
                "{loss}, and {}, so it is not edited. Change it yourself, or set {field} to Ignore.",
                kind.rule.because.as_deref().unwrap_or("its kind can't follow")
            )),
            DependentAction::Block if !is_asked_for && !self.change.must_go_on => kind.blocked().because(format!(
                "{loss}. {}, or make it select the new labels as well.", kind.permission(self.change.policy)
            )),
            _ => return self.update(kind, object, &losing, &field),
        };
        plan(DependentAction::Block, format!("{terms} would stop selecting the pods"));
        self.survey.blockers.push(blocker);
        Ok(())
    }

    fn update(&mut self, kind: &DependentKind, object: &Object, sites: &[&Site], field: &str) -> Progress {
        let (mut edits, mut changes, mut action) = (Vec::new(), Vec::new(), DependentAction::Update);
        for site in sites {
            let mut edit = self.edit(kind, object, site);
            if let Some(wished) = self.fitting_wish(object, site).map(|last| Edit { last, ..edit.clone() })
                && self.harm(site, &wished)?.is_none()
            {
                edit = wished;
            }
            let entry = Pin::of(object).and_then(|pin| Some(pin.find(site)?.entry.clone()));
            let is_pressed = self.change.is_in_release || self.change.must_go_on;
            let may_pin = entry.is_some() || kind.can_be_pinned() && is_pressed && !object.is_opted_out();
            let harm = self.harm(site, &edit)?;
            if may_pin && harm.is_some()
                || site.form == Form::Map && entry.is_some_and(|e| e.carrier != Carrier::Own)
            {
                self.join(object, site, true);
                changes
                    .push(format!("{} is pinned to its pods until one selector has them all", edit.original));
                continue;
            }
            if let Some(harm) = harm {
                action = DependentAction::Block;
                self.survey.keeping.retain(|kept| kept.uid != object.uid());
                self.survey.blockers.push(Reason::DependentAmbiguous.because(format!(
                    "{object} selects the pods by {}, and following them to {} {harm}. Give it a selector that holds before and after the change, or set {field} to Ignore.",
                    edit.original, edit.last
                )));
            }
            changes.push(format!("{} -> {}", edit.original, edit.last));
            edits.push(edit);
        }
        let planned = PlannedDependent {
            kind: kind.kind.to_string(),
            name: object.name().into(),
            action,
            change: changes.join("; "),
        };
        self.survey.planned.push(planned);
        if let Some(whole) = self
            .change
            .bridge
            .view
            .find(&object.into())?
            .filter(|_| action == DependentAction::Update && !edits.is_empty())
        {
            let managed_fields = whole.items(managed_fields::POINTER).to_vec();
            let is_copied =
                whole.kind == Kind::Service && is_seen_by_the_network(self.change.bridge.view, whole)?;
            self.survey.edits.push(Dependent { identity: whole.into(), managed_fields, edits, is_copied });
        }
        Ok(())
    }

    fn edit(&self, kind: &DependentKind, object: &Object, site: &Site) -> Edit {
        let original = self.change.bridge.without_term(object, site);
        let mut translation =
            translate(&original, site.form, self.moves(site), &self.change.relabeller.fallback());
        if translation.widened {
            let (key, value) = self.change.bridge.term();
            translation.interim.match_labels.insert(key.into(), value.into());
            // A sibling may be about to get the same label, but not the same selector.
            if self.change.is_in_release && kind.can_be_pinned() {
                translation.last =
                    translation.last.completed_by(&self.change.relabeller.fallback().match_labels.into());
            }
        }
        Edit { pointer: site.pointer.clone(), original, interim: translation.interim, last: translation.last }
    }
}
