//! A CronJob may start a pod between the migrations and the upgrade. Its template can be edited, so it needs no
//! migration to stay in a budget or policy that moves on.

use super::cohorts::running;
use crate::engine::{Progress, View, Write, apply};
use crate::labels::{Change, Labels};
use crate::object::{Kind, Pod, managed_fields};

#[derive(Debug)]
pub struct Relabelling {
    pub namespace: String,
    pub name: String,
    pub change: Change,
}

impl Relabelling {
    /// The labels that its pods can have beside their old ones, while the selectors are still the old ones.
    pub fn additions(&self) -> Labels {
        self.change.set().into_iter().filter(|(key, _)| !self.change.old.contains_key(key)).collect()
    }

    pub fn writes(&self, view: &View, labels: &Labels) -> Progress<Vec<Write>> {
        let Some(cron_job) = view.get(Kind::CronJob, &self.name)? else { return Ok(Vec::new()) };
        let template = Write::edit(cron_job, |cron_job| {
            labels.iter().for_each(|(key, value)| cron_job.set_template_label(key, Some(value)))
        });
        let pods = running(view)?.remove(&cron_job.to_string()).unwrap_or_default().into_iter();
        let relabel = |pod: &Pod| {
            Write::pod(pod, &pod.labels.clone().into_iter().chain(labels.clone()).collect(), None)
        };
        Ok(template.into_iter().chain(pods.filter_map(relabel)).collect())
    }

    /// Gives the template and the running pods these labels.
    pub fn give(&self, view: &View, labels: &Labels) -> Progress {
        apply(self.writes(view, labels)?)?;
        // As ours, the labels would conflict with a later apply or outlast it.
        let cron_job = view.get(Kind::CronJob, &self.name)?;
        apply(cron_job.and_then(|cron_job| Write::edit(cron_job, |c| managed_fields::give_back(c, &[]))))
    }
}
