//! Finds the dependents that would lose the pods, and what each selector has to become.

use std::collections::{BTreeSet, HashSet};

use super::{DependentKind, KINDS, Site, unbridged};
use crate::api::{DependentAction, OrphanPolicy, PlannedDependent, Reason, keys};
use crate::labels::{self, Move, Selector, translate};
use crate::object::{Kind, Object, Pod, managed_fields};
use crate::plan::context::Context;
use crate::plan::snapshot::{Dependent, Edit};
use crate::plan::{Blocker, Progress, Query, bridge};

const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";

#[derive(Default)]
pub struct Survey {
    /// Those to edit.
    pub edits: Vec<Dependent>,
    pub planned: Vec<PlannedDependent>,
    pub blockers: Vec<Blocker>,
    pub warnings: Vec<String>,
}

struct Surveyor<'a> {
    cx: &'a Context<'a>,
    /// UIDs of the workload's pods, and of what may have made another since they were listed.
    own: HashSet<&'a str>,
    /// Each distinct set of labels among the pods and the template.
    moves: Vec<Move>,
    survey: Survey,
}

pub fn survey(cx: &Context) -> Progress<Survey> {
    let snapshot = cx.snapshot;
    if !snapshot.is_rolling() && snapshot.targets.iter().all(|t| t.change.is_empty()) {
        return Ok(Survey::default());
    }
    let query = |d: &DependentKind| {
        if d.crosses_namespaces { Query::OutlinesEverywhere(d.kind) } else { Query::Outlines(d.kind) }
    };
    cx.view.prefetch(KINDS.iter().map(query))?;
    let namespace = cx.namespace()?;
    let mut warnings = Vec::new();
    let mut found = Vec::new();
    for kind in &KINDS {
        let objects = match (cx.view.if_allowed(query(kind))?, kind.kind) {
            (Some(objects), _) => objects,
            // Rights are checked before existence, so this is also the answer where the kind is not installed.
            (None, Kind::PodMonitor) => cx.view.if_allowed(Query::Outlines(kind.kind))?.unwrap_or_default(),
            (None, _) => {
                warnings.push(format!(
                    "{} in other namespaces were not checked, for lack of the right to list them",
                    kind.kind.plural()
                ));
                cx.view.outlines(kind.kind)?
            }
        };
        let foreign = objects.iter().filter(|object| object.label(keys::MIGRATION).is_none());
        found.extend(foreign.map(|object| (kind, object, (kind.sites)(object, namespace))));
    }

    let pods = cx.source_pods()?;
    let template = snapshot.source.template_labels();
    let mut samples: BTreeSet<_> =
        pods.iter().filter(|pod| pod.is_live).map(|pod| pod.labels.clone()).collect();
    // A per-pod Service must follow even while its ordinal is scaled away.
    let named =
        found.iter().flat_map(|(.., sites)| sites).filter_map(|s| s.selector.match_labels.get(POD_NAME));
    let ordinals =
        named.filter(|name| name.rsplit_once('-').is_some_and(|(set, _)| set == snapshot.source.name()));
    samples.extend(ordinals.map(|name| labels::with(&template, POD_NAME, name)));
    samples.insert(template);
    let (relabeller, (bridge_key, bridge_value)) = (snapshot.relabeller(), bridge::term(cx));
    let moves = samples.iter().map(|labels| {
        let mut moved = relabeller.moved(labels::with(labels, bridge_key, bridge_value));
        // Replaced pods get a hash that nobody can have named yet.
        for hash in moved
            .after
            .iter_mut()
            .filter_map(|l| l.get_mut(keys::POD_TEMPLATE_HASH))
            .filter(|_| snapshot.is_rolling())
        {
            *hash = format!("{}-{hash}", cx.token);
        }
        moved
    });

    let makers = if snapshot.is_deployment() { cx.source_sets()? } else { vec![&snapshot.source] };
    let own = pods.iter().map(|pod| pod.uid.as_str()).chain(makers.iter().map(|maker| maker.uid())).collect();
    let mut surveyor =
        Surveyor { cx, own, moves: moves.collect(), survey: Survey { warnings, ..Survey::default() } };
    for (kind, object, sites) in &found {
        surveyor.examine(kind, object, sites)?;
    }
    Ok(surveyor.survey)
}

