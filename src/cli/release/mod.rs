//! `plan -f` and `migrate -f`: a whole release at once.

mod carry;
mod earlier;
mod follow;
mod judging;
mod render;

use std::collections::BTreeSet;
use std::path::PathBuf;

pub use self::carry::{Manner, abort, carry_out, finish_earlier};
pub use self::judging::{ask, judge, judge_all, verdict};
pub use self::render::{counted, escaped, json, markdown, preamble, text};
use super::input::{self, Reading};
use super::{Connection, Error, Exit};
use crate::api::{ExistingClaims, Spec, Status};
use crate::engine::Halt;
use crate::object::{Kind, TEMPLATE_LABELS};
use crate::release::{Manifest, Manifests, Named, Options, Verdict, offline};

pub const MAX_PARALLEL: u16 = 4;

#[derive(clap::Args)]
#[command(mut_group("manifests", |group| group.conflicts_with_all(["workload", "selector", "set", "remove", "strategy", "max_surge", "max_unavailable"])))]
pub struct Files {
    #[command(flatten)]
    pub reading: Reading,
    /// Let what blocks on this object pass; may be repeated
    #[arg(long, value_name = "KIND/NAME", requires = "manifests")]
    accept: Vec<Named>,
    /// An object that your deploy prunes, though it has no mark of Helm, Argo CD or Flux; may be repeated
    #[arg(long, value_name = "KIND/NAME", requires = "manifests")]
    removed: Vec<Named>,
    /// Leave a StatefulSet's claims as they are when their template changes
    #[arg(long, requires = "manifests")]
    keep_claims: bool,
}

pub fn claims(are_kept: bool) -> ExistingClaims {
    if are_kept { ExistingClaims::Keep } else { ExistingClaims::Update }
}

impl Files {
    pub fn options(&self, base: Spec, max_parallel: u16) -> Options {
        let (accepted, removed) = (self.accept.clone(), self.removed.clone());
        Options { accepted, removed, ..Options::new(base, max_parallel.into(), claims(self.keep_claims)) }
    }

    pub async fn plan(&self, connection: &Connection, options: &Options) -> Result<Verdict, Error> {
        let manifests = self.reading.manifests(connection)?;
        let cluster = connection.connect().await?;
        let (mut verdict, mut finished) = (verdict(&cluster, &manifests, options).await?, Vec::new());
        for brought in manifests.iter().filter(|manifest| manifest.is_of(Kind::SelectorMigration)) {
            let (namespace, name) = (brought.namespace(&cluster.namespace), brought.text("/metadata/name"));
            let live = cluster.within(namespace).get(Kind::SelectorMigration, name).await?;
            finished.extend(live.filter(|live| Status::from(live).is_finished()).map(|_| (namespace, name)));
        }
        verdict.look_for_migrations(&manifests, &cluster.namespace, |namespace, name| {
            finished.contains(&(namespace, name))
        });
        Ok(verdict)
    }

    pub fn plan_offline(
        &self,
        from: &[PathBuf],
        connection: &Connection,
        options: &Options,
    ) -> Result<Verdict, Error> {
        let new = self.reading.manifests(connection)?;
        let old = input::read(from, self.reading.recursive, &new).map_err(Error::Other)?;
        let namespace = connection.namespace.as_deref().unwrap_or("default");
        let all = Manifests::by_namespace(&new, Some(&old), namespace);
        if connection.namespace.is_none() {
            refuse_unplaced(&old, &new)?;
        }
        let mut outside = Verdict::default();
        outside.block_other_makers(&old, &new, namespace);
        let old = Vec::from_iter(old.into_iter().filter(|one| one.is_of(Kind::SelectorMigration)));
        // At the limits on input, there is no room for another copy of the pod specs.
        let is_needed = |one: &Manifest| {
            one.is_of(Kind::SelectorMigration) || one.json.pointer(TEMPLATE_LABELS).is_some()
        };
        let mut new = Vec::from_iter(new.into_iter().filter(is_needed));
        for template in new.iter_mut().filter_map(|one| one.json.pointer_mut("/spec/template/spec")) {
            template.take();
        }
        let are_several = all.len() > 1;
        let mut verdict =
            all.into_iter().try_fold(Verdict::default(), |all, one| match offline::plan(one, options) {
                Ok(verdict) => {
                    Ok(all.and(if are_several { verdict.naming_its_namespace() } else { verdict }))
                }
                Err(Halt::Block(blocker)) => Err(Error::Other(blocker.message)),
                Err(other) => {
                    Err(Error::Other(format!("the plan can't be made without a cluster: {other:?}")))
                }
            })?;
        verdict.blockers.extend(outside.blockers);
        verdict.accept(&options.accepted);
        verdict.look_for_migrations(&new, namespace, |own, name| {
            old.iter()
                .any(|earlier| (earlier.namespace(namespace), earlier.text("/metadata/name")) == (own, name))
        });
        Ok(verdict)
    }

    pub async fn migrate(
        &self,
        connection: &Connection,
        options: &Options,
        manner: &Manner,
    ) -> Result<Exit, Error> {
        let manifests = self.reading.manifests(connection)?;
        let cluster =
            super::stores::resuming(&connection.connect_for(manner.local).await?, &manifests).await?;
        let earlier = finish_earlier(&cluster, &manifests, manner).await?;
        let has_followed = !earlier.migrations.is_empty();
        if earlier.exit != Exit::Success || has_followed && manner.no_wait {
            return Ok(earlier.exit);
        }
        // The manifests may have changed since those were planned.
        let verdict = verdict(&cluster, &manifests, options).await?;
        let is_done = has_followed && verdict.blockers.is_empty() && !verdict.moves_anything();
        let carried =
            if is_done { earlier } else { earlier.and(carry_out(&cluster, &verdict, manner).await?) };
        carried.conclude(&cluster, manner, "Migrated. The new manifests can now be applied.").await
    }
}

/// An object that gains or loses its `metadata.namespace` would count as one that is removed and one that is new.
fn refuse_unplaced(old: &[Manifest], new: &[Manifest]) -> Result<(), Error> {
    let [old, new] = [old, new]
        .map(|all| BTreeSet::from_iter(all.iter().map(|one| (one.namespace("default"), one.title()))));
    let mut moved =
        old.difference(&new).map(|one| (one, &new)).chain(new.difference(&old).map(|one| (one, &old)));
    let is_unplaced = |((own, title), other): &(&(&str, String), &BTreeSet<(&str, String)>)| {
        let unplaced = ("default", title.clone());
        *own != "default" && other.contains(&unplaced) && old.contains(&unplaced) != new.contains(&unplaced)
    };
    match moved.find(is_unplaced) {
        Some(((own, title), _)) => Err(Error::Other(format!(
            "{title} is in namespace {own} on one side and in the default one on the other; pass -n with the namespace that the manifests are applied to"
        ))),
        None => Ok(()),
    }
}

/// A migration as it is printed for a repository. Argo CD finishes an earlier wave before it applies the Services.
pub fn for_git(mut migration: serde_json::Value) -> serde_json::Value {
    crate::object::json::set(&mut migration, "/metadata/annotations/argocd.argoproj.io~1sync-wave", "-1");
    migration
}
