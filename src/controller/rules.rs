//! Says in each DependentRule's status whether it is in force, and has the webhook called for its kind.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Operator;
use crate::api::{Handling, READY, Rule, RuleStatus, stored_time};
use crate::dependents::kinds::{DependentKind, installed};
use crate::engine::cluster::{Cluster, Failure};
use crate::engine::{Directory, Driver, Progress, Query, View, Write, apply, clock};
use crate::object::{Kind, Object};

/// A new right shows in nothing that we watch, and an installer may reset the webhook's configuration.
const RECHECK: Duration = Duration::from_secs(10);
/// The chart's entry for the catalogue, and ours for the rules.
const HOOKS: [&str; 2] = ["catalogue.reselect.io", "rules.reselect.io"];

/// The kind's plural if it is installed, the reason, and the message.
async fn judge(
    cluster: &Cluster,
    directory: &Directory,
    object: &Object,
) -> Result<(Option<String>, &'static str, String), Failure> {
    let rule = match installed::read_rule(object) {
        Ok(rule) => rule,
        Err(why) => return Ok((None, "Invalid", why)),
    };
    let Some(served) = directory.served.iter().find(|served| installed::is_for(&rule, served)) else {
        return Ok((
            None,
            "KindNotInstalled",
            format!("the cluster has no kind {} in the group {:?}", rule.kind, rule.group),
        ));
    };
    let (kind, plural) = (served.with_rule(Value::Null), Some(served.plural.clone()));
    if rule.handling != Handling::Warn && !cluster.may_list(kind).await? {
        let cure = "Grant get, list, watch and patch in a ClusterRole labelled reselect.io/aggregate-to-operator=true";
        return Ok((
            plural,
            "KindUnreadable",
            format!("the operator may not list {}. {cure}", kind.resource()),
        ));
    }
    let whole =
        installed::kinds(directory).into_iter().find(|known| known.kind.resource() == kind.resource());
    let is_overruled = |whole: &Rule| {
        rule.keys.is_some() && rule.keys != whole.keys
            || rule.references.iter().any(|own| whole.references.first() != Some(own))
    };
    if rule.kind != "*" && whole.is_some_and(|whole| is_overruled(&whole.rule)) {
        let message = "a kind has one set of keys and one reference, and another rule has said which. Only this one's selectors count";
        return Ok((plural, "Overruled", message.into()));
    }
    let limit = match rule.handling == Handling::Follow && !cluster.may("patch", &kind.resource()).await? {
        true => ", but the operator may not patch them, so none is edited or pinned",
        false => "",
    };
    Ok((plural, READY, format!("migrations look at {}{limit}", kind.resource())))
}

async fn report(cluster: &Cluster, directory: &Directory, object: &Object) -> Result<(), Failure> {
    let (resource, reason, message) = judge(cluster, directory, object).await?;
    let earlier = RuleStatus::deserialize(object.at("/status")).unwrap_or_default();
    let status = if reason == READY { "True" } else { "False" };
    let was_out_of_force = earlier.is_out_of_force();
    let in_force_time =
        if was_out_of_force { Some(stored_time(clock::now())) } else { earlier.in_force_time };
    let unchanged = earlier.conditions.into_iter().find(|condition| condition.status == status);
    let ready = Condition {
        type_: READY.into(),
        status: status.into(),
        reason: reason.into(),
        message,
        observed_generation: Some(object.count("/metadata/generation")),
        last_transition_time: unchanged.map_or(stored_time(clock::now()), |c| c.last_transition_time),
    };
    let mut status = RuleStatus { resource, conditions: vec![ready], in_force_time };
    if status.is_out_of_force() {
        status.in_force_time = None;
    }
    let write = Write::edit(object, |object| object.set("/status", json!(status)));
    match write {
        Some(write) => cluster.write(&write.of_status()).await.map(drop),
        None => Ok(()),
    }
}

fn call_for_rules(view: &View, configuration: &str, pinnable: &[Kind]) -> Progress {
    let query = Query::Get(Kind::MutatingWebhookConfiguration, configuration.into());
    let Some(configuration) = view.if_allowed(query)?.and_then(<[_]>::first) else {
        return Ok(());
    };
    let mut hooks = configuration.items("/webhooks").to_vec();
    let Some(mut hook) = hooks.iter().find(|hook| hook["name"] == HOOKS[0]).cloned() else {
        return Ok(());
    };
    let rule = |kind: Kind| json!({"apiGroups": [kind.group()], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": [kind.plural()], "scope": "Namespaced"});
    let rules: Vec<_> = pinnable
        .iter()
        .map(|kind| rule(*kind))
        .filter(|rule| !crate::object::json::items(&hook, "/rules").contains(rule))
        .collect();
    let place = hooks.iter().position(|hook| hook["name"] == HOOKS[1]).unwrap_or(hooks.len());
    hooks.retain(|hook| hook["name"] != HOOKS[1]);
    if !rules.is_empty() {
        json_patch::merge(&mut hook, &json!({"name": HOOKS[1], "rules": rules}));
        hooks.insert(place, hook);
    }
    apply(Write::edit(configuration, |configuration| configuration.set("/webhooks", hooks)))
}

impl Operator {
    /// Returns whether there are any.
    async fn tend_rules(&self, cluster: &Cluster) -> Result<bool, Failure> {
        let directory = cluster.directory().await?;
        // First, so that a rule that says Ready is pinned too.
        if let Some(configuration) = &self.webhook_configuration {
            let mut pinnable = Vec::new();
            for DependentKind { kind, .. } in
                installed::kinds(&directory).into_iter().filter(DependentKind::can_be_pinned)
            {
                let has_a_rule = directory.rules.iter().any(|rule| rule.text("/spec/group") == kind.group());
                // A pin that the operator can't tend would never end.
                if has_a_rule
                    && matches!(kind, Kind::Custom(_))
                    && cluster.may_list(kind).await?
                    && cluster.may("patch", &kind.resource()).await?
                {
                    pinnable.push(kind);
                }
            }
            Driver::new(cluster).ask(|view| call_for_rules(view, configuration, &pinnable)).await?;
        }
        for rule in &directory.rules {
            report(cluster, &directory, rule).await?;
        }
        Ok(!directory.rules.is_empty())
    }

    pub(super) async fn run_rules(&self) {
        let cluster = self.cluster(self.namespace.as_deref().unwrap_or_default());
        let mut changes = self.cache.trust.subscribe();
        loop {
            let tended = self
                .tend_rules(&cluster)
                .await
                .inspect_err(|failure| tracing::debug!("can't tend the rules: {failure}"));
            if matches!(tended, Ok(false)) {
                changes.changed().await.ok();
            } else {
                tokio::time::timeout(RECHECK, changes.changed()).await.ok();
            }
        }
    }
}
