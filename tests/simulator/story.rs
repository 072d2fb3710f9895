//! All that happens in one run, as plain data that a person can read and a program can shorten.

use std::fmt;

use super::model::{Mishap, Resource};

#[derive(Clone, Debug, PartialEq)]
pub struct Story {
    /// It also decides the order and timing of requests.
    pub seed: u64,
    pub way: Way,
    /// Whether the namespace has opted in to automatic mode.
    pub is_automatic: bool,
    /// Whether Kubernetes is new enough for the chart's policy that labels a pin's new pods.
    pub has_pod_policy: bool,
    pub client: Client,
    /// How the group `shop` is labelled before and after. The group `back` stays as it is.
    pub schemes: [usize; 2],
    pub workloads: Vec<Workload>,
    pub dependents: Vec<Dependent>,
    /// How long a pod takes to get ready.
    pub start_ms: u64,
    /// In milliseconds from the start of the release.
    pub acts: Vec<(u64, Act)>,
    pub troubles: Vec<Trouble>,
    pub rolls_back: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// The client sends the release, and the webhook does the rest.
    Webhook,
    /// `migrate -f`, and then the client.
    Command,
    /// A SelectorMigration for the first workload, and then the client.
    InPlace,
    RollingUpdate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Client {
    /// Whether it sends a selector whole, as a server-side apply does, or patches its terms.
    pub applies: bool,
    pub workloads_first: bool,
    pub at_once: bool,
    pub habit: Habit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Habit {
    #[default]
    None,
    /// It sends nothing if one dry run is refused, and then only what a dry run has changed. So do a Kustomization,
    /// and Argo CD with a server-side diff.
    DryRunsFirst,
    /// It puts each manifest in place of the live object, under that one's version, as Helm's `--force-replace` does.
    Replaces,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub name: &'static str,
    pub kind: &'static str,
    pub group: Group,
    pub replicas: usize,
    pub has_history: bool,
    pub twist: Twist,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Group {
    Shop,
    Back,
}

/// What the release does to a workload besides relabelling it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Twist {
    None,
    NewImage,
    Added,
    Dropped,
    Renamed,
    ChangesKind,
    ForgetsItsSelector,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Dependent {
    pub name: &'static str,
    pub kind: &'static str,
    pub scope: Scope,
    /// For a NetworkPolicy, who may call on port 80.
    pub peer: Option<Scope>,
    pub is_outside: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    All(Group),
    One(Group, &'static str),
}

/// What a user does. The text names a workload or a dependent.
#[derive(Clone, Debug, PartialEq)]
pub enum Act {
    Scale(&'static str, usize),
    Deploy(&'static str),
    Evict(&'static str),
    /// Evicts as many pods as the budget allows.
    Drain,
    Delete(&'static str),
    /// Starts a pod that has the workload's new labels, and stays `pending` or `unready`.
    StartStuckPod(&'static str, &'static str),
    /// Sets one term of a Service's selector by a merge patch.
    PatchTerm(&'static str, &'static str, &'static str),
    /// `kubectl get -o yaml | kubectl replace --force`.
    Recreate(&'static str),
    /// In one write, gives the policy this peer in place of its own, and port 22 as well.
    ChangePeer(&'static str, Scope),
    /// Sends the new version of the dependents alone.
    SendDependents,
    Create(serde_json::Value),
    AbortMigrations,
    DeleteMigrations,
    StripAndDeleteMigrations,
}

/// What goes wrong, until the faults stop.
#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    /// The controller manager's cache of this resource is so many milliseconds behind.
    Lag(Resource, u64),
    /// The operator's mirror of this resource, or with `None` of each, is so many milliseconds behind.
    MirrorLag(Option<Resource>, u64),
    /// One in so many of reselect's requests is refused with this code.
    Refusals(u16, u64),
    LostAnswers(u64),
    /// The operator dies at this write, and is back so many milliseconds later.
    Crash(usize, u64),
    /// This write of the operator's meets it.
    Fails(usize, Mishap),
    /// There is room for so many more objects of this resource.
    Quota(Resource, usize),
    /// From the first hold on, there is room for no more.
    QuotaFills(Resource),
    /// Admission refuses every new pod.
    PodsRefused,
}

impl Story {
    /// One Deployment under dependents of these kinds, in automatic mode. Nothing goes wrong.
    pub fn plain(way: Way, kinds: &[&'static str]) -> Self {
        let dependent = |kind: &&'static str| {
            let name = match *kind {
                "Service" => "front",
                "NetworkPolicy" => "fence",
                _ => "budget",
            };
            Dependent { name, kind, scope: Scope::All(Group::Shop), peer: None, is_outside: false }
        };
        Self {
            seed: 0,
            way,
            is_automatic: true,
            has_pod_policy: false,
            client: Client::default(),
            schemes: [0, 1],
            workloads: vec![Workload {
                name: "web",
                kind: "Deployment",
                group: Group::Shop,
                replicas: 2,
                has_history: false,
                twist: Twist::None,
            }],
            dependents: kinds.iter().map(dependent).collect(),
            start_ms: 200,
            acts: Vec::new(),
            troubles: Vec::new(),
            rolls_back: false,
        }
    }

    pub fn with_sibling(mut self, twist: Twist) -> Self {
        self.workloads.push(Workload { name: "api", twist, ..self.workloads[0].clone() });
        self
    }

    pub fn has_act(&self, is_it: impl Fn(&Act) -> bool) -> bool {
        self.acts.iter().any(|(_, act)| is_it(act))
    }

    pub fn writes_to_dependents(&self) -> bool {
        self.has_act(|act| {
            matches!(act, Act::PatchTerm(..) | Act::Recreate(_) | Act::ChangePeer(..) | Act::SendDependents)
        })
    }

    pub fn has_quota(&self) -> bool {
        self.troubles.iter().any(|trouble| matches!(trouble, Trouble::Quota(..) | Trouble::QuotaFills(_)))
    }

    pub fn evicts(&self) -> bool {
        self.has_act(|act| matches!(act, Act::Evict(_) | Act::Drain))
    }

    pub fn only_relabels(&self) -> bool {
        self.workloads.iter().all(|workload| matches!(workload.twist, Twist::None | Twist::NewImage))
    }

    /// Each story that lacks one thing of this one.
    pub fn simpler(&self) -> Vec<Self> {
        let mut all = Vec::new();
        let mut with = |change: &dyn Fn(&mut Self)| {
            let mut story = self.clone();
            change(&mut story);
            all.extend((story != *self).then_some(story));
        };
        (0..self.troubles.len()).for_each(|n| with(&|story| _ = story.troubles.remove(n)));
        (0..self.acts.len()).for_each(|n| with(&|story| _ = story.acts.remove(n)));
        (1..self.workloads.len()).for_each(|n| with(&|story| _ = story.workloads.remove(n)));
        for n in 0..self.dependents.len() {
            with(&|story| _ = story.dependents.remove(n));
            with(&|story| story.dependents[n].peer = None);
            with(&|story| story.dependents[n].is_outside = false);
        }
        for n in 0..self.workloads.len() {
            with(&|story| story.workloads[n].twist = Twist::None);
            with(&|story| story.workloads[n].has_history = false);
            with(&|story| story.workloads[n].replicas = 1);
            with(&|story| story.workloads[n].kind = "Deployment");
        }
        with(&|story| story.rolls_back = false);
        with(&|story| story.is_automatic = story.way == Way::Webhook || story.writes_to_dependents());
        with(&|story| story.start_ms = story.start_ms.min(200));
        with(&|story| story.client.at_once = false);
        with(&|story| story.client.habit = Habit::None);
        all
    }
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for workload in &self.workloads {
            let Workload { name, kind, group, replicas, has_history, twist } = workload;
            let [old, new] = [0, 1].map(|version| self.terms(Scope::One(*group, name), version));
            let history = if *has_history { " and an old revision" } else { "" };
            let twist = if *twist == Twist::None { String::new() } else { format!(", {twist:?}") };
            writeln!(f, "{kind} {name} with {replicas} pods{history}: {old} -> {new}{twist}")?;
        }
        for Dependent { name, kind, scope, peer, is_outside } in &self.dependents {
            let place = if *is_outside {
                "outside the release".into()
            } else {
                format!("-> {}", self.terms(*scope, 1))
            };
            let peer = peer.map_or(String::new(), |peer| format!(", open to {}", self.terms(peer, 0)));
            writeln!(f, "{kind} {name}: {} {place}{peer}", self.terms(*scope, 0))?;
        }
        let automatic = if self.is_automatic { " in automatic mode" } else { "" };
        let back = if self.rolls_back { ", and then back" } else { "" };
        writeln!(
            f,
            "Way {:?}{automatic}{back}, by {:?}. Pods start in {} ms.",
            self.way, self.client, self.start_ms
        )?;
        writeln!(f, "The pod policy is {}.", if self.has_pod_policy { "installed" } else { "lacking" })?;
        self.acts.iter().try_for_each(|(time, act)| writeln!(f, "At {time} ms: {act:?}"))?;
        self.troubles.iter().try_for_each(|trouble| writeln!(f, "Trouble: {trouble:?}"))
    }
}
