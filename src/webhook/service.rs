//! An update that changes a Service's selector.

use k8s_openapi::jiff::Timestamp;

use super::{Admitted, Review, Verdict};
use crate::api::keys;
use crate::object::Object;
use crate::plan::service_hold::{Hold, selector_of, would_empty};

pub async fn update(review: &Review<'_>, old: &Object) -> Verdict {
    let (cluster, deadline) = (&review.cluster, review.deadline);
    let mut object = review.new.clone();
    let mut wish = selector_of(&object);
    let rewritten = wish != selector_of(old);
    // A merge patch leaves our term in among the user's.
    wish.retain(|key, _| !key.starts_with(keys::HOLD_PREFIX));

    if let Some(hold) = cluster.drive(deadline, |view| Hold::of(view, old)).await? {
        if !rewritten {
            hold.put_on(&mut object, &hold.wish(old));
        } else if wish.is_empty() || cluster.drive(deadline, |view| hold.is_covered_by(view, &wish)).await? {
            Hold::take_off(&mut object, &wish);
        } else {
            hold.put_on(&mut object, &wish);
        }
        return Ok(Admitted { object, warning: None });
    }

    let selects = object.text("/spec/type") != "ExternalName";
    if !rewritten || !selects || !cluster.drive(deadline, |view| would_empty(view, old, &wish)).await? {
        return review.unchanged();
    }
    let seconds = review.webhook.service_hold.as_secs().try_into().unwrap_or_default();
    let warning = Some(format!(
        "the new selector of {old} matches no pod, so it takes effect when the pods have those labels, or in {seconds}s"
    ));
    if !review.dry_run {
        let hold = Hold::new(old, Timestamp::now(), seconds);
        cluster.drive(deadline, |view| hold.prepare(view)).await?;
        hold.put_on(&mut object, &wish);
    }
    Ok(Admitted { object, warning })
}
