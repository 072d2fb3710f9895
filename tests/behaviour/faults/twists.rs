//! Random releases that also add, drop or rename a workload, change its kind, or have a mistake. Where the plan
//! passes one, nothing is lost. Where it blocks one, going on loses something.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Promise, Release};

use super::generator::{Dice, generate};
use super::{campaign, sample};
use crate::automatic::client::{ALL_CLIENTS, Client};
use crate::verdicts::Upgrade;
use crate::{Seen, run, shared_scene};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Twist {
    Add,
    /// With the Services that had only its pods.
    Drop,
    DropAndForgetItsServices,
    Rename,
    ChangeKind,
    ForgetItsSelector,
    /// Its Service asks for a label that only its next pods have.
    NarrowAService,
    NumberInASelector,
}

const TWISTS: [Twist; 8] = [
    Twist::Add,
    Twist::Drop,
    Twist::DropAndForgetItsServices,
    Twist::Rename,
    Twist::ChangeKind,
    Twist::ForgetItsSelector,
    Twist::NarrowAService,
    Twist::NumberInASelector,
];

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

fn is_workload(object: &Value) -> bool {
    object["spec"]["template"].is_object()
}

fn serves(service: &Value, workload: &Value) -> bool {
    let selector = json!({"matchLabels": service["spec"]["selector"]});
    service["kind"] == "Service"
        && is_workload(workload)
        && stage::selects(&selector, &workload["spec"]["template"]["metadata"]["labels"])
}

/// So that a gap is long enough to be seen.
fn slow(workload: Value) -> Value {
    workload.with_spec(
        json!({"template": {"metadata": {"annotations": {"sandbox.test/ready-after-ms": "2500"}}}}),
    )
}

/// Applies the twist to one workload of the new version. A new name begins with the old, by which a promise knows the pods.
fn twist(Release { before, after, beside }: &mut Release, twist: Twist, dice: &mut Dice) {
    let workloads = Vec::from_iter((0..after.len()).filter(|place| is_workload(&after[*place])));
    let place = workloads[dice.below(workloads.len())];
    let (old, new) = (before[place].clone(), after[place].clone());
    match twist {
        Twist::Add => after.push(serde_json::from_str(&new.to_string().replace(name(&new), "w9")).unwrap()),
        Twist::Drop | Twist::DropAndForgetItsServices => {
            after.remove(place);
            let rest = after.clone();
            let is_left =
                |service: &Value| serves(service, &new) && !rest.iter().any(|other| serves(service, other));
            after.retain(|object| twist != Twist::Drop || !is_left(object));
            beside.retain(|service| twist != Twist::Drop || !serves(service, &old));
        }
        Twist::Rename => {
            let renamed = new.clone().with(json!({"metadata": {"name": format!("{}-next", name(&new))}}));
            after[place] = if new["kind"] == "Deployment" { renamed } else { slow(renamed) };
        }
        Twist::ChangeKind => {
            let kind = if new["kind"] == "Deployment" { "StatefulSet" } else { "Deployment" };
            let spec = json!({"selector": new["spec"]["selector"], "template": new["spec"]["template"]});
            after[place] = slow(workload(kind, name(&new), 1, "").with_spec(spec));
        }
        Twist::ForgetItsSelector => after[place]["spec"]["selector"] = old["spec"]["selector"].clone(),
        Twist::NarrowAService => {
            before.push(
                service("own", "").with_spec(json!({"selector": old["spec"]["selector"]["matchLabels"]})),
            );
            after.push(
                service("own", "ready=yes")
                    .with_spec(json!({"selector": new["spec"]["selector"]["matchLabels"]})),
            );
            after[place] = new.with_pod_labels("ready=yes");
        }
        Twist::NumberInASelector => {
            let service = after.iter_mut().find(|object| object["kind"] == "Service").unwrap();
            service["spec"]["selector"]["build"] = json!(0);
        }
    }
}

/// Nothing on the objects of clients other than Helm says that they will be pruned.
fn removals(client: Client, release: &Release) -> String {
    let is_gone =
        |old: &&Value| release.after.iter().all(|new| (&new["kind"], name(new)) != (&old["kind"], name(old)));
    let gone = release.before.iter().filter(is_gone).filter(|_| !client.is_helm());
    gone.map(|old| format!(" --removed {}/{}", old["kind"].as_str().unwrap(), name(old))).collect()
}

