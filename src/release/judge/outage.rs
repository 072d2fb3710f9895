//! A Service that serves now, and for a while or for good would not.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use crate::engine::{Progress, View};
use crate::labels::{Cohort, Fate, Selector, Stage};
use crate::object::json::items;
use crate::object::{Kind, Object};
use crate::release::overlay::Manifests;
use crate::release::passage::{Passage, listed, makers};
use crate::release::{Named, cohorts};
use crate::workload::POD_SPEC;

/// What it takes to tell whether pods serve, besides their labels.
pub struct Serving<'a> {
    /// For each maker, the least time that one of its pods took to become ready.
    start_seconds: HashMap<String, i64>,
    /// The workloads, by kind and name.
    present: HashMap<String, &'a Object>,
    services: &'a [Object],
    written: BTreeMap<String, Object>,
}

fn containers(workload: &Object) -> impl Iterator<Item = &Value> {
    ["/containers", "/initContainers"].into_iter().flat_map(|list| items(workload.at(POD_SPEC), list))
}

/// No pod is ready before its probes begin.
fn probe_delay(workload: &Object) -> Option<i64> {
    let probes = containers(workload).flat_map(|c| [&c["startupProbe"], &c["readinessProbe"]]);
    probes.filter_map(|probe| probe["initialDelaySeconds"].as_i64()).max().filter(|seconds| *seconds > 0)
}

/// A port that goes by name reaches only the pods that have the name. Pods of unknown make are taken to.
fn answers(workload: Option<&Object>, port: &Value) -> bool {
    let (Some(workload), Some(name)) = (workload, port["targetPort"].as_str()) else { return true };
    containers(workload).flat_map(|container| items(container, "/ports")).any(|own| own["name"] == name)
}

impl<'a> Serving<'a> {
    pub fn read(view: &'a View, manifests: &Manifests, present: &[&'a Object]) -> Progress<Self> {
        let running = cohorts::running(view)?.into_iter();
        let fastest = running.filter_map(|(maker, pods)| {
            Some((maker, pods.iter().filter_map(|pod| pod.start_seconds).min()?))
        });
        Ok(Self {
            start_seconds: fastest.collect(),
            present: present.iter().map(|workload| (workload.to_string(), *workload)).collect(),
            services: view.list(Kind::Service, Selector::everything())?,
            written: manifests.of_kind(Kind::Service),
        })
    }

    fn now(&self, cohort: &Cohort) -> Option<&Object> {
        self.present.get(&cohort.maker).copied()
    }

    fn at_last<'p>(&'p self, passage: &Passage<'p>, cohort: &Cohort) -> Option<&'p Object> {
        passage.member(&cohort.maker).and_then(|member| member.wanted.as_ref()).or(self.now(cohort))
    }

    /// Whether it will have pods that last. One that the release scales to 0 counts, as that is plainly meant.
    fn will_run(&self, passage: &Passage, cohort: &Cohort) -> bool {
        let is_batch = cohort.maker.starts_with("Job ") || cohort.maker.starts_with("CronJob ");
        let is_idle =
            self.at_last(passage, cohort).is_some_and(|workload| workload.at("/spec/replicas") == 0);
        cohort.ready > 0 && cohort.fate != Fate::Arrives || !is_batch && !is_idle
    }

    /// Completes "likely for ...".
    fn likely_gap(&self, passage: &Passage, starting: &[&Cohort]) -> String {
        let seen = passage.had().into_iter().filter_map(|cohort| self.start_seconds.get(&cohort.maker)).min();
        let delays = starting.iter().map(|cohort| probe_delay(self.at_last(passage, cohort)?));
        match (seen.map(|seconds| (*seconds).max(1)), delays.min().flatten()) {
            (Some(seen), delay) if Some(seen) >= delay => {
                format!("about {seen} s, which is what its present pods took to start")
            }
            (_, Some(delay)) => format!("at least {delay} s, which is the delay of the new pods' probes"),
            _ => "5 to 30 s, as long as a pod takes to pull its image and start".into(),
        }
    }

    /// For one port, as it is and as it will be.
    fn on_port(&self, passage: &Passage, last: &Selector, [old, new]: [&Value; 2]) -> Option<String> {
        let (service, end) = (&passage.link.object, passage.effect(last, Stage::End));
        let mut had = passage.had();
        had.retain(|cohort| cohort.ready > 0 && answers(self.now(cohort), old));
        if had.is_empty() {
            return None;
        }
        let leaving = listed(&makers(had.iter().copied()));
        let mut selected = [end.kept, end.gained, end.arriving].concat();
        selected.retain(|cohort| self.will_run(passage, cohort));
        let serving =
            Vec::from_iter(selected.iter().copied().filter(|c| answers(self.at_last(passage, c), new)));
        if serving.is_empty() {
            return Some(match new["targetPort"].as_str() {
                _ if had.iter().all(|cohort| cohort.fate == Fate::Goes) => format!(
                    "{service} would be left with no pods, because the release removes {leaving}. Remove the Service too, or keep {leaving}."
                ),
                Some(name) if !selected.is_empty() => format!(
                    "{service} would send port {} to a port named {name}, which none of its pods will have. Correct that name.",
                    new["port"]
                ),
                _ => format!(
                    "{service} would leave {leaving} for pods that the release does not keep running. Correct its selector."
                ),
            });
        }
        let serves_throughout = |cohort: &&Cohort| {
            cohort.ready > 0 && cohort.is_in(last, Stage::Migrated) && answers(self.now(cohort), new)
        };
        if serving.iter().any(serves_throughout) {
            return None;
        }
        let cure = match new["targetPort"].as_str() {
            Some(name) if had.iter().all(|cohort| cohort.is_in(last, Stage::End)) => {
                format!(
                    "The pods that run now have no port named {name}, so let the Service name its number in this release."
                )
            }
            _ => format!("Start those pods in one release, and let the Service leave {leaving} in the next."),
        };
        let starting = listed(&makers(serving.iter().copied()));
        let may_be_renamed = |cohort: &&&Cohort| {
            let is_in_doubt = passage.member(&cohort.maker).is_none_or(|member| member.is_in_doubt);
            is_in_doubt && cohort.maker.starts_with("Deployment ") && starting.starts_with("Deployment ")
        };
        let rename = had.iter().find(may_be_renamed).map_or(String::new(), |Cohort { maker, .. }| {
            format!(
                " If the release only renames {maker} and your deploy prunes it, pass --removed {}.",
                Named::argument(maker)
            )
        });
        Some(format!(
            "{service} would have no ready pod until {starting} has started one, likely for {}. {cure}{rename}",
            self.likely_gap(passage, &serving)
        ))
    }

    /// With its cure. `last` is the selector that the Service ends on.
    pub fn outage(&self, passage: &Passage, last: &Selector) -> Option<String> {
        let live = self.services.iter().find(|service| service.name() == passage.link.object.name())?;
        let (old, new) =
            (live.items("/spec/ports"), self.written.get(live.name()).unwrap_or(live).items("/spec/ports"));
        let kept =
            new.iter().filter_map(|new| Some([old.iter().find(|old| old["port"] == new["port"])?, new]));
        [[&Value::Null; 2]].into_iter().chain(kept).find_map(|ports| self.on_port(passage, last, ports))
    }
}
