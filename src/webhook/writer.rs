//! A new SelectorMigration from someone who may lack the right to edit a custom kind.

use super::{Admitted, Review, Verdict, migrate};
use crate::dependents::kinds::installed;

/// The admission policy would refuse it, even in a namespace with no object of that kind. With this change it passes, and
/// blocks only if one would have to be edited.
pub async fn create(review: &Review<'_>) -> Verdict {
    let mut object = review.new.clone();
    let may_edit = |kind| migrate::may_edit(review, kind);
    installed::withhold(&*review.cluster.directory().await?, &mut object, may_edit).await?;
    Ok(Admitted { object, warning: None })
}
