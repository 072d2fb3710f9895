//! `reselect hook`: the template with which a chart brings its own migration.

mod edited;
mod history;
pub mod job;
mod own_objects;
mod revision;
mod tidy;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::output::print;
use super::rights::{self, Need};
use super::{Error, Exit};
use crate::api::WorkloadKind;
use crate::engine::Store;
use crate::engine::cluster::split_resource;

/// How many revisions before and after its own the Job may reach.
const REVISIONS: u32 = 20;
const EDIT: &[&str] = &["get", "watch", "patch"];
/// What a migration uses only where a release has it.
const FOR_ANY_RELEASE: [Need; 8] = [
    ("poddisruptionbudgets.policy", EDIT),
    ("networkpolicies.networking.k8s.io", EDIT),
    ("horizontalpodautoscalers.autoscaling", EDIT),
    ("cronjobs.batch", &["get", "list", "patch"]),
    ("jobs.batch", &["get", "list", "create"]),
    ("persistentvolumeclaims", &["get", "list", "patch"]),
    ("resourcequotas", &["list"]),
    ("events", &["create"]),
];

#[derive(clap::Args)]
#[command(after_help = "Example:
  reselect hook --image registry.example/reselect:0.1.0 --template deployment.yaml > chart/templates/reselect.yaml

The chart's users then run plain `helm upgrade`. The value reselect.enabled=false turns the hook off.")]
pub struct Args {
    /// An image of reselect that the chart's users can pull
    #[arg(long, value_parser = image)]
    image: String,
    /// A file in the chart's templates/ with a workload: the hook then runs only when such a selector changes
    #[arg(long, value_name = "FILE", value_parser = file)]
    template: Vec<String>,
}

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c))
}

fn file(text: &str) -> Result<String, &'static str> {
    let name = text.rsplit_once("templates/").map_or(text, |(_, name)| name);
    is_plain(name)
        .then(|| name.into())
        .ok_or("write a file's path within templates/, such as deployment.yaml")
}

fn image(text: &str) -> Result<String, &'static str> {
    is_plain(text).then(|| text.into()).ok_or("write an image as REGISTRY/NAME:TAG or REGISTRY/NAME@DIGEST")
}

/// A line for each resource.
fn rules<'a>(needs: impl IntoIterator<Item = &'a Need>) -> String {
    let mut all = BTreeMap::<_, BTreeSet<&str>>::new();
    needs.into_iter().for_each(|(resource, verbs)| all.entry(*resource).or_default().extend(*verbs));
    let line = |(resource, verbs)| {
        let (group, plural, part) = split_resource(resource);
        let name = if part.is_empty() { plural.into() } else { format!("{plural}/{part}") };
        format!(
            "  - {{apiGroups: [{}], resources: [{name}], verbs: [{}]}}\n",
            json!(group),
            Vec::from_iter(verbs).join(", ")
        )
    };
    all.into_iter().map(line).collect()
}

fn template(Args { image, template }: &Args) -> String {
    let always = [
        &rights::ALWAYS,
        rights::for_store(Store::ConfigMaps),
        rights::for_workload(WorkloadKind::Deployment),
        &FOR_ANY_RELEASE,
    ];
    let rare = [WorkloadKind::StatefulSet, WorkloadKind::DaemonSet].map(|kind| {
        format!("  {{{{- if $has.{kind:?} }}}}\n{}  {{{{- end }}}}\n", rules(rights::for_workload(kind)))
    });
    include_str!("template.yaml")
        .replace("RULES\n", &(rules(always.into_iter().flatten()) + &rare.concat()))
        .replace("REVISIONS", &REVISIONS.to_string())
        .replace("IMAGE", image)
        .replace("FILES", &template.iter().map(|file| format!(" {}", json!(file))).collect::<String>())
}

pub fn run(args: &Args) -> Result<Exit, Error> {
    print(template(args).trim_end()).map(|()| Exit::Success)
}
