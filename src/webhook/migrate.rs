//! Creates the SelectorMigration for an update and waits for it.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::Api;
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

use super::{Denied, Review};
use crate::api::{DependentAction, Phase, Spec, StatefulSetChange, Status, WorkloadRef, keys};
use crate::dependents::kinds::{DependentKind, installed};
use crate::dependents::pin::{self, refusal};
use crate::engine::cluster::{Failure, persistently, timed};
use crate::engine::{Driver, Propagation, Unfinished, View, Write, clock, pause, until};
use crate::labels::{Labels, Selector};
use crate::object::{Kind, Object, RESOURCE_VERSION, derived_name, digest};

const TTL_SECONDS: i32 = 3600;
/// An upgrade, its rollback and two more attempts at both stay within this.
const MOST_RETURNS: usize = 3;
const FLAP_WINDOW_SECONDS: i64 = 600;
const UNPIN_WAIT: Duration = Duration::from_secs(8);

fn workload_label(workload: &WorkloadRef) -> String {
    digest(&workload.to_string(), 16)
}

async fn history(review: &Review<'_>, workload: &WorkloadRef) -> Result<Vec<Object>, Failure> {
    let selector = Selector::label(keys::WORKLOAD, &workload_label(workload));
    review.cluster.list(Kind::SelectorMigration, Some(&review.cluster.namespace), &selector).await
}

fn is_unfinished(migration: &Object) -> bool {
    !Status::from(migration).is_finished()
}

pub async fn unfinished(review: &Review<'_>, workload: &WorkloadRef) -> Result<Option<Object>, Failure> {
    Ok(history(review, workload).await?.into_iter().find(is_unfinished))
}

/// Whether this very request has started a migration that was not aborted.
pub async fn has_been_started(review: &Review<'_>, workload: &WorkloadRef) -> Result<bool, Failure> {
    let is_its_own = |migration: &Object| {
        migration.annotation(keys::REQUESTED_VERSION) == Some(review.new.text(RESOURCE_VERSION))
            && migration.annotation(keys::REQUESTED_BY) == review.user.username.as_deref()
            && migration.selector() == review.new.selector()
            && Status::from(migration).phase != Some(Phase::Aborted)
    };
    Ok(history(review, workload).await?.iter().any(is_its_own))
}

/// A migration edits with our rights, so it may edit only what the requester could.
pub async fn limit_to_requester(review: &Review<'_>, spec: &mut Spec) -> Result<(), Failure> {
    let mut kinds = installed::kinds(&*review.cluster.directory().await?);
    kinds.retain(DependentKind::can_be_pinned);
    let rights = kinds.iter().map(|k| may_edit(review, k.kind));
    // Of a kind that is installed later, nothing is known.
    spec.dependent_policy.monitors = DependentAction::Block;
    for (kind, allowed) in kinds.iter().zip(futures::future::try_join_all(rights).await?) {
        kind.set_action(
            &mut spec.dependent_policy,
            if allowed { DependentAction::Update } else { DependentAction::Block },
        );
    }
    Ok(())
}

pub async fn may_edit(review: &Review<'_>, kind: Kind) -> Result<bool, Failure> {
    Ok(may(review, "patch", kind).await? || may(review, "update", kind).await?)
}

