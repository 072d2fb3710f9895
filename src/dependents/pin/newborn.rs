//! Covers a new pod from its first moment.

use super::entry::{Carrier, Clock};
use super::facts::Tending;
use super::record::Record;
use super::state::pinned;
use crate::engine::{Progress, View};
use crate::labels::Labels;

/// The labels to add to a pod that is being created. A site that should have the pod and would miss it
/// goes over to its label first.
pub fn labels_for(view: &View, pod: &Labels, clock: Clock) -> Progress<Labels> {
    let mut labels = Labels::new();
    for (outline, _) in pinned(view)?
        .into_iter()
        .filter(|(_, pin)| pin.entries.values().any(|e| e.plan.is_some() || e.wants(pod)))
    {
        let Some(dependent) = view.find(&outline.into())? else { continue };
        let Some((record, pin)) = &Record::vouching_for(view, dependent)? else { continue };
        let pin = &pin.clone().with_new_revisions(view)?;
        for pinned in pin.sites(dependent).iter().filter(|pinned| pinned.entry.wants(pod)) {
            if !pinned.selector.matches(pod) && !pinned.is_labelled {
                Tending { view, record, dependent, pin, pinned, clock }.use_label()?;
            }
            if pinned.entry.carrier == Carrier::Label {
                record.note_label(view, pinned.number, pinned.entry)?;
                labels.extend(pin.label(pinned.number).match_labels);
            }
        }
    }
    Ok(labels)
}
