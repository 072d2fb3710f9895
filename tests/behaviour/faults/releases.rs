//! Whole releases in automatic mode: reported ones and random ones, with every client.

use std::sync::Arc;

use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Promise, Release, Stage};

use super::generator::{Dice, generate};
use super::installed::{CONFLICT_WITH_US, Installed};
use super::{campaign, sample};
use crate::automatic::client::{ALL_CLIENTS, Client};
use crate::automatic::{PIN_LASTS, until_pins_stay, webhook_stage};
use crate::{BINARY, assert_mentions, is_full_run, run, story};

const AT_ONCE: usize = 5;
pub(super) const REPORTED: [&str; 6] = [
    "policy-and-budget-first",
    "policy-peer-first",
    "policy-replaced",
    "service-outside-the-release",
    "service-over-two-workloads-last",
    "siblings-widened-at-once",
];

async fn there_and_back(stage: &Arc<Stage>, name: &str, release: Release, client: Client) {
    let installed = Installed::new(stage, name, release, client).await;
    let start = installed.witness.now();
    installed.forward().await;
    installed.back().await;
    installed.judge(&start).await;
}

/// Helm sorts the objects itself.
fn ways() -> Vec<(Client, bool)> {
    let all = ALL_CLIENTS.into_iter().flat_map(|client| [(client, false), (client, true)]);
    all.filter(|(client, reversed)| !(client.is_helm() && *reversed)).collect()
}

#[test]
fn every_reported_release_goes_there_and_back() {
    run(async {
        let stage = webhook_stage().await;
        let plays = sample("reported", 2, REPORTED.into())
            .into_iter()
            .flat_map(|name| sample(name, 1, ways()).into_iter().map(move |way| (name, way)));
        let runs = plays.map(|(name, (client, reversed))| {
            let release =
                if reversed { Release::named(name).in_reverse_order() } else { Release::named(name) };
            (
                format!("{name} by {client:?}, reversed {reversed}"),
                there_and_back(stage, name, release, client),
            )
        });
        campaign("reported releases", AT_ONCE, runs).await;
    });
}

#[test]
fn the_last_of_many_workloads_may_come_long_after_its_service() {
    run(async {
        let mut release = Release::named("many-workloads");
        let is_played = |object: &Value| {
            is_full_run() || ["part-0", "part-39"].map(Value::from).contains(&object["metadata"]["name"])
        };
        release.before.retain(is_played);
        release.after.retain(is_played);
        let stage = webhook_stage().await;
        let runs =
            sample("many", 1, vec![Client::Helm3, Client::Helm4, Client::Kubectl, Client::KubectlServerSide]);
        let runs = runs
            .into_iter()
            .map(|client| (format!("{client:?}"), there_and_back(stage, "many", release.clone(), client)));
        campaign("many workloads", 1, runs).await;
    });
}

#[test]
fn a_refused_release_leaves_the_service_its_pods_for_good() {
    run(async {
        let play = async |client: Client, reversed| {
            let release = Release::named("claim-renamed-too");
            let release = if reversed { release.in_reverse_order() } else { release };
            let installed = Installed::new(webhook_stage().await, "refused", release, client).await;
            let (Installed { scene, release, .. }, start) = (&installed, installed.witness.now());
            assert_mentions(
                &client.send(scene, &release.before, &release.after).await.unwrap_err(),
                &["denied"],
            );
            let status = until_pins_stay(scene).await;
            // This one dry-runs everything first, and then sends nothing.
            if client != Client::Differing {
                assert_mentions(
                    &status,
                    &[
                        "service/db",
                        "name=db",
                        "StatefulSet db, whose update was refused",
                        "automatic=disabled",
                    ],
                );
                let told = async || {
                    scene.kubectl("events --for service/db").await.contains("SelectorPinned").then_some(())
                };
                scene.eventually("an Event", told).await;
            }
            installed.back().await;
            installed.judge(&start).await;
        };
        let runs = sample("refused", 2, ways()).into_iter();
        campaign(
            "refused releases",
            AT_ONCE,
            runs.map(|(c, r)| (format!("{c:?}, reversed {r}"), play(c, r))),
        )
        .await;
    });
}

