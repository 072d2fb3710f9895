//! An update that changes a workload's selector, and the requests that could get in its way.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, timeout_at};

use super::deadline::OVERTIME;
use super::{Admitted, Denied, Review, Verdict, dependent, migrate};
use crate::api::{ExistingClaims, Spec, StatefulSetChange, WorkloadKind, keys};
use crate::dependents::pin;
use crate::engine::cluster::Failure;
use crate::engine::{Driver, View, Write, until};
use crate::labels::Selector;
use crate::migration::manifest::Update;
use crate::migration::{claims, shards, would_conflict};
use crate::object::{
    ANNOTATIONS, Kind, LABELS, Object, RESOURCE_VERSION, SELECTOR, TEMPLATE_LABELS, managed_fields,
};
use crate::workload::{TEMPLATE, stateful};

const FIELDS_WAIT: Duration = OVERTIME.saturating_sub(Duration::from_millis(500));

fn running(name: &str, workload: &Object) -> Denied {
    Denied::for_now(format!(
        "SelectorMigration {name} is changing the selector of {workload}; try again when it has finished"
    ))
}

/// Keeps the name free for the successor in the moment between the old workload and the new.
pub async fn create(review: &Review<'_>, kind: WorkloadKind) -> Verdict {
    // An ordinary deploy must not fail because we can't look.
    match migrate::unfinished(review, &Spec::of(kind, review.new.name()).workload_ref).await {
        Ok(Some(migration)) if migration.at("/status/step").is_string() => {
            Err(running(migration.name(), &review.new))
        }
        _ => {
            dependent::expect_pods(review).await;
            review.unchanged()
        }
    }
}

/// In place of a migration's name: the request waited for one that it did not ask for.
pub const OUTWAITED: &str = "outwaited";

/// Only for an object that has changed since the request found it, or this answer would be stored. The API server
/// then applies the client's request to the new one; but it would skip that for an answer that changes nothing.
fn start_over(mut object: Object, why: &str, warning: Option<String>) -> Verdict {
    object.set_annotation(keys::RETRY, Some(why));
    Ok(Admitted { object, warning })
}

/// A migration writes nothing to the workload in its last steps, nor if it is aborted early.
fn is_untouched(old: &Object, now: Option<&Object>) -> bool {
    now.is_some_and(|now| now.text(RESOURCE_VERSION) == old.text(RESOURCE_VERSION))
}

/// Whether the request is the deployer's, and says that the old selector is the one that it wants. An
/// apply names it. A patch that changes nothing is a rollback of what never arrived.
fn reasserts_selector(review: &Review<'_>, old: &Object) -> bool {
    let is_idle = ["/spec", LABELS, ANNOTATIONS].iter().all(|part| review.new.at(part) == old.at(part));
    review.new.items(managed_fields::POINTER).iter().any(|entry| {
        let owns_it = entry["manager"] == review.field_manager
            && entry.pointer("/fieldsV1/f:spec/f:selector").is_some();
        owns_it && (is_idle || entry["operation"] == "Apply")
    })
}

fn must_recreate(old: &Object, new: &Object) -> bool {
    Update { old, new }.must_recreate()
}

/// The selector of the manifest that the request comes from, if it is a deployer's. A patch that is worked out
/// by the client leaves a shard's terms in place.
fn manifests_selector(review: &Review<'_>, old: &Object) -> Option<Selector> {
    let new = &review.new;
    let applied =
        new.annotation(keys::LAST_APPLIED).filter(|text| Some(*text) != old.annotation(keys::LAST_APPLIED));
    if let Some(manifest) = applied.and_then(|text| text.parse().ok()) {
        return Some(Object::verbatim(new.kind, manifest).selector());
    }
    if new.selector() != old.selector() {
        return Some(new.selector());
    }
    // Nothing in such a patch of Helm's tells, but the other shards show whether its chart has them.
    let is_helms_patch = review.is_from_helm() && managed_fields::applier(new).is_none();
    is_helms_patch.then(Selector::everything)
}

async fn check_shards(review: &Review<'_>, old: &Object) -> Result<(), Denied> {
    let is_deployed = review.new.at(TEMPLATE) != old.at(TEMPLATE) || review.new.selector() != old.selector();
    let may_be_a_shard = old.kind == Kind::Deployment && is_deployed && !shards::added_keys(old).is_empty();
    let Some(selector) = manifests_selector(review, old).filter(|_| may_be_a_shard) else { return Ok(()) };
    let all = review.cluster.list(old.kind, Some(old.namespace()), &Selector::everything()).await?;
    let others = all.iter().filter(|other| other.release().is_none() || other.release() != old.release());
    shards::left_behind((old.name(), &selector), Some(old), others)
        .map_or(Ok(()), |why| Err(Denied::for_good(why)))
}

