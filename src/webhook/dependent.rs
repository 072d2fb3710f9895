//! A write to a Service, budget or policy, and the creation of a pod while one is pinned.

use std::time::Duration;

use tokio::time::Instant;

use super::{Admitted, Review, Verdict};
use crate::api::keys;
use crate::dependents::kinds::local_sites;
use crate::dependents::pin::{self, Pin, Update, Writer, hooks};
use crate::engine::{Driver, View};
use crate::labels::Labels;
use crate::migration::state::stored;
use crate::object::{Kind, Object};

async fn keep_up_pod_hook(review: &Review<'_>, upkeep: hooks::Upkeep) {
    let (configuration, namespace) = (&review.webhook.configuration, &review.cluster.namespace);
    // The controller sees to it too, only later.
    if let Err(why) = review.drive_on_mirrors(|view| upkeep(view, configuration, namespace)).await {
        tracing::warn!("can't change the webhook on pods: {why}");
    }
}

pub async fn update(review: &Review<'_>, old: &Object) -> Verdict {
    let clock = review.clock();
    let user = review.user.username.as_deref().unwrap_or_default();
    let (new, dry_run, temporary_labels) = (&review.new, review.dry_run, &review.webhook.temporary_labels);
    let update = Update {
        old,
        new,
        writer: Writer { user: user.into(), program: review.field_manager.into() },
        dry_run,
        clock,
        temporary_labels,
        movers: stored::movers,
    };
    let begins_a_pin = |object: &Object| {
        Pin::of(object).is_some_and(|pin| Pin::of(old).is_none_or(|old| old.token != pin.token))
    };
    let admit = |are_pods_watched: bool| {
        let (update, begins_a_pin) = (&update, &begins_a_pin);
        review.drive_on_mirrors(move |view| {
            let object = pin::admit(view, update, review.clock())?;
            let is_final = are_pods_watched || dry_run || !begins_a_pin(&object);
            if is_final { view.confirm("an admission").map(|()| object) } else { Ok(object) }
        })
    };
    let mut object = admit(false).await?;
    if begins_a_pin(&object) && !dry_run {
        keep_up_pod_hook(review, hooks::watch_while_pinned).await;
        // Pods and workloads may have come before that took effect.
        object = admit(true).await?;
    }
    let begins = begins_a_pin(&object);
    let warning = begins.then(|| {
        format!(
            "{old} keeps its present pods for now; its new selector takes effect when they have the new labels, or in {}s if nothing gives them those",
            clock.timing.pin.as_secs()
        )
    });
    let selectors =
        |object| Vec::from_iter(local_sites(object).into_iter().map(|site| (site.tag, site.selector)));
    let is_withdrawn =
        Pin::of(old).is_some() && Pin::of(&object).is_none() && selectors(old) == selectors(&object);
    let warning = warning.or(is_withdrawn.then(|| {
        format!("this write has the old selector of {old}, and so withdraws the change that was waiting")
    }));
    let wish = |object: &Object| {
        let pin = Pin::of(object).filter(|_| object.kind == Kind::Service)?;
        pin.sites(object).first()?.entry.wish().cloned()
    };
    let warning = warning.or(wish(&object)
        .filter(|new| wish(old).is_some_and(|old| old != *new))
        .map(|wish| format!("{old} is waiting for its pods, and will then get the selector {wish}")));
    // A dry run shows the user's change, and nothing of ours.
    Ok(Admitted { object: if begins && review.dry_run { review.new.clone() } else { object }, warning })
}

pub async fn create(review: &Review<'_>) -> Verdict {
    Ok(Admitted {
        object: review.drive(|view| pin::without_stale_pin(view, &review.new)).await?,
        warning: None,
    })
}

async fn labels_for(review: &Review<'_>, labels: &Labels) -> Option<Labels> {
    let deadline = Instant::now() + Duration::from_secs(hooks::TIMEOUT_SECONDS - 1);
    // A release may pin one Service after another.
    let impatient_at = Instant::now() + Duration::from_secs(1);
    let step = |view: &View| {
        if Instant::now() < impatient_at {
            pin::until_pins_have_landed(view, review.clock())?;
        }
        pin::labels_for(view, labels, review.clock())
    };
    let more = Driver::new(&review.cluster).finish(deadline, step).await;
    more.inspect_err(|why| tracing::warn!("can't have the pins cover a new pod: {why}")).ok()
}

/// Its client waits here instead of its first pod, and so removes no old workload meanwhile.
pub async fn expect_pods(review: &Review<'_>) {
    if !review.dry_run {
        labels_for(review, &review.new.template_labels()).await;
    }
}

/// Never refuses: a pod that is labelled late is better than none.
pub async fn create_pod(review: &Review<'_>) -> Verdict {
    let mut object = review.new.clone();
    if review.dry_run {
        return review.unchanged();
    }
    let Some(more) = labels_for(review, &object.labels()).await else { return review.unchanged() };
    if more.is_empty() {
        // An operator that died as the last pin ended has left the webhook in place.
        keep_up_pod_hook(review, hooks::let_go_unless_pinned).await;
    }
    // A pin whose label the pod policy gave it may have ended since. That policy runs again after a change.
    let given = review.new.labels().into_keys().filter(|key| key.starts_with(keys::PIN_PREFIX));
    given.for_each(|key| object.set_label(&key, None));
    more.iter().for_each(|(key, value)| object.set_label(key, Some(value)));
    Ok(Admitted { object, warning: None })
}
