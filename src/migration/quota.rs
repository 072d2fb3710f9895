//! The room that ResourceQuotas leave.

use crate::api::Reason;
use crate::engine::{Blocker, Progress, Query, View, together};
use crate::labels::Selector;
use crate::object::{Kind, Object};
use crate::workload::quantity;

/// For the records and the further copies of as many migrations as start at once.
const AMPLE: i64 = 32;
const ALL_STORAGE: &str = "requests.storage";
/// In thousandths, like every quantity.
const GIBIBYTE: i128 = 1000 << 30;

fn query() -> Query {
    Query::List(Kind::ResourceQuota, Selector::everything())
}

/// Each limit on one of these resources: its quota, its name, and the most and the used in thousandths.
fn limits<'a, 'k>(view: &'a View, keys: &'k [String]) -> Progress<Vec<(&'a Object, &'k str, i128, i128)>> {
    let mut found = Vec::new();
    for quota in view.if_allowed(query())?.unwrap_or_default() {
        for key in keys {
            let [most, used] = ["/status/hard", "/status/used"].map(|part| quantity(&quota.at(part)[key]));
            found.extend(most.map(|most| (quota, key.as_str(), most, used.unwrap_or_default())));
        }
    }
    Ok(found)
}

/// How many more objects of one kind the tightest quota lets in.
pub struct Room<'a> {
    pub quota: &'a Object,
    key: String,
    most: i64,
    pub now: i64,
    /// Once the quota's controller has counted what was deleted.
    pub soon: i64,
}

pub fn room<'a>(view: &'a View, kind: Kind) -> Progress<Option<Room<'a>>> {
    let keys = [format!("count/{}", kind.resource()), kind.resource()];
    let Some((quota, key, most, used)) = limits(view, &keys)?.into_iter().min_by_key(|(_, _, most, _)| *most)
    else {
        return Ok(None);
    };
    let [most, used] = [most, used].map(|count| i64::try_from(count / 1000).unwrap_or(i64::MAX));
    let soon = most - view.outlines(kind)?.len() as i64;
    Ok(Some(Room { quota, key: key.into(), most, now: soon.min(most - used), soon }))
}

pub fn shortage(view: &View, needs: impl IntoIterator<Item = (Kind, usize)>) -> Progress<Option<Blocker>> {
    for (kind, need) in needs {
        if let Some(Room { quota, key, most, soon, .. }) =
            room(view, kind)?.filter(|room| room.soon < need as i64)
        {
            return Ok(Some(Reason::QuotaExceeded.because(format!(
                "{quota} has room for {} more {}, and the migration needs {need} at once for a while. Raise its {key} to {}.",
                soon.max(0),
                kind.plural(),
                most - soon + need as i64
            ))));
        }
    }
    Ok(None)
}

pub fn any(view: &View) -> Progress<bool> {
    Ok(view.if_allowed(query())?.is_some_and(|quotas| !quotas.is_empty()))
}

/// One on what makes up a workload's history, unless it has room for a copy of everything.
pub fn tight_on_history(view: &View) -> Progress<Option<&Object>> {
    let rooms =
        together([Kind::ReplicaSet, Kind::ControllerRevision, view.records()].map(|kind| room(view, kind)))?;
    Ok(rooms
        .into_iter()
        .flatten()
        .find(|room| room.soon < room.most - room.soon + AMPLE)
        .map(|room| room.quota))
}

/// Each that a new pod is charged to, and whether it is over its limit already.
pub fn on_pods(view: &View) -> Progress<Vec<(&Object, bool)>> {
    let is_of_pods = |key: &&String| {
        let is_computing = ["requests.", "limits."].iter().any(|start| key.starts_with(start));
        is_computing && *key != ALL_STORAGE || ["pods", "count/pods", "cpu", "memory"].contains(&key.as_str())
    };
    let quotas = view.if_allowed(query())?.unwrap_or_default().iter();
    let keys = quotas.filter_map(|quota| quota.at("/status/hard").as_object()).flat_map(|hard| hard.keys());
    let keys = Vec::from_iter(keys.filter(is_of_pods).cloned());
    Ok(limits(view, &keys)?.into_iter().map(|(quota, _, most, used)| (quota, used > most)).collect())
}

pub fn warning(view: &View) -> Progress<Option<String>> {
    let lack = "resourcequotas were not checked, for lack of the right to list them";
    Ok(view.if_allowed(query())?.is_none().then(|| lack.into()))
}

/// For claims that are to grow by so much, each with its storage class.
pub fn storage_blocker(view: &View, growth: &[(&str, i128)]) -> Progress<Option<Blocker>> {
    let key_of = |class: &str| format!("{class}.storageclass.storage.k8s.io/requests.storage");
    let keys = Vec::from_iter(growth.iter().flat_map(|(class, _)| [key_of(class), ALL_STORAGE.into()]));
    for (quota, key, most, used) in if keys.is_empty() { Vec::new() } else { limits(view, &keys)? } {
        let counted = growth.iter().filter(|(class, _)| key == ALL_STORAGE || key == key_of(class));
        let need = counted.fold(used, |sum, (_, more)| sum.saturating_add(*more));
        if need > most {
            return Ok(Some(Reason::QuotaExceeded.because(format!(
                "{quota} has no room for all the claims to grow. Raise its {key} to {}Gi.",
                need.saturating_add(GIBIBYTE - 1) / GIBIBYTE
            ))));
        }
    }
    Ok(None)
}