/// `helm upgrade --force-replace` copies the live resourceVersion into its manifest only to overwrite whatever is
/// there, and never tries again. Its own migration must not outdate it. Anyone else's version is a lock, and stays one.
async fn as_overwriting<'a>(
    review: &Review<'a>,
    kind: WorkloadKind,
    old: &Object,
) -> Result<Review<'a>, Failure> {
    let mut new = review.new.clone();
    let may_be = review.is_from_helm() && new.uid().is_empty() && is_outdated(&new, old);
    if may_be && migrate::has_been_started(review, &Spec::of(kind, new.name()).workload_ref).await? {
        new.set(RESOURCE_VERSION, old.text(RESOURCE_VERSION));
    }
    Ok(Review { new, cluster: review.cluster.clone(), ..*review })
}

fn is_outdated(new: &Object, old: &Object) -> bool {
    !["", old.text(RESOURCE_VERSION)].contains(&new.text(RESOURCE_VERSION))
}

pub async fn update(review: &Review<'_>, kind: WorkloadKind, old: &Object) -> Verdict {
    let review = &as_overwriting(review, kind, old).await?;
    let verdict = judge_update(review, kind, old).await;
    if verdict.is_err() {
        await_fields(review).await;
    }
    verdict
}

/// After a denial the API server tries the request on a successor that has come meanwhile. While that one's
/// fields are ours, the client would hear of a conflict instead of our answer.
async fn await_fields(review: &Review<'_>) {
    let are_back = |view: &View| {
        let workload = view.get(review.new.kind, review.new.name())?;
        until(!workload.is_some_and(would_conflict), String::new)
    };
    let end = review.deadline.min(Instant::now()) + FIELDS_WAIT;
    timeout_at(end, Driver::new(&review.cluster).finish(end, are_back)).await.ok();
}

async fn judge_update(review: &Review<'_>, kind: WorkloadKind, old: &Object) -> Verdict {
    let new = &review.new;
    check_shards(review, old).await?;
    // Some operators replace their StatefulSet when Kubernetes calls an update invalid, and only then.
    if let (true, Err(why)) = (new.selector() == old.selector(), StatefulSetChange::between(old, new)) {
        return Ok(Admitted { object: new.clone(), warning: Some(why) });
    }
    if must_recreate(old, new) {
        if is_outdated(new, old) {
            // Kubernetes answers that with its own conflict, which clients know to retry.
            return Ok(Admitted { object: keeping_selector(new, old), warning: None });
        }
        return change_selector(review, kind, old).await;
    }
    // Written to the doomed object, a rollback would get the new labels, and so be lost.
    let rolls_back = reasserts_selector(review, old);
    let must_wait = !review.dry_run && (rolls_back || new.at(TEMPLATE) != old.at(TEMPLATE));
    if !must_wait || !migrate::outwait(review, &Spec::of(kind, new.name()).workload_ref).await? {
        return review.unchanged();
    }
    let successor = review.cluster.get(new.kind, new.name()).await?;
    if is_untouched(old, successor.as_ref()) {
        return review.unchanged();
    }
    // A patch that was worked out against the old object fits only that, so it has to be there again.
    let warning = match successor.filter(|successor| rolls_back && must_recreate(successor, new)) {
        Some(successor) => change_selector(review, kind, &successor).await?.warning,
        None => None,
    };
    start_over(new.clone(), OUTWAITED, warning)
}

/// The update as it would be if the immutable fields could stay: valid, unless something else is wrong.
fn keeping_selector(new: &Object, old: &Object) -> Object {
    let mut valid = new.clone();
    valid.set(SELECTOR, old.at(SELECTOR).clone());
    for pointer in stateful::FIELDS.iter().filter(|_| old.kind == Kind::StatefulSet) {
        valid.set(pointer, old.at(pointer).clone());
    }
    valid.set(TEMPLATE_LABELS, json!(old.template_labels()));
    valid
}

