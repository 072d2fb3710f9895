//! Keeps a command's migration and an operator's off one workload. Their locks are in different stores, and the
//! operator can't read the command's, so that one labels its sources too.

use super::context::Context;
use super::state::stored;
use crate::api::{Reason, WorkloadRef, keys};
use crate::engine::{Progress, Query, Store, View, Write, apply, together};
use crate::labels::Selector;
use crate::object::{Kind, Object};
use crate::workload::WORKLOADS;

/// Blocks if a migration of the other store has this workload.
pub fn check(view: &View, workload: &WorkloadRef) -> Progress {
    let message = match view.store {
        Store::ConfigMaps => {
            let lock = view.if_allowed(Query::Get(Kind::ControllerRevision, stored::lock_name(workload)))?;
            lock.and_then(<[_]>::first).map(|lock| {
                let name = lock.annotation(keys::MIGRATION_NAME).unwrap_or_default();
                format!("the operator's SelectorMigration {name} is already migrating {workload}. Wait for it, or abort it.")
            })
        }
        Store::Resources => {
            let live = view.get(workload.kind.into(), &workload.name)?;
            live.and_then(|live| live.label(keys::LOCKED)).map(|_| {
                format!("a reselect command is migrating {workload} with no operator. Finish that with `reselect resume --all`; if `reselect status` shows none, remove the label {}.", keys::LOCKED)
            })
        }
    };
    message.map_or(Ok(()), |message| Err(Reason::MigrationInProgress.because(message).into()))
}

/// Before each step that leads to the hold. It labels before it looks, so of two that start at once, it sees the other.
pub fn keep(cx: &Context) -> Progress {
    if cx.view.store != Store::ConfigMaps {
        return Ok(());
    }
    let label =
        |source: &Object| Write::edit(source, |source| source.set_label(keys::LOCKED, Some(cx.token)));
    apply(cx.standing_sources()?.into_iter().filter_map(label).map(Write::unguarded))?;
    let named = |name: &String| WorkloadRef { name: name.clone(), ..cx.spec.workload_ref.clone() };
    together(cx.spec.sources().map(|name| check(cx.view, &named(name)))).map(drop)
}

/// A source that was deleted has taken the label along.
pub fn give_up(view: &View, token: &str) -> Progress {
    let kinds = WORKLOADS.into_iter().filter(|_| view.store == Store::ConfigMaps);
    let locked = together(kinds.map(|kind| view.list(kind, Selector::label(keys::LOCKED, token))))?;
    let unlabel = |source: &Object| Write::edit(source, |source| source.set_label(keys::LOCKED, None));
    apply(locked.into_iter().flatten().filter_map(unlabel).map(Write::unguarded))
}
