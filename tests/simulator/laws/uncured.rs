//! The sorts of breach that have no cure yet. A campaign counts and shows these, and fails for any other.

use std::time::Duration;

use crate::simulator::model::Change;
use crate::simulator::play::Run;

const UNATTENDED: &str = "a selector that reselect has changed misses pods while the operator is down";
const ABANDONED: &str = "a hand-over is left unfinished because its migration was removed by force";
pub const UNCURED: [&str; 2] = [UNATTENDED, ABANDONED];

/// Whether a pod was created under a pin, or a Service patched, while there was no operator.
fn is_unattended(run: &Run) -> bool {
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

fn is_abandoned(run: &Run) -> bool {
    run.log.iter().any(|change| {
        let status = &change.object["status"];
        change.is_deletion
            && change.writer != "reselect"
            && status["handOverTime"].is_string()
            && status["completionTime"].is_null()
    })
}

pub fn sort_in(run: &Run) -> Option<&'static str> {
    is_abandoned(run).then_some(ABANDONED).or_else(|| is_unattended(run).then_some(UNATTENDED))
}
