//! The flags that describe a migration, shared by `plan`, `migrate` and `shard`.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use k8s_openapi::jiff::SignedDuration;

use crate::api::{
    DependentAction, OnDeadline, OrphanPolicy, PodLabels, RollingUpdate, Spec, Strategy, StrategyType,
    WorkloadKind, WorkloadRef,
};
use crate::labels::{Labels, Selector};

#[derive(clap::Args)]
pub struct Change {
    /// deploy/NAME, sts/NAME or ds/NAME; a bare name is a Deployment
    #[arg(required = true, value_parser = workload)]
    workload: Option<WorkloadRef>,
    /// The whole new selector, as in `kubectl get -l`
    #[arg(short = 'l', long)]
    pub selector: Option<Selector>,
    /// More pod labels to add or change
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = labels)]
    set: Vec<Labels>,
    /// Pod labels to remove; old keys stay otherwise
    #[arg(long, value_name = "KEY,...", value_delimiter = ',')]
    remove: Vec<String>,
    /// RollingUpdate or InPlace [default: chosen from the change and the workload]
    #[arg(long, value_parser = choice::<StrategyType>)]
    strategy: Option<StrategyType>,
    /// Extra pods during a roll, as a count or a percentage [default: the Deployment's]
    #[arg(long, value_name = "N", value_parser = budget)]
    max_surge: Option<IntOrString>,
    /// Unavailable pods during a roll, as a count or a percentage [default: the Deployment's]
    #[arg(long, value_name = "N", value_parser = budget)]
    max_unavailable: Option<IntOrString>,
    #[command(flatten)]
    policy: Policy,
}

/// What holds for any workload, and so for each of a release.
#[derive(clap::Args)]
pub struct Policy {
    /// Retain, Adopt or Delete
    #[arg(long, value_name = "POLICY", default_value = "Retain", value_parser = choice::<OrphanPolicy>)]
    orphans: OrphanPolicy,
    /// Update, Block or Ignore
    #[arg(long, value_name = "POLICY", default_value = "Block", value_parser = choice::<DependentAction>)]
    network_policies: DependentAction,
    /// The same for mesh and CNI policies, and the kinds of DependentRules
    #[arg(long, value_name = "POLICY", default_value = "Block", value_parser = choice::<DependentAction>)]
    others: DependentAction,
    /// Labels for the temporary Deployment and the probe Service, where the cluster demands some
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = labels)]
    temporary_labels: Option<Labels>,
    /// How long it may make no progress, such as 600 or 10m
    #[arg(long, value_name = "TIME", default_value = "600", value_parser = seconds)]
    deadline: i32,
    /// Wait or Abort
    #[arg(long, value_name = "POLICY", default_value = "Wait", value_parser = choice::<OnDeadline>)]
    on_deadline: OnDeadline,
    /// How long Services, budgets and policies are kept from going back to the old labels [default: 720h]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    guard: Option<i32>,
}

impl Policy {
    pub fn spec(&self, workload: &WorkloadRef) -> Spec {
        let mut spec = Spec::of(workload.kind, &workload.name);
        spec.dependent_policy.others = self.others;
        spec.dependent_policy.network_policies = self.network_policies;
        (spec.progress_deadline_seconds, spec.on_deadline) = (self.deadline.max(1), self.on_deadline);
        (spec.orphan_policy, spec.guard_seconds) = (self.orphans, self.guard);
        spec.temporary_labels = self.temporary_labels.clone().unwrap_or_default();
        spec
    }
}

impl Change {
    pub fn spec(&self) -> Spec {
        let mut spec = self.policy.spec(&self.workload.clone().unwrap_or_default());
        let pod_labels = PodLabels {
            set: self.set.clone().into_iter().flatten().collect(),
            remove: self.remove.clone(),
            ..PodLabels::default()
        };
        let budgets = RollingUpdate {
            max_surge: self.max_surge.clone(),
            max_unavailable: self.max_unavailable.clone(),
        };
        let strategy = Strategy { kind: self.strategy, rolling_update: unless_default(budgets) };
        spec.selector = self.selector.clone();
        spec.pod_labels = unless_default(pod_labels);
        spec.strategy = unless_default(strategy);
        spec
    }
}

