//! The little that an audit keeps of each object, so that a fleet fits in memory.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Deserialize;

use super::{Finding, Rule, Severity};
use crate::api::keys;
use crate::dependents::kinds::{DependentKind, local_sites};
use crate::labels::{Cohort, Form, Labels, Selector};
use crate::object::json::at;
use crate::object::{Kind, Object, TEMPLATE_LABELS};
use crate::release::{Manifest, Manifests, Mended, mend};
use crate::workload::WORKLOADS;

pub const DEPENDENTS: [Kind; 3] = [Kind::Service, Kind::PodDisruptionBudget, Kind::NetworkPolicy];
/// Groups that have a dot in their name, and no kind that makes pods.
const MAKE_NO_PODS: [&str; 4] = [".k8s.io", "reselect.io", "cert-manager.io", "istio.io"];
const MONITORS: [&str; 4] = ["ServiceMonitor", "PodMonitor", "PrometheusRule", "Probe"];

/// What a finding is about.
#[derive(Debug, Default)]
pub struct Subject {
    pub kind: String,
    pub name: String,
    pub namespace: String,
    /// `FILE:LINE`, for a manifest.
    origin: Option<String>,
    /// The rules that its annotation names.
    silenced: Option<String>,
}

impl Subject {
    fn of(object: &Object, origin: Option<&String>) -> Arc<Self> {
        Arc::new(Self {
            kind: object.text("/kind").into(),
            name: object.name().into(),
            namespace: object.namespace().into(),
            origin: origin.cloned(),
            silenced: object.annotation(keys::AUDIT_IGNORE).map(Into::into),
        })
    }

    /// `None` if its annotation silences the rule.
    pub fn finding(&self, severity: Severity, rule: Rule, message: String) -> Option<Finding> {
        let mut silenced = self.silenced.iter().flat_map(|list| list.split(',')).map(str::trim);
        let place = self.origin.as_deref().and_then(|origin| origin.rsplit_once(':'));
        (!silenced.any(|one| one == "all" || one == rule.id())).then(|| Finding {
            severity,
            rule,
            namespace: self.namespace.clone(),
            kind: self.kind.clone(),
            name: self.name.clone(),
            file: place.map(|(file, _)| file.into()),
            line: place.and_then(|(_, line)| line.parse().ok()),
            message,
            selector: None,
            command: None,
        })
    }
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// Pods with the same labels, running or yet to be made.
pub struct Maker {
    pub subject: Arc<Subject>,
    pub cohort: Cohort,
    /// For a workload.
    pub selector: Option<Selector>,
}

/// One selector of a Service, budget or policy.
pub struct Selecting {
    pub subject: Arc<Subject>,
    pub kind: Kind,
    pub pointer: String,
    pub form: Form,
    pub selector: Selector,
    pub is_peer: bool,
    /// It may mean pods of other namespaces.
    pub reaches_further: bool,
}

pub enum Entry {
    Maker(Maker),
    Selecting(Selecting),
    /// A ReplicaSet or pod that has no controller.
    Loose(Arc<Subject>, Kind, Labels),
}

impl Entry {
    pub fn namespace(&self) -> &str {
        match self {
            Self::Maker(Maker { subject, .. })
            | Self::Selecting(Selecting { subject, .. })
            | Self::Loose(subject, ..) => &subject.namespace,
        }
    }

