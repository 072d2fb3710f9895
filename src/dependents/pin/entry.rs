//! The state of one pinned selector.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::api::WorkloadRef;
use crate::labels::{Labels, Operator, Requirement, Selector};
use crate::object::{Kind, Pod};

#[derive(Clone, Copy)]
pub struct Timing {
    /// How long a pin lasts when nothing suggests that a workload will follow.
    pub pin: Duration,
    /// How long a network plugin may take to see a pod's label. It gives no evidence.
    pub network: Duration,
}

impl Timing {
    pub const DEFAULT: Self = Self { pin: Duration::from_secs(60), network: Duration::from_secs(6) };
}

#[derive(Clone, Copy)]
pub struct Clock {
    pub now: Timestamp,
    pub timing: Timing,
}

/// Where the selector is to end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Goal {
    /// On what a user wrote while we watched. Only this one is ever put in force at the cost of pods.
    Written(Selector),
    /// On what a release's plan has for it.
    Planned(Selector),
    /// On what a migration found in force, selecting none of the pods that it was meant for.
    Rescued(Selector),
    /// On whatever has exactly its pods.
    #[default]
    Follow,
}

/// What is to keep the pods meanwhile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Carrier {
    /// Their own labels, or a migration's bridge.
    #[default]
    Own,
    /// Their revision's hash.
    Hash,
    /// A label that we put on them. The site goes over to it once they all have it.
    Label,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Writer {
    #[serde(rename = "writer")]
    pub user: String,
    /// The field manager.
    #[serde(rename = "manager")]
    pub program: String,
}

/// What a release's plan has told a pin.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Plan {
    /// Those whose pods it had, also under the names that they are to get.
    pub(super) workloads: Vec<WorkloadRef>,
    /// The wish is meant for when each of these has that selector.
    pub(super) movers: Vec<(WorkloadRef, Selector)>,
    /// The wish is meant to lose some of the pods.
    pub(super) narrows: bool,
}

/// Why a pin outlasts its time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stay {
    /// Completes "waits for ...".
    pub awaits: String,
    /// It stands even when its evidence has gone.
    pub for_good: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub goal: Goal,
    pub carrier: Carrier,
    pub stay: Option<Stay>,
    /// The selector by which it had its pods.
    pub had: Selector,
    /// Which pods are its own, under every set of labels that migrations give them.
    pub(super) members: Vec<Selector>,
    #[serde(rename = "planned")]
    pub(super) plan: Option<Plan>,
    /// What we gave a plain map, which can't carry a tag, and where that map is unless it is a Service's.
    pub(super) term: Labels,
    pub(super) pointer: String,
    /// The site is in a rule that we added, because its user's rule grants more than the old pods had.
    pub(super) is_spare: bool,
    /// The terms of the wish that a patch left out, and may have meant to remove.
    pub(super) guessed: Selector,
    #[serde(flatten)]
    pub(super) writer: Writer,
    pub since: i64,
    pub(super) expires: i64,
}

impl Entry {
    pub(super) fn new(had: &Selector, goal: Goal, clock: Clock) -> Self {
        let mut entry = Self { had: had.clone(), members: vec![had.clone()], ..Self::default() };
        entry.aim(goal, clock);
        entry
    }

    pub fn wish(&self) -> Option<&Selector> {
        match &self.goal {
            Goal::Written(wish) | Goal::Planned(wish) | Goal::Rescued(wish) => Some(wish),
            Goal::Follow => None,
        }
    }

    fn aim(&mut self, goal: Goal, clock: Clock) {
        (self.goal, self.stay, self.since) = (goal, None, clock.now.as_second());
        self.expires = self.since.saturating_add_unsigned(clock.timing.pin.as_secs());
    }

    /// Any write by a user makes the goal theirs. One that repeats it gains no time. `sent` is what a patch had of it.
    pub(super) fn rewrite(
        &mut self,
        wish: &Selector,
        sent: Option<&Selector>,
        writer: &Writer,
        clock: Clock,
    ) {
        if self.wish() != Some(wish) {
            self.plan.iter_mut().for_each(|plan| (plan.movers, plan.narrows) = (Vec::new(), false));
        }
        let sent = sent.filter(|sent| self.is_crossed_by(sent, writer, clock)).unwrap_or(wish);
        self.guessed = wish.only(|key| !sent.has_key(key));
        if self.goal != Goal::Written(wish.clone()) {
            self.aim(Goal::Written(wish.clone()), clock);
            self.writer = writer.clone();
            self.follow(Vec::new());
        }
    }

    pub(super) fn add_members(&mut self, selectors: impl IntoIterator<Item = Selector>) {
        for selector in selectors {
            if !self.members.contains(&selector) {
                self.members.push(selector);
            }
        }
    }

    /// Takes in the labels that a migration gives its pods, and drops the guesses that those refute. Under a plan, other
    /// pods may have those labels too.
    pub(super) fn follow(&mut self, members: Vec<Selector>) {
        if self.plan.is_none() {
            self.add_members(members);
            let is_kept = |key: &String| {
                self.members.iter().all(|one| one.narrows(&self.guessed.only(|own| own == key)))
            };
            if let Goal::Written(wish) = &self.goal {
                self.goal = Goal::Written(wish.only(is_kept));
            }
        }
    }

    pub fn has_member(&self, labels: &Labels) -> bool {
        self.members.iter().any(|member| member.matches(labels))
    }

    /// Whether someone has relabelled this pod to take it out of service, so that its controller has let it go.
    pub(super) fn has_lost(&self, pod: &Pod) -> bool {
        pod.controller().is_none() && !self.wants(&pod.labels)
    }

    /// Its own pods, and those that its wish would have without us. A plan's wish may match others until they move.
    fn wanted(&self) -> impl Iterator<Item = &Selector> {
        let is_due = self.plan.as_ref().is_none_or(|plan| plan.movers.is_empty());
        self.members.iter().chain(self.wish().filter(|_| is_due))
    }

    pub(super) fn wants(&self, labels: &Labels) -> bool {
        self.wanted().any(|selector| selector.matches(labels))
    }

    /// The pods that are to get its label, in a syntax that the chart's pod policy can read.
    pub(super) fn takers(&self) -> String {
        let term = |term: Requirement| {
            let not = if matches!(term.operator, Operator::In | Operator::Exists) { "" } else { "!" };
            [vec![format!("{not}{}", term.key)], term.values].concat().join("=")
        };
        let selector = |selector: &Selector| match selector.as_expressions().match_expressions {
            terms if terms.is_empty() => "!".into(),
            terms => Vec::from_iter(terms.into_iter().map(term)).join(","),
        };
        let workloads = self.plan.iter().flat_map(|plan| &plan.workloads);
        let workloads = workloads.map(|workload| format!("{}/{}", Kind::from(workload.kind), workload.name));
        Vec::from_iter(self.wanted().map(selector).chain(workloads)).join(" ")
    }
}
