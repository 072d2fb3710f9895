//! The sort of breach that has no cure yet. A campaign counts and shows it, and fails for any other.

use std::time::Duration;

use crate::simulator::model::Change;
use crate::simulator::play::Run;

pub const UNATTENDED: &str = "a selector that reselect has changed misses pods while the operator is down";

/// Whether a pod was created under a pin, or a Service patched, while there was no operator.
pub fn is_unattended(run: &Run) -> bool {
    run.outages.iter().any(|outage| {
        let is_pinned = |change: &Change| {
            change.time < outage.end
                && change.object["metadata"]["annotations"]["reselect.io/pin"].is_string()
        };
        let needs_it = |change: &Change| match change.resource {
            "pods" => change.old.is_none() && run.log.iter().any(is_pinned),
            "services" => {
                change.writer == "kubectl-patch"
                    || change.writer != "reselect" && run.log.iter().any(is_pinned)
            }
            _ => false,
        };
        let during = outage.start - Duration::from_millis(100)..outage.end;
        run.log.iter().any(|change| during.contains(&change.time) && needs_it(change))
    })
}