    /// Nothing of a migration's own, nor a selector that is pinned.
    pub fn of(object: &Object, origin: Option<&String>) -> Vec<Self> {
        let (subject, kind) = (Subject::of(object, origin), object.kind);
        if object.label(keys::MIGRATION).is_some() && DEPENDENTS.contains(&kind)
            || object.annotation(keys::PIN).is_some()
        {
            return Vec::new();
        }
        if DEPENDENTS.contains(&kind) {
            let sites = local_sites(object).into_iter().map(|site| Selecting {
                subject: subject.clone(),
                kind,
                is_peer: site.is_peer(),
                reaches_further: site.shared || site.may_be_shared,
                pointer: site.pointer,
                form: site.form,
                selector: site.selector,
            });
            return sites.map(Self::Selecting).collect();
        }
        let labels = if kind == Kind::Pod { object.labels() } else { object.template_labels() };
        let is_handed_over = object.label(keys::MIGRATION).is_some() || object.is_deleting();
        let is_loose =
            matches!(kind, Kind::ReplicaSet | Kind::Pod) && origin.is_none() && object.owners().is_empty();
        let loose =
            (is_loose && !is_handed_over).then(|| Self::Loose(subject.clone(), kind, object.labels()));
        let selector = (WORKLOADS.contains(&kind) && !is_handed_over).then(|| object.selector());
        [Self::Maker(Maker { subject, cohort: Cohort::of("", labels), selector })]
            .into_iter()
            .chain(loose)
            .collect()
    }
}

/// One namespace.
#[derive(Default)]
pub struct Inventory {
    pub makers: Vec<Maker>,
    pub selecting: Vec<Selecting>,
    pub loose: Vec<(Arc<Subject>, Kind, Labels)>,
    pub invalid: Vec<Finding>,
    /// Whether it is a render, whose pods may get more labels as they run.
    pub is_rendered: bool,
    /// Whether it has something that may make pods, of labels that we don't know.
    pub may_lack_makers: bool,
}

impl Inventory {
    pub fn add(&mut self, entry: Entry) {
        match entry {
            Entry::Maker(maker) => self.makers.push(maker),
            Entry::Selecting(selecting) => self.selecting.push(selecting),
            Entry::Loose(subject, kind, labels) => self.loose.push((subject, kind, labels)),
        }
    }

    /// `namespace` is for the manifests that name none.
    pub fn of_render(render: &[Manifest], namespace: &str) -> Vec<Self> {
        let kinds = Vec::from_iter(DEPENDENTS.into_iter().filter_map(DependentKind::of));
        // A workload that names no namespace may land in one that others name, and the other way round.
        let workloads = render.iter().filter(|one| WORKLOADS.into_iter().any(|kind| one.is_of(kind)));
        let homes = BTreeSet::from_iter(workloads.map(|one| one.namespace(namespace)));
        let one = |manifests: Manifests| {
            let is_unplaced = homes.iter().any(|home| home.is_empty() != manifests.namespace.is_empty());
            let Mended { manifests, obstacles, .. } = mend(manifests, &Vec::from_iter(&kinds));
            let mut inventory = Self { is_rendered: true, ..Self::default() };
            for kind in WORKLOADS.into_iter().chain(DEPENDENTS).chain([Kind::CronJob]) {
                for object in manifests.of_kind(kind).into_values() {
                    let (title, origin) = (object.to_string(), manifests.origins.get(&object.to_string()));
                    let faults = obstacles.iter().filter(|obstacle| obstacle.object == title);
                    inventory.invalid.extend(faults.filter_map(|fault| {
                        Subject::of(&object, origin).finding(
                            Severity::High,
                            Rule::InvalidSelector,
                            fault.message.clone(),
                        )
                    }));
                    Entry::of(&object, origin).into_iter().for_each(|entry| inventory.add(entry));
                }
            }
            inventory.may_lack_makers = inventory.makers.is_empty() || is_unplaced;
            let here = render.iter().filter(|manifest| manifest.namespace(namespace) == manifests.namespace);
            here.for_each(|manifest| inventory.add_other_maker(manifest));
            inventory
        };
        Manifests::by_namespace(render, None, namespace).into_iter().map(one).collect()
    }

    /// Hooks, Jobs, bare pods and other projects' kinds.
    fn add_other_maker(&mut self, manifest: &Manifest) {
        if manifest.is_lasting() && WORKLOADS.into_iter().any(|kind| manifest.is_of(kind)) {
            return;
        }
        let (kind, group) =
            (manifest.text("/kind"), manifest.text("/apiVersion").split('/').next().unwrap_or_default());
        let pointer = if manifest.is_of(Kind::Pod) { crate::object::LABELS } else { TEMPLATE_LABELS };
        match Labels::deserialize(at(&manifest.json, pointer)) {
            Ok(labels) => {
                let subject = Subject {
                    kind: kind.into(),
                    name: manifest.text("/metadata/name").into(),
                    ..Subject::default()
                };
                self.makers.push(Maker {
                    subject: subject.into(),
                    cohort: Cohort::of("", labels),
                    selector: None,
                })
            }
            Err(_) => {
                let is_known =
                    MAKE_NO_PODS.iter().any(|end| group.ends_with(end)) || MONITORS.contains(&kind);
                self.may_lack_makers |= group.contains('.') && !is_known
            }
        }
    }
}
