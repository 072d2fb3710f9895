//! From a seed to a story.

use super::dice::Dice;
use super::manifests::SCHEMES;
use super::story::*;

const LAGGING: [&str; 7] =
    ["pods", "pods", "replicasets", "deployments", "statefulsets", "controllerrevisions", "services"];

const MIRRORED: [&str; 9] = [
    "pods",
    "pods",
    "replicasets",
    "deployments",
    "statefulsets",
    "controllerrevisions",
    "services",
    "endpointslices",
    "networkpolicies",
];

fn workloads(dice: &mut Dice, way: Way) -> Vec<Workload> {
    let is_alone = matches!(way, Way::InPlace | Way::RollingUpdate);
    let twists = [
        Twist::NewImage,
        Twist::NewImage,
        Twist::Added,
        Twist::Dropped,
        Twist::Renamed,
        Twist::ChangesKind,
        Twist::ForgetsItsSelector,
    ];
    let count = dice.pick(&[1, 2, 2, 3]);
    let mut one = |(place, name)| {
        let group = if place == 0 || !is_alone && !dice.one_in(3) { Group::Shop } else { Group::Back };
        let kind = dice.pick(&["Deployment", "Deployment", "StatefulSet", "DaemonSet"]);
        Workload {
            name,
            kind: if way == Way::RollingUpdate { "Deployment" } else { kind },
            group,
            replicas: 1 + dice.below(2),
            has_history: dice.one_in(3),
            twist: if group == Group::Shop && !is_alone && dice.one_in(3) {
                dice.pick(&twists)
            } else {
                Twist::None
            },
        }
    };
    ["web", "api", "db"].into_iter().take(count).enumerate().map(&mut one).collect()
}

fn scope(dice: &mut Dice, workloads: &[Workload]) -> Scope {
    let Workload { name, group, .. } = dice.pick(workloads);
    if dice.one_in(2) { Scope::All(group) } else { Scope::One(group, name) }
}

fn dependents(dice: &mut Dice, workloads: &[Workload]) -> Vec<Dependent> {
    let mut all = Vec::new();
    for (name, kind, one_in) in [
        ("front", "Service", 1),
        ("side", "Service", 3),
        ("budget", "PodDisruptionBudget", 3),
        ("fence", "NetworkPolicy", 2),
    ] {
        let scope = scope(dice, if name == "front" { &workloads[..1] } else { workloads });
        let peer = (kind == "NetworkPolicy" && !dice.one_in(3)).then(|| self::scope(dice, workloads));
        let is_outside = name == "side" && dice.one_in(2);
        all.extend(dice.one_in(one_in).then_some(Dependent { name, kind, scope, peer, is_outside }));
    }
    all
}

/// Writes to dependents are left to automatic mode, where they meet the webhook. Elsewhere they meet the guard, which is CEL.
fn acts(dice: &mut Dice, story: &Story) -> Vec<(u64, Act)> {
    let mut all = Vec::new();
    for _ in 0..dice.pick(&[0, 0, 1, 1, 2, 3]) {
        let latest = dice.pick(&[100, 300, 1000, 3000, 15_000, 2 * story.start_ms as usize]);
        let (time, workload) = (dice.below(latest) as u64, dice.pick(&story.workloads).name);
        let act = match dice.below(if story.is_automatic { 18 } else { 9 }) {
            0 | 1 => Act::Scale(workload, 1 + dice.below(3)),
            2 => Act::Deploy(workload),
            3 => Act::Evict(workload),
            4 if story.dependents.iter().any(|one| one.name == "budget") => Act::Drain,
            4 => Act::Evict(workload),
            5 => Act::Delete(workload),
            6 => Act::AbortMigrations,
            7 => Act::DeleteMigrations,
            8 => Act::StripAndDeleteMigrations,
            9 => Act::StartStuckPod(workload, dice.pick(&["pending", "unready"])),
            10 | 11 => {
                let [there, back] = dice.pick(&[["2", "1"], ["1", "2"]]);
                all.push((time + 1 + dice.below(3000) as u64, Act::PatchTerm("front", "version", back)));
                Act::PatchTerm("front", "version", there)
            }
            12 | 14 => Act::Recreate(dice.pick(&story.dependents).name),
            13 => Act::ChangePeer("fence", scope(dice, &story.workloads)),
            _ => Act::SendDependents,
        };
        all.push((if matches!(act, Act::StartStuckPod(..)) { 0 } else { time }, act));
    }
    all.sort_by_key(|(time, _)| *time);
    all
}

fn trouble(dice: &mut Dice) -> Trouble {
    match dice.below(11) {
        0..=3 => Trouble::Lag(dice.pick(&LAGGING), dice.pick(&[50, 300, 1500])),
        4 => Trouble::Refusals(dice.pick(&[429, 429, 500]), dice.pick(&[10, 40])),
        5 => Trouble::LostAnswers(dice.pick(&[10, 40])),
        6 | 7 => Trouble::Crash(1 + dice.below(60), dice.pick(&[100, 2000, 15_000])),
        9 => Trouble::QuotaFills(dice.pick(&["replicasets", "controllerrevisions"])),
        10 => Trouble::PodsRefused,
        _ => Trouble::Quota(
            dice.pick(&["pods", "replicasets", "controllerrevisions", "services"]),
            dice.below(6),
        ),
    }
}

pub fn story(seed: u64) -> Story {
    let dice = &mut Dice::new(seed);
    let way = dice.pick(&[
        Way::Webhook,
        Way::Webhook,
        Way::Command,
        Way::Command,
        Way::InPlace,
        Way::RollingUpdate,
    ]);
    let (workloads, before) = (workloads(dice, way), dice.below(SCHEMES.len()));
    let mut story = Story {
        seed,
        way,
        is_automatic: way == Way::Webhook || dice.one_in(2),
        has_pod_policy: false,
        client: Client {
            applies: dice.one_in(2),
            workloads_first: dice.one_in(3),
            at_once: dice.one_in(4),
            habit: Habit::None,
        },
        schemes: [before, (before + 1 + dice.below(SCHEMES.len() - 1)) % SCHEMES.len()],
        dependents: dependents(dice, &workloads),
        workloads,
        start_ms: if way == Way::RollingUpdate {
            dice.pick(&[200, 40_000])
        } else {
            dice.pick(&[200, 200, 200, 3000, 40_000])
        },
        acts: Vec::new(),
        troubles: (0..dice.pick(&[0, 1, 1, 2])).map(|_| trouble(dice)).collect(),
        rolls_back: matches!(way, Way::Webhook | Way::Command) && dice.one_in(5),
    };
    story.acts = acts(dice, &story);
    story.client.habit = match story.client {
        _ if !dice.one_in(3) => Habit::None,
        Client { applies: true, .. } => Habit::DryRunsFirst,
        Client { workloads_first: false, at_once: false, .. } => Habit::Replaces,
        _ => Habit::None,
    };
    if dice.one_in(2) {
        let resource = (!dice.one_in(4)).then(|| dice.pick(&MIRRORED));
        story.troubles.push(Trouble::MirrorLag(resource, dice.pick(&[20, 200, 200, 3000])));
    }
    story.has_pod_policy = dice.one_in(2);
    story
}