/// A client that applies only what its dry run changes must see a change. Argo CD looks only at the fields that it owns.
fn show_change(answer: &mut Object, new: &Object) {
    answer.set_annotation(keys::WISH, Some(&new.at(SELECTOR).to_string()));
    let (entries, key) = (new.items(managed_fields::POINTER), [keys::WISH.to_string()]);
    answer.set(managed_fields::POINTER, managed_fields::extended(entries, SELECTOR, ANNOTATIONS, key.iter()));
}

async fn change_selector(review: &Review<'_>, kind: WorkloadKind, old: &Object) -> Verdict {
    let new = &review.new;
    let (update, mut valid) = (Update { old, new }, keeping_selector(new, old));
    let base =
        Spec { temporary_labels: review.webhook.temporary_labels.clone(), ..Spec::of(kind, new.name()) };
    let mut spec = update.spec(&base, &update.whole_change());
    let are_fields_possible = StatefulSetChange::between(old, new).map(drop).map_err(Denied::for_good);
    if review.dry_run {
        are_fields_possible?;
        rehearse(review, old, &valid).await?;
        show_change(&mut valid, new);
        let warning = match spec.stateful_set {
            Some(_) => {
                format!("immutable fields of {new} change; reselect will re-create it around its pods")
            }
            None => format!(
                "the selector of {new} changes to {}; reselect will relabel its pods in place",
                new.selector()
            ),
        };
        return Ok(Admitted { object: valid, warning: Some(warning) });
    }
    let verdict = run_migration(review, &mut spec, old, valid, are_fields_possible).await;
    if verdict.is_err() {
        migrate::note_refusal(review, &spec).await?;
    }
    verdict
}

async fn run_migration(
    review: &Review<'_>,
    spec: &mut Spec,
    old: &Object,
    valid: Object,
    are_fields_possible: Result<(), Denied>,
) -> Verdict {
    let new = &review.new;
    migrate::limit_to_requester(review, spec).await?;
    are_fields_possible?;
    rehearse(review, old, &valid).await?;
    let mut notes = Vec::new();
    if let Some(change) = &mut spec.stateful_set {
        notes.extend(choose_for_claims(review, old, change).await?);
        notes.extend(change.subdomain_note(old));
    }
    let (name, change) = loop {
        let update = Update { old, new };
        let change = update.label_change(&review.drive_on_mirrors(pin::wishes).await?);
        spec.pod_labels = update.spec(spec, &change).pod_labels;
        if let Some(name) = migrate::and_wait(review, spec, old).await? {
            break (name, change);
        }
        if !is_untouched(old, review.cluster.get(new.kind, new.name()).await?.as_ref()) {
            return start_over(valid, OUTWAITED, None);
        }
    };
    migrate::await_unpinning(review, &change.new).await;
    let done = match spec.stateful_set {
        Some(_) => format!("SelectorMigration {name} changed {new} in place"),
        None => {
            format!("SelectorMigration {name} changed the selector of {new} to {} in place", change.selector)
        }
    };
    start_over(valid, &name, Some([vec![done], notes].concat().join("; ")))
}

/// The claims follow if the requester may edit them and the server lets them. Returns why they don't.
async fn choose_for_claims(
    review: &Review<'_>,
    old: &Object,
    change: &mut StatefulSetChange,
) -> Result<Option<String>, Denied> {
    let edits = review.drive(|view| claims::edits(view, old, &review.new, change)).await?;
    let why = if !migrate::may_edit(review, Kind::PersistentVolumeClaim).await? {
        "you may not patch them"
    } else if review.drive(|view| claims::refusal(view, &edits)).await?.is_some() {
        "the server refuses that, as when a storage class can't expand"
    } else {
        change.existing_claims = ExistingClaims::Update;
        return Ok(None);
    };
    Ok((!edits.is_empty()).then(|| format!("the claims that exist stay as they are, because {why}")))
}

/// Refuses, before anything moves, an update that would fail after the migration.
async fn rehearse(review: &Review<'_>, old: &Object, valid: &Object) -> Result<(), Denied> {
    let mut whole = review.new.fresh();
    whole.set_owners(Vec::new());
    let rest =
        Write::edit(old, |object| object.set("/spec", valid.at("/spec").clone())).map(Write::unguarded);
    for write in [Write::create(whole)].into_iter().chain(rest) {
        match review.cluster.request(&write, true).await {
            Ok(_) | Err(Failure::Stale(_)) => {}
            Err(Failure::Refused(refusal)) => return Err(Denied::for_good(refusal.message)),
            Err(failure) => return Err(failure.into()),
        }
    }
    Ok(())
}