async fn may(review: &Review<'_>, verb: &str, kind: Kind) -> Result<bool, Failure> {
    let user = review.user.clone();
    let attributes = ResourceAttributes {
        namespace: Some(review.cluster.namespace.clone()),
        verb: Some(verb.into()),
        group: Some(kind.group().into()),
        resource: Some(kind.plural().into()),
        ..ResourceAttributes::default()
    };
    let spec = SubjectAccessReviewSpec {
        user: user.username,
        uid: user.uid,
        groups: user.groups,
        extra: user.extra,
        resource_attributes: Some(attributes),
        non_resource_attributes: None,
    };
    let question = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let (api, options) = (Api::all(review.cluster.client.clone()), Default::default());
    let answer = persistently(|| timed(api.create(&options, &question))).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

fn asks_the_same(migration: &Object, spec: &Spec) -> bool {
    let fields = |change: Option<StatefulSetChange>| {
        change.map(|change| StatefulSetChange { existing_claims: Default::default(), ..change })
    };
    let theirs = StatefulSetChange::deserialize(migration.at("/spec/statefulSet")).ok();
    Some(migration.selector()) == spec.selector && fields(theirs) == fields(spec.stateful_set.clone())
}

/// Two writers that disagree would relabel the pods back and forth for ever.
fn check_flapping(history: &[Object], spec: &Spec) -> Result<(), Denied> {
    let recent = |migration: &&Object| {
        let status = Status::from(*migration);
        let age = status.completion_time.map(|end| clock::now().as_second() - end.0.as_second());
        status.phase == Some(Phase::Complete)
            && status.strategy.is_some()
            && age.is_some_and(|age| age < FLAP_WINDOW_SECONDS)
    };
    let returns = history.iter().filter(recent).filter(|m| asks_the_same(m, spec));
    if returns.count() < MOST_RETURNS {
        return Ok(());
    }
    let mut writers: Vec<_> =
        history.iter().filter(recent).filter_map(|m| m.annotation(keys::REQUESTED_BY)).collect();
    writers.sort_unstable();
    writers.dedup();
    Err(Denied::for_good(format!(
        "the selector of {} is flapping: it was changed to this value {MOST_RETURNS} times in {} minutes, in updates by {}. Make the writers agree; `kubectl delete selmig -l {}={}` lifts the limit",
        spec.workload_ref,
        FLAP_WINDOW_SECONDS / 60,
        writers.join(" and "),
        keys::WORKLOAD,
        workload_label(&spec.workload_ref),
    )))
}

/// Named after the object that it replaces, so that concurrent requests agree on one migration.
fn migration(review: &Review<'_>, mut spec: Spec, old: &Object, earlier: usize) -> Object {
    let name = derived_name(old.name(), &digest(&format!("{}/{earlier}", old.uid()), 8));
    let mut migration = Object::named(Kind::SelectorMigration, &name);
    migration.set_label(keys::AUTOMATIC, Some("true"));
    migration.set_label(keys::WORKLOAD, Some(&workload_label(&spec.workload_ref)));
    migration.set_annotation(keys::REQUESTED_BY, review.user.username.as_deref());
    migration.set_annotation(keys::REQUESTED_VERSION, Some(review.new.text(RESOURCE_VERSION)));
    spec.ttl_seconds_after_finished = Some(TTL_SECONDS);
    migration.set("/spec", json!(spec));
    migration
}

/// Lets the workload's migration end, if it has one. Returns whether it had.
pub async fn outwait(review: &Review<'_>, workload: &WorkloadRef) -> Result<bool, Denied> {
    let (began, mut waited) = (Instant::now(), false);
    while let Some(running) = unfinished(review, workload).await? {
        if Instant::now() >= review.deadline {
            return Err(Denied::for_now(format!(
                "{running} is changing the selector of {workload} to {}; try again when it has finished",
                running.selector()
            )));
        }
        if !std::mem::replace(&mut waited, true) {
            tracing::info!("an update of {workload} waits for its migration to end");
        }
        pause(began).await;
    }
    Ok(waited)
}

/// So that the pins of the update's release outlast it.
pub async fn note_refusal(review: &Review<'_>, spec: &Spec) -> Result<(), Denied> {
    let now = clock::now().as_second();
    Ok(review
        .drive(|view| refusal::note(view, spec, review.user.username.as_deref().unwrap_or_default(), now))
        .await?)
}

/// Returns the name of the migration once the workload has the selector, or `None` once one to another
/// selector has ended.
pub async fn and_wait(review: &Review<'_>, spec: &Spec, old: &Object) -> Result<Option<String>, Denied> {
    let history = history(review, &spec.workload_ref).await?;
    let running = match history.iter().find(|migration| is_unfinished(migration)) {
        Some(running) => running.clone(),
        None => {
            check_flapping(&history, spec)?;
            match review
                .cluster
                .write(&Write::create(migration(review, spec.clone(), old, history.len())))
                .await
            {
                Err(Failure::Refused(refusal)) => return Err(Denied::for_good(refusal.message)),
                created => created?,
            }
        }
    };
    if !asks_the_same(&running, spec) {
        return outwait(review, &spec.workload_ref).await.map(|_| None);
    }
    wait(review, spec, running.name()).await?;
    Ok(Some(running.name().into()))
}

/// So that the client finds its dependents as it wrote them. They get there without us if not.
pub async fn await_unpinning(review: &Review<'_>, labels: &Labels) {
    let deadline = review.deadline.min(Instant::now() + UNPIN_WAIT);
    let step = |view: &_| pin::until_as_written(view, Some(labels), review.clock());
    Driver::new(&review.cluster).mirrored().finish(deadline, step).await.ok();
}

async fn wait(review: &Review<'_>, spec: &Spec, name: &str) -> Result<(), Denied> {
    let has_an_outcome = |view: &View| {
        let migration = view.get(Kind::SelectorMigration, name)?;
        let is_settled = migration.map(Status::from).is_none_or(|s| s.is_finished() || s.stalled().is_some());
        until(is_settled, String::new)?;
        if migration.is_none_or(|migration| Status::from(migration).phase != Some(Phase::Complete)) {
            view.confirm("a denial")?;
        }
        Ok(migration.cloned())
    };
    let version = match review.drive_on_mirrors(has_an_outcome).await {
        Err(Unfinished::Waiting(_)) => review.cluster.get(Kind::SelectorMigration, name).await?,
        outcome => outcome?,
    };
    let Some(migration) = version else {
        return Err(Denied::for_now(format!(
            "SelectorMigration {name} was deleted before it finished; try again"
        )));
    };
    let status = Status::from(&migration);
    let message =
        status.condition(crate::api::COMPLETE).map_or("no operator has started it yet", |c| &c.message);
    match (status.phase, status.stalled()) {
        (Some(Phase::Complete), _) => Ok(()),
        (Some(Phase::Aborted), _) => Err(Denied::for_good(format!("{migration}: {message}"))),
        (_, Some(stalled)) => {
            note_refusal(review, spec).await?;
            // The client is told no, so the change must not happen by itself later.
            let fate = match status.hand_over_time {
                None => review
                    .cluster
                    .write(&Write::delete(&migration, Propagation::Background))
                    .await
                    .map(|_| String::new())?,
                Some(_) => format!(" {migration} goes on once that is cured."),
            };
            Err(Denied::for_good(format!(
                "the selector can't be changed ({}): {message}{fate}",
                stalled.reason
            )))
        }
        _ => Err(Denied::for_a_moment(format!(
            "{migration} is still running ({message}); retry when it has finished"
        ))),
    }
}