fn unless_default<T: Default + PartialEq>(value: T) -> Option<T> {
    (value != T::default()).then_some(value)
}

/// One of the API's own words, which may also be written `in-place`.
fn choice<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, serde_json::Error> {
    let capitalised = text.split('-').flat_map(|word| {
        let mut letters = word.chars();
        letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters)
    });
    serde_json::from_value(capitalised.collect::<String>().into())
}

pub fn labels(text: &str) -> Result<Labels, String> {
    let selector = text.parse::<Selector>().ok().filter(|selector| selector.match_expressions.is_empty());
    selector.map(|selector| selector.match_labels).ok_or_else(|| "write key=value".into())
}

fn budget(text: &str) -> Result<IntOrString, String> {
    match text.strip_suffix('%').unwrap_or(text).parse::<u16>() {
        Ok(_) if text.ends_with('%') => Ok(IntOrString::String(text.into())),
        Ok(count) => Ok(IntOrString::Int(count.into())),
        Err(_) => Err("write a count such as 2 or a percentage such as 25%".into()),
    }
}

pub fn seconds(text: &str) -> Result<i32, String> {
    let span = text.parse::<SignedDuration>().ok().map(|span| span.as_secs());
    let seconds = text.parse().ok().or(span).and_then(|seconds| i32::try_from(seconds).ok());
    seconds
        .filter(|seconds| *seconds >= 0)
        .ok_or_else(|| "write seconds such as 3600, or a time such as 90m or 1h".into())
}

/// Names go into URLs and into commands that we print.
pub fn dns_name(text: &str) -> Result<String, String> {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let valid = text.len() <= 253
        && text.starts_with(plain)
        && text.ends_with(plain)
        && text.chars().all(|c| plain(c) || "-.".contains(c));
    if valid { Ok(text.into()) } else { Err("a name has lower-case letters, digits, '-' and '.'".into()) }
}

pub fn workload(text: &str) -> Result<WorkloadRef, String> {
    let (kind, name) = text.split_once('/').unwrap_or(("deploy", text));
    let kind = match kind.to_lowercase().trim_end_matches(".apps") {
        "deploy" | "deployment" | "deployments" => WorkloadKind::Deployment,
        "sts" | "statefulset" | "statefulsets" => WorkloadKind::StatefulSet,
        "ds" | "daemonset" | "daemonsets" => WorkloadKind::DaemonSet,
        _ => return Err("write deploy/NAME, sts/NAME or ds/NAME".into()),
    };
    Ok(Spec::of(kind, &dns_name(name)?).workload_ref)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_is_refused_or_safe_in_a_path_and_a_command(text in r"(deploy/|sts/|ds/)?[a-cA0-2./;$ é%-]{0,8}") {
            if let Ok(WorkloadRef { name, .. }) = workload(&text) {
                prop_assert!(text.ends_with(&name) && crate::object::escape(&name) == name && !name.starts_with(['-', '.']));
            }
        }

        #[test]
        fn counts_and_times_mean_what_they_say(number in 0..60_000u16, noise in "[-%smh.e ]{0,3}") {
            let count = i32::from(number);
            prop_assert_eq!(budget(&number.to_string()), Ok(IntOrString::Int(count)));
            prop_assert_eq!(budget(&format!("{number}%")), Ok(IntOrString::String(format!("{number}%"))));
            prop_assert_eq!([number.to_string(), format!("{number}m")].map(|text| seconds(&text)), [Ok(count), Ok(60 * count)]);
            let noisy = format!("{noise}{number}{noise}");
            prop_assert!(seconds(&noisy).unwrap_or_default() >= 0 && (noise.is_empty() || budget(&noisy).is_err()));
        }
    }

    #[test]
    fn reads_workloads_as_kubectl_names_them() {
        for (text, expected) in [
            ("web", "Deployment web"),
            ("deployment.apps/a.b", "Deployment a.b"),
            ("STS/db", "StatefulSet db"),
            ("ds/x", "DaemonSet x"),
        ] {
            assert_eq!(workload(text).unwrap().to_string(), expected);
        }
        for text in ["pod/web", "deploy/", "deploy/..", "deploy/a/b", "deploy/a;b", "deploy/Web"] {
            assert!(workload(text).is_err(), "{text}");
        }
    }
}
