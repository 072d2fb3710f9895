//! Removes the temporary objects that carry a token. It goes by label alone, because the records that
//! could say more are among them.

use super::halt::{Progress, apply, until};
use super::request::Query;
use super::view::View;
use super::write::{Propagation, Write};
use crate::api::keys;
use crate::labels::Selector;
use crate::object::{Kind, Object, digest};

fn deletions(objects: &[Object]) -> impl Iterator<Item = Write> {
    objects.iter().filter(|o| !o.is_deleting()).map(|o| Write::delete(o, Propagation::Background))
}

/// Tells this migration's objects from any other's, and fits in a label.
pub fn token(migration_uid: &str) -> String {
    digest(migration_uid, 10)
}

/// The migration that a snapshot is of. One that was removed by force leaves its snapshot behind.
pub fn migration_of<'a>(view: &'a View, snapshot: &Object) -> Progress<Option<&'a Object>> {
    let Some(name) = snapshot.annotation(keys::MIGRATION_NAME) else { return Ok(None) };
    let migration = view.get(Kind::SelectorMigration, name)?;
    Ok(migration.filter(|migration| snapshot.label(keys::MIGRATION) == Some(&token(migration.uid()))))
}

pub fn sweep(view: &View, token: &str) -> Progress {
    let ours = Selector::label(keys::MIGRATION, token);
    let kinds = [Kind::Service, Kind::EndpointSlice, view.records()];
    view.prefetch(kinds.map(|kind| Query::List(kind, ours.clone())))?;
    let list = |kind| view.list(kind, ours.clone());
    apply(deletions(list(Kind::Service)?).map(Write::unguarded))?;
    for kind in [Kind::Service, Kind::EndpointSlice] {
        list(kind)?.iter().try_for_each(|left| until(false, || format!("Kubernetes to remove {left}")))?;
    }
    // Last, because these say that there is work left, and one may be a lock.
    apply(deletions(list(view.records())?))
}
