//! The dependents that wait for their pods: listing them, and finishing them without an operator.

use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use super::change::workload;
use super::output::{age, one_line, print, table};
use super::{Error, Exit, traces};
use crate::controller::Operator;
use crate::dependents::pin::{self, Record, hooks};
use crate::engine::cluster::{Cluster, Failure};
use crate::engine::{Driver, Store};
use crate::object::{Kind, Object};

/// Enough for the network plugin's delay, and for the clean-up.
const PATIENCE: Duration = Duration::from_secs(30);
const STORES: [Store; 2] = [Store::Resources, Store::ConfigMaps];
const POLL: Duration = Duration::from_millis(200);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Waiting {
    namespace: String,
    kind: &'static str,
    name: String,
    /// `None` if a migration pinned it and its user has written nothing since.
    wish: Option<String>,
    waits_for: String,
    since: k8s_openapi::jiff::Timestamp,
}

/// Those of both stores.
async fn records(cluster: &Cluster, everywhere: bool) -> Result<Vec<Object>, Failure> {
    let (scope, mut all) = ((!everywhere).then_some(cluster.namespace.as_str()), Vec::new());
    for store in STORES {
        match cluster.list(store.records(), scope, &Record::any()).await {
            Err(Failure::Refused(_)) => {}
            records => all.extend(records?),
        }
    }
    Ok(all)
}

/// One for each pinned selector. Someone who may not read them sees none.
pub async fn list(cluster: &Cluster, everywhere: bool) -> Result<Vec<Waiting>, Failure> {
    let records = records(cluster, everywhere).await?;
    let mut all = Vec::new();
    for (stored, record) in records.iter().filter_map(|stored| Some((stored, Record::open(stored)?))) {
        let (kind, name) = (record.dependent.kind, &record.dependent.name);
        let Some(dependent) = Cluster::new(&cluster.client, stored.namespace()).get(kind, name).await? else {
            continue;
        };
        let Some(pin) = record.pin_of(&dependent) else { continue };
        all.extend(pin.sites(&dependent).into_iter().map(|site| site.entry).map(|entry| Waiting {
            namespace: stored.namespace().into(),
            kind: kind.name(),
            name: name.clone(),
            wish: entry.wish().map(ToString::to_string),
            waits_for: entry.stay.clone().map(|stay| stay.awaits).unwrap_or(match entry.wish() {
                Some(_) => "its pods to get these labels".into(),
                None => "the rest of the release".into(),
            }),
            since: k8s_openapi::jiff::Timestamp::from_second(entry.since).unwrap_or_default(),
        }));
    }
    Ok(all)
}

pub fn render(all: &[Waiting], with_namespace: bool) -> String {
    let skip = usize::from(!with_namespace);
    let rows = all.iter().map(|waiting| {
        let Waiting { namespace, kind, name, wish, waits_for, since, .. } = waiting;
        let pinned = format!("{}/{name}", kind.to_lowercase());
        let cells = [namespace, &pinned, wish.as_deref().unwrap_or("<none>"), waits_for, &age(*since)];
        cells.into_iter().skip(skip).map(one_line).collect()
    });
    let table = table(&["NAMESPACE", "PINNED", "NEW SELECTOR", "WAITS FOR", "AGE"][skip..], rows);
    format!("{table}\n\nEach keeps its pods meanwhile. {}", pin::WAY_OUT)
}

/// The kind in lower case and the name, from `service/web` and the like.
pub fn dependent(text: &str) -> Option<(String, &str)> {
    let (kind, name) = text.split_once('/').filter(|_| workload(text).is_err())?;
    let kind = match kind.to_lowercase().split('.').next()? {
        "svc" | "services" => "service".into(),
        "pdb" | "poddisruptionbudgets" => "poddisruptionbudget".into(),
        "netpol" | "networkpolicies" => "networkpolicy".into(),
        "selmig" | "selectormigration" | "selectormigrations" => return None,
        other => other.into(),
    };
    Some((kind, name))
}

/// Tends the namespace's pins until this dependent's is gone.
pub async fn finish(cluster: &Cluster, kind: &str, name: &str) -> Result<Exit, Error> {
    let is_named = |its_kind: &str, its_name: &str| its_kind.eq_ignore_ascii_case(kind) && its_name == name;
    let shown = [Kind::Service, Kind::PodDisruptionBudget, Kind::NetworkPolicy].map(Kind::name);
    let kind = shown.into_iter().find(|shown| shown.eq_ignore_ascii_case(kind)).unwrap_or(kind);
    let record = async || {
        let is_its = |record: Record| is_named(record.dependent.kind.name(), &record.dependent.name);
        Ok::<_, Failure>(
            records(cluster, false).await?.into_iter().find(|one| Record::open(one).is_some_and(is_its)),
        )
    };
    let kept_in = record().await?.map(|record| record.kind);
    let store = STORES.into_iter().find(|store| Some(store.records()) == kept_in).unwrap_or(cluster.store);
    // This process covers new pods while it runs, but can't answer for the webhook.
    if kept_in.is_some() {
        keep_up_brake(cluster, hooks::lift_brake).await;
    }
    let ended = async {
        let mut announced = false;
        loop {
            if record().await?.is_none() {
                keep_up_brake(cluster, hooks::watch_and_brake).await;
                print(&format!("{kind} {name} is not pinned"))?;
                return Ok(Exit::Success);
            }
            let mut own = list(cluster, false).await?;
            own.retain(|waiting| is_named(waiting.kind, &waiting.name));
            if !own.is_empty() && !std::mem::replace(&mut announced, true) {
                print(&render(&own, false))?;
            }
            tokio::time::sleep(POLL).await;
        }
    };
    let operator = Operator::of(&cluster.using(store));
    tokio::select! {
        exit = ended => exit,
        () = operator.run_pins() => Ok(Exit::Error),
    }
}

/// Gives a `--local` process the time to end the pins that its migration has satisfied.
pub async fn await_unpinning(cluster: &Cluster) {
    let operator = Operator::of(cluster);
    let step = |view: &_| pin::until_unpinned(view, None, operator.clock());
    Driver::new(cluster).finish(Instant::now() + PATIENCE, step).await.ok();
    keep_up_brake(cluster, hooks::watch_and_brake).await;
}

/// An operator that went down during a pin has left the webhook entry that refuses deploys.
async fn keep_up_brake(cluster: &Cluster, upkeep: hooks::Upkeep) {
    let hooks = if cluster.store == Store::Resources { traces::pod_hooks(cluster).await.ok() } else { None };
    for (name, namespace) in hooks.iter().flatten().filter(|(_, namespace)| *namespace == cluster.namespace) {
        let step = |view: &_| upkeep(view, name, namespace);
        if let Err(why) = Driver::new(cluster).finish(Instant::now() + PATIENCE, step).await {
            eprintln!(
                "warning: MutatingWebhookConfiguration {name} may still refuse deploys here while the operator is down: {why}"
            );
        }
    }
}

/// For a command that ends, where no operator tends its pins.
pub async fn warn_of_those_left(cluster: &Cluster) {
    let Ok(records) = cluster.list(Kind::ConfigMap, Some(&cluster.namespace), &Record::any()).await else {
        return;
    };
    for Record { dependent, .. } in records.iter().filter_map(Record::open) {
        let (kind, name) = (dependent.kind, one_line(&dependent.name));
        eprintln!(
            "warning: {kind} {name} has a selector of reselect's, which keeps the pods that it has but may miss new ones. `reselect resume {}/{name} -n {}` sees it through.",
            kind.name().to_lowercase(),
            cluster.namespace
        );
    }
}