/// A write of ours takes the field, and only the next one can give it back.
#[test]
fn a_rollback_that_conflicts_with_the_end_of_a_pin_loses_nothing_and_passes_when_sent_again() {
    run(async {
        let stage = Stage::start(BINARY).await;
        let operator = stage.webhook_operator("conflict", &[]).await;
        for resource in sample("conflict", 1, vec!["networkpolicies", "poddisruptionbudgets", "services"]) {
            let release = Release::named("policy-and-budget-first");
            let installed = Installed::new(&stage, resource, release, Client::KubectlServerSide).await;
            let Installed { scene, client, release: Release { before, after, .. }, .. } = &installed;
            let (start, path, mut is_taken) = (installed.witness.now(), format!("/{resource}/web"), false);
            let gives_back = move |write: &sandbox::Relayed| {
                let is_edit = write.path.ends_with(&path);
                is_taken |= is_edit && write.body.contains(r#""role":"front""#);
                is_taken && is_edit && write.body.contains("managedFields")
            };
            operator.relay.inject_each(gives_back, sandbox::Fault::Refuse(500));
            client.send(scene, before, after).await.unwrap();
            scene.eventually("the pin to end", async || operator.relay.has_fired().then_some(())).await;

            let refusal = client.send_back(scene, after, before).await.unwrap_err();
            assert_mentions(&refusal, &[CONFLICT_WITH_US]);
            operator.relay.disarm();
            scene
                .eventually("the rollback", async || client.send_back(scene, after, before).await.ok())
                .await;
            scene.assert_as_written(before).await;
            installed.judge(&start).await;
        }
    });
}

async fn play_random(stage: &Arc<Stage>, number: usize) {
    let dice = &mut Dice { release: number, throws: 0 };
    let (release, client) = (generate(dice), ALL_CLIENTS[dice.below(ALL_CLIENTS.len())]);
    let installed = Installed::new(stage, &format!("random-{number}"), release.clone(), client).await;
    let (scene, start) = (&installed.scene, installed.witness.now());
    let changing = |n: &usize| {
        release.after[*n]["spec"]["template"].is_object()
            && release.after[*n]["spec"]["selector"] != release.before[*n]["spec"]["selector"]
    };
    match dice.below(4) {
        0 => {
            let workloads: Vec<_> = (0..release.after.len()).filter(changing).collect();
            let (mut broken, bad) = (release.after.clone(), workloads[dice.below(workloads.len())]);
            broken[bad] = broken[bad].clone().with_spec(json!({"minReadySeconds": -1}));
            assert_mentions(
                &client.send(scene, &release.before, &broken).await.unwrap_err(),
                &["minReadySeconds"],
            );
            until_pins_stay(scene).await;
            // Helm 3 would compute its next upgrade from the last one that passed.
            if client.is_helm() || dice.below(2) == 0 {
                installed.back().await
            } else {
                installed.forward().await
            }
        }
        1 if !client.is_helm() => {
            let sent = &release.after[..1 + dice.below(release.after.len())];
            let sent = client.send(scene, &[], sent).await;
            sent.unwrap_or_else(|error| panic!("{}: {error}", scene.namespace));
            installed.back_while_pins_end().await;
        }
        1 => {
            installed.forward().await;
            installed.back().await;
        }
        _ => installed.forward().await,
    }
    installed.judge(&start).await;
}

#[test]
fn random_releases_pass_are_refused_or_are_rolled_back() {
    run(async {
        for batch in sample("random", 1, (0..200).collect()).chunks(50) {
            // Hundreds of namespaces slow a cluster down.
            let mut own = None;
            if is_full_run() {
                let stage = Stage::start(BINARY).await;
                own = Some((
                    stage.webhook_operator(&format!("random-{}", batch[0]), &[PIN_LASTS]).await,
                    stage,
                ));
            }
            let stage = match &own {
                Some((_, stage)) => stage,
                None => webhook_stage().await,
            };
            let runs = batch.iter().map(|number| (number.to_string(), play_random(stage, *number)));
            campaign(&format!("random releases from {}", batch[0]), AT_ONCE, runs).await;
        }
    });
}

#[test]
fn the_promise_is_seen_to_break_where_there_is_no_webhook() {
    story(async |scene| {
        let Release { before, after, .. } = Release::named("policy-and-budget-first");
        scene.given(&before).await;
        for (changed, lost) in [(0, "NetworkPolicy"), (1, "PodDisruptionBudget"), (2, "Service")] {
            let promise = Promise::watch(&scene, &before, &after).await;
            scene.apply(&after[changed]).await;
            scene.apply(&before[changed]).await;
            assert_mentions(&promise.breach(&scene).await.unwrap(), &[lost, "web has web' became false"]);
        }
        let promise = Promise::watch(&scene, &before, &after).await;
        scene.apply(&before[0].clone().with_spec(json!({"ingress": [{}]}))).await;
        assert_mentions(&promise.breach(&scene).await.unwrap(), &["reaches web' became true"]);
    });
}
