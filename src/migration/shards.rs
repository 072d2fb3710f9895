//! Shards that a manifest for the whole Deployment would leave behind.

use crate::api::keys;
use crate::labels::Selector;
use crate::object::{Object, TEMPLATE_LABELS, managed_fields};

/// The keys of its selector that a migration has given its pods and no deployer has taken over.
pub fn added_keys(deployment: &Object) -> Vec<String> {
    let is_tracked = !deployment.items(managed_fields::POINTER).is_empty();
    let keys = deployment.selector().match_labels.into_keys();
    keys.filter(|key| is_tracked && !managed_fields::is_key_owned(deployment, TEMPLATE_LABELS, key)).collect()
}

/// Its selector before it was split by keys that the manifest lacks, if it was.
fn unsplit(deployment: &Object, manifest: &Selector) -> Option<Selector> {
    let mut keys = added_keys(deployment);
    keys.retain(|key| !manifest.has_key(key));
    Some(deployment.selector().only(|key| !keys.contains(key)))
        .filter(|whole| !keys.is_empty() && !whole.is_empty())
}

/// Why the manifest of this name and selector must not be applied, if some of `others` are its shards.
/// `live` is `None` if the split has left no Deployment of that name.
pub fn left_behind<'a>(
    (name, selector): (&str, &Selector),
    live: Option<&Object>,
    others: impl Iterator<Item = &'a Object>,
) -> Option<String> {
    let whole = live.map_or(Some(selector.clone()), |live| unsplit(live, selector))?;
    let is_a_shard = |other: &&Object| {
        let is_a_users =
            other.name() != name && !other.is_deleting() && other.label(keys::MIGRATION).is_none();
        is_a_users && unsplit(other, selector).as_ref() == Some(&whole)
    };
    let shards = Vec::from_iter(others.filter(is_a_shard));
    let all = Vec::from_iter(live.into_iter().chain(shards.iter().copied()));
    let [first, rest @ ..] = all.as_slice() else { return None };
    let keys = Vec::from_iter(
        first.selector().match_labels.into_keys().filter(|key| !whole.match_labels.contains_key(key)),
    );
    let names = |all: &[&Object], between| Vec::from_iter(all.iter().map(|one| one.name())).join(between);
    (!rest.is_empty()).then(|| {
        format!(
            "Deployment {name} was split into shards that its manifests don't have, so {} would keep serving the old version. \
             Put the shards into the manifests (`reselect shard` with --manifests prints them, and Helm takes them over with --take-ownership), \
             or merge them first: `reselect migrate deploy/{} --merge-from {} --selector '{whole}' --remove {}{} --strategy InPlace -n {}`.",
            names(&shards, " and "),
            first.name(),
            names(rest, ","),
            keys.join(","),
            if live.is_some() { String::new() } else { format!(" --rename {name}") },
            first.namespace(),
        )
    })
}