async fn play(number: usize) {
    let dice = &mut Dice { release: 1000 + number, throws: 0 };
    let (mut release, kind) = (generate(dice), TWISTS[number % TWISTS.len()]);
    twist(&mut release, kind, dice);
    let client = ALL_CLIENTS[dice.below(ALL_CLIENTS.len())];
    let scene = shared_scene(&format!("twist-{number}-{kind:?}-{client:?}")).await;
    let as_text = |objects: &[Value]| Vec::from_iter(objects.iter().map(Value::to_string)).join("\n---\n");
    let upgrade = Upgrade::on(scene, client, [as_text(&release.before), as_text(&release.after)]).await;
    let (scene, mut flags) = (&upgrade.scene, removals(client, &release));
    scene.given(&release.beside).await;

    let [online, offline] = upgrade.plans(&format!("-o json{flags}")).await.map(|plan| plan.json());
    let blocked = |verdict: &Value| {
        let objects = verdict["blockers"]
            .as_array()
            .unwrap()
            .iter()
            .map(|b| b["object"].as_str().unwrap().replace(' ', "/"));
        BTreeSet::from_iter(objects)
    };
    let mut own = blocked(&online);
    own.retain(|object| !object.ends_with("-outside"));
    assert_eq!(own, blocked(&offline), "{}: {online:#} {offline:#}", scene.namespace);
    println!("{}: blocked on {:?}", scene.namespace, blocked(&online));

    let (witness, pods) = (scene.witness().await, scene.pod_uids().await);
    let meanwhile = Promise::watch(scene, &release.before, &release.before)
        .await
        .keeping(&release.before, &release.beside);
    let throughout = Promise::watch(scene, &release.before, &release.after).await;
    let is_refused = online["blockers"].to_string().contains("ManifestRefused");
    if is_refused {
        upgrade.send().await.unwrap_err();
        return;
    }
    flags.extend(blocked(&online).iter().map(|object| format!(" --accept {object}")));
    upgrade.reselect(&format!("migrate{flags}")).await.exits(0);
    assert_eq!(scene.pod_uids().await, pods, "{}", scene.namespace);
    let lost_meanwhile = meanwhile.breach(scene).await;
    upgrade.finish().await;
    if matches!(kind, Twist::Drop | Twist::DropAndForgetItsServices) {
        let is_made = |pod: &Value| {
            release.after.iter().any(|new| is_workload(new) && name(pod).starts_with(name(new)))
        };
        scene
            .eventually("the removed pods to go", async || {
                scene.pods().await.iter().all(is_made).then_some(())
            })
            .await;
    }
    let mut fewest = Seen::by(&witness, scene).await.report.fewest_endpoints;
    fewest.retain(|service, _| {
        release.after.iter().chain(&release.beside).any(|object| name(object) == service)
    });
    let emptied = Vec::from_iter(
        fewest.iter().filter(|(_, count)| **count == 0).map(|(name, _)| format!("Service/{name}")),
    );

    let foreseen = blocked(&online);
    assert!(
        emptied.iter().all(|service| foreseen.contains(service)),
        "{}: {emptied:?} {online:#}",
        scene.namespace
    );
    if foreseen.is_empty() {
        assert_eq!(lost_meanwhile, None, "{}: {online:#}", scene.namespace);
        throughout.assert_kept(scene).await;
    } else {
        assert!(
            !emptied.is_empty() || lost_meanwhile.is_some(),
            "{}: nothing was lost: {online:#}",
            scene.namespace
        );
    }
}

#[test]
fn a_twisted_release_goes_as_its_plan_says() {
    run(async {
        let rounds = sample("twisted", 1, (0..12).collect::<Vec<usize>>()).into_iter();
        let numbers =
            rounds.flat_map(|round| (0..TWISTS.len()).map(move |twist| round * TWISTS.len() + twist));
        campaign("twisted releases", 4, numbers.map(|number| (number.to_string(), play(number)))).await;
    });
}