impl Surveyor<'_> {
    fn loses_pods(&self, site: &Site) -> bool {
        let covered = |labels| site.alternatives.iter().any(|other| other.matches(labels));
        self.moves.iter().any(|m| m.leaves(&site.selector) && !m.after.iter().all(covered))
    }

    fn examine(&mut self, kind: &DependentKind, object: &Object, sites: &[Site]) -> Progress {
        let local = object.namespace() == self.cx.snapshot.source.namespace();
        let name =
            if local { object.name().into() } else { format!("{}/{}", object.namespace(), object.name()) };
        let title = format!("{} {name}", kind.kind);
        if sites.iter().any(|site| self.moves.iter().any(|m| m.joins(&site.selector))) {
            self.survey.warnings.push(format!(
                "{title} does not select these pods now, and will once they have the new labels"
            ));
        }
        let losing: Vec<_> = sites.iter().filter(|site| self.loses_pods(site)).collect();
        let Some(first) = losing.first() else {
            return Ok(());
        };
        let field = format!("spec.dependentPolicy.{}", kind.policy_field);
        let loss = format!("{title} selects the pods by {} and would lose them", first.selector);
        let mut plan = |action, change| {
            self.survey.planned.push(PlannedDependent {
                kind: kind.kind.to_string(),
                name: name.clone(),
                action,
                change,
            });
        };
        let out_of_reach = !local || losing.iter().any(|site| site.shared);
        let blocker = match (kind.policy)(&self.cx.spec.dependent_policy) {
            DependentAction::Ignore => {
                plan(DependentAction::Ignore, format!("{} stops selecting the pods", first.selector));
                return Ok(());
            }
            _ if out_of_reach => kind.blocked.because(format!(
                "{loss}, and it reaches beyond this namespace, so it is not edited. Make it select the new labels as well, or set {field} to Ignore."
            )),
            DependentAction::Block => kind.blocked.because(format!(
                "{loss}. Set {field} to Update or Ignore, or make it select the new labels as well."
            )),
            DependentAction::Update => return self.update(kind, object, &losing, &field),
        };
        plan(DependentAction::Block, format!("{} would stop selecting the pods", first.selector));
        self.survey.blockers.push(blocker);
        Ok(())
    }

    fn update(&mut self, kind: &DependentKind, object: &Object, sites: &[&Site], field: &str) -> Progress {
        let edits: Vec<_> = sites.iter().map(|site| self.edit(kind, object, site)).collect();
        let changes: Vec<_> = edits.iter().map(|e| format!("{} -> {}", e.original, e.last)).collect();
        let mut action = DependentAction::Update;
        for edit in &edits {
            if let Some(harm) = self.harm(edit)? {
                action = DependentAction::Block;
                self.survey.blockers.push(Reason::DependentAmbiguous.because(format!(
                    "{object} selects the pods by {}, and following them to {} {harm}. Give it a selector that holds before and after the change, or set {field} to Ignore.",
                    edit.original, edit.last
                )));
            }
        }
        let planned = PlannedDependent {
            kind: kind.kind.to_string(),
            name: object.name().into(),
            action,
            change: changes.join("; "),
        };
        self.survey.planned.push(planned);
        if let Some(whole) = self.cx.find(&object.into())?.filter(|_| action == DependentAction::Update) {
            let managed_fields = whole.items(managed_fields::POINTER).to_vec();
            self.survey.edits.push(Dependent { identity: whole.into(), managed_fields, edits });
        }
        Ok(())
    }

    fn edit(&self, kind: &DependentKind, object: &Object, site: &Site) -> Edit {
        let original = unbridged(self.cx, object, site);
        let mut translation =
            translate(&original, kind.form, &self.moves, &self.cx.snapshot.relabeller().fallback());
        if translation.widened {
            let (key, value) = bridge::term(self.cx);
            translation.interim.match_labels.insert(key.into(), value.into());
        }
        Edit { pointer: site.pointer.clone(), original, interim: translation.interim, last: translation.last }
    }

    /// How the edit would change which pods are selected, if it would.
    fn harm(&self, edit: &Edit) -> Progress<Option<String>> {
        let stages = [&edit.interim, &edit.last];
        if edit.last.keys().any(|key| key == keys::POD_TEMPLATE_HASH) && self.cx.snapshot.is_rolling() {
            return Ok(Some("needs the hash of pods that don't exist yet, which InPlace would keep".into()));
        }
        let own_differ = self.moves.iter().any(|m| {
            let selected = edit.original.matches(&m.before);
            edit.interim.matches(&m.before) != selected
                || m.after.iter().any(|labels| stages.iter().any(|stage| stage.matches(labels) != selected))
        });
        if own_differ || edit.last.is_empty() {
            return Ok(Some("would select other pods of this workload than it does now".into()));
        }
        // Nobody else's pod has the bridge label.
        let all = [&edit.original, &edit.interim, &edit.last].into_iter();
        for stage in all.filter(|stage| !stage.match_labels.contains_key(keys::BRIDGE)) {
            for pod in self.cx.view.pods(stage.clone())?.iter().filter(|pod| self.is_somebody_elses(pod)) {
                let selected = edit.original.matches(&pod.labels);
                if stages.iter().any(|stage| stage.matches(&pod.labels) != selected) {
                    let verb = if selected { "drop" } else { "pick up" };
                    let owner = pod.controller().map_or("no controller (see orphanPolicy)".into(), |o| {
                        format!("{} {}", o.kind, o.name)
                    });
                    return Ok(Some(format!("would {verb} Pod {}, which belongs to {owner}", pod.name)));
                }
            }
        }
        Ok(None)
    }

    fn is_somebody_elses(&self, pod: &Pod) -> bool {
        let holder = pod.controller().map_or(&pod.uid, |owner| &owner.uid);
        let claimed_orphan = self.cx.spec.orphan_policy != OrphanPolicy::Retain
            && self.cx.snapshot.orphans.iter().any(|orphan| orphan.uid == *holder);
        let bridged = Selector::label(keys::BRIDGE, self.cx.token).matches(&pod.labels);
        let own = [&pod.uid, holder].iter().any(|uid| self.own.contains(uid.as_str()));
        pod.is_live && !own && !bridged && !claimed_orphan
    }
}
