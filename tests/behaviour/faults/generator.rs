//! Random releases: two to five workloads in one or two groups, with dependents on one or on a group.

use serde_json::{Value, json};
use stage::Release;
use stage::manifests::*;

use super::draw;

/// The ways in which charts label a workload of a group: what the group shares, and the key that tells
/// its workloads apart.
const SCHEMES: [(&str, &str); 7] = [
    ("app=GROUP", "part"),
    ("name=GROUP", "component"),
    ("name=GROUP", "part"),
    ("app=GROUP-2", "part"),
    ("app=GROUP,role=front", "part"),
    ("app=GROUP,version=1", "part"),
    ("app=GROUP,version=2", "part"),
];

/// Draws from the seed, the same each time for one release.
pub struct Dice {
    pub release: usize,
    pub throws: usize,
}

impl Dice {
    pub fn below(&mut self, bound: usize) -> usize {
        self.throws += 1;
        draw(("release", self.release, self.throws), bound)
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }
}

struct Group {
    name: &'static str,
    /// Before and after.
    schemes: [usize; 2],
    workloads: Vec<String>,
}

/// Some of a group's pods, as a chart would select them.
#[derive(Clone)]
enum Scope {
    Group,
    One(String),
    OneByPart(String),
    Listed(Vec<String>),
}

impl Group {
    fn selector(&self, scope: &Scope, version: usize) -> Value {
        let (shared, key) = SCHEMES[self.schemes[version]];
        let shared = shared.replace("GROUP", self.name);
        match scope {
            Scope::Group => json!({"matchLabels": labels(&shared)}),
            Scope::One(name) => json!({"matchLabels": labels(&format!("{shared},{key}={name}"))}),
            Scope::OneByPart(name) => json!({"matchLabels": {key: name}}),
            Scope::Listed(names) => {
                json!({"matchExpressions": [{"key": key, "operator": "In", "values": names}]})
            }
        }
    }

    fn scope(&self, dice: &mut Dice, may_list: bool) -> Scope {
        let (one, listed) =
            (dice.pick(&self.workloads), Scope::Listed(self.workloads.iter().take(2).cloned().collect()));
        let scopes = [Scope::Group, Scope::Group, Scope::One(one.clone()), Scope::OneByPart(one), listed];
        dice.pick(&scopes[..4 + usize::from(may_list)])
    }
}

fn workload_in(group: &Group, name: &str, dice: &mut Dice) -> [Value; 2] {
    let kind = dice.pick(&["Deployment", "Deployment", "Deployment", "StatefulSet", "DaemonSet"]);
    let (replicas, rolls) = (1 + dice.below(2), kind == "Deployment" && dice.below(4) == 0);
    [0, 1].map(|version| {
        let selector = group.selector(&Scope::One(name.into()), version);
        let template = json!({"metadata": {"labels": selector["matchLabels"]}});
        let manifest =
            workload(kind, name, replicas, "").with_spec(json!({"selector": selector, "template": template}));
        let build = if rolls { version } else { 0 };
        manifest.with_image(&format!("app:{build}")).with_pod_labels(&format!("build={build}"))
    })
}

fn policy(name: &str, subject: (&Group, Scope), peers: &[(&Group, Scope)], egress: bool) -> [Value; 2] {
    let (rules, side, kind) =
        if egress { ("egress", "to", "Egress") } else { ("ingress", "from", "Ingress") };
    [0, 1].map(|version| {
        let peers: Vec<_> = peers
            .iter()
            .map(|(group, scope)| json!({"podSelector": group.selector(scope, version)}))
            .collect();
        let rule = (!peers.is_empty()).then(|| json!([{side: peers}]));
        let spec = json!({"podSelector": subject.0.selector(&subject.1, version), "policyTypes": [kind]});
        object("networking.k8s.io/v1", "NetworkPolicy", name, spec).with_spec(json!({rules: rule}))
    })
}

pub fn generate(dice: &mut Dice) -> Release {
    let names: Vec<_> = (0..2 + dice.below(4)).map(|number| format!("w{number}")).collect();
    let (first, second) = names.split_at(1 + dice.below(names.len()));
    let groups =
        [("shop", first), ("back", second)].into_iter().filter(|(_, workloads)| !workloads.is_empty());
    let groups: Vec<_> = groups
        .map(|(name, workloads)| {
            let before = dice.below(SCHEMES.len());
            // The first group always changes.
            let shift =
                if name == "shop" { 1 + dice.below(SCHEMES.len() - 1) } else { dice.below(SCHEMES.len()) };
            Group { name, schemes: [before, (before + shift) % SCHEMES.len()], workloads: workloads.into() }
        })
        .collect();

    let (mut objects, mut beside) = (Vec::new(), Vec::new());
    for group in &groups {
        objects.extend(group.workloads.iter().map(|name| workload_in(group, name, dice)));
        for number in 0..1 + dice.below(2) {
            let (name, scope) = (format!("{}-{number}", group.name), group.scope(dice, false));
            let versions = [0, 1].map(|v| {
                service(&name, "").with_spec(json!({"selector": group.selector(&scope, v)["matchLabels"]}))
            });
            objects.push(versions);
        }
        if dice.below(4) == 0 {
            let selector = &group.selector(&Scope::One(dice.pick(&group.workloads)), 0)["matchLabels"];
            beside.push(
                service(&format!("{}-outside", group.name), "").with_spec(json!({"selector": selector})),
            );
        }
        if dice.below(3) > 0 {
            let scope = group.scope(dice, true);
            // Kubernetes can't work out maxUnavailable over a DaemonSet, and reselect blocks on such a budget.
            let is_its_daemon_set = |[old, _]: &[Value; 2]| {
                old["kind"] == "DaemonSet"
                    && group.workloads.iter().any(|name| old["metadata"]["name"] == *name)
            };
            let limit = if objects.iter().any(is_its_daemon_set) { "minAvailable" } else { "maxUnavailable" };
            let spec = |version| json!({"selector": group.selector(&scope, version), limit: 1});
            objects.push(
                [0, 1].map(|version| object("policy/v1", "PodDisruptionBudget", group.name, spec(version))),
            );
        }
        if dice.below(3) > 0 {
            let peers: Vec<_> = (0..dice.below(3))
                .map(|_| {
                    let peer = &groups[dice.below(groups.len())];
                    (peer, peer.scope(dice, true))
                })
                .collect();
            objects.push(policy(group.name, (group, group.scope(dice, true)), &peers, dice.below(4) == 0));
        }
    }
    for last in (1..objects.len()).rev() {
        objects.swap(last, dice.below(last + 1));
    }
    let (before, after) = objects.into_iter().map(|[before, after]| (before, after)).unzip();
    Release { before, after, beside }
}
