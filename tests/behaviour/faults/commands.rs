//! The protocols with no operator: a command runs them from ConfigMaps, and its writes go wrong.

use std::sync::Arc;

use sandbox::{Fault, Relayed};
use serde_json::{Value, json};
use stage::Stage;

use super::protocol::{Protocol, Run};
use super::{FAULTS, RUNS_AT_ONCE, campaign, draw, fail_first_tries, sample, stage_for_many_runs};
use crate::commands::{User, end_the_lease};
use crate::run;

const MOST_COMMANDS: usize = 3;

/// The stored form, as the command line can't ask for every protocol.
async fn store(run: &Run<'_>) {
    let asked = std::slice::from_ref(&run.protocol.migration);
    let defaulted = run.scene.kubectl_with("create --dry-run=server -o json", asked).await.unwrap();
    let metadata = json!({
        "name": "reselect.web",
        "labels": {"reselect.io/stores": "SelectorMigration"},
        "annotations": {"reselect.io/generation": "1"},
    });
    let data = json!({"spec": defaulted.parse::<Value>().unwrap()["spec"].to_string()});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    run.scene.stage.create(&run.scene.namespace, &map).await.unwrap();
}

async fn status(run: &Run<'_>) -> Value {
    let map = run.scene.get("ConfigMap", "reselect.web").await;
    map["data"]["status"].as_str().map_or(Value::Null, |text| text.parse().unwrap())
}

/// Runs the command until it ends, has to be killed, or is to be followed by an abort. Returns what it said.
async fn attend(run: &Run<'_>, user: &User, line: &str, kills: bool) -> String {
    let (scene, mut process, mut step) = (&run.scene, user.starts(&run.scene, line), Value::Null);
    loop {
        let news = async || {
            let is_due =
                run.protocol.aborts && line == "resume web" && scene.pods().await.len() > run.protocol.pods;
            let is_over =
                is_due || kills && user.relay.has_fired() || process.exit_status().unwrap().is_some();
            let now = status(run).await["step"].take();
            (is_over || std::mem::replace(&mut step, now) != step).then_some(is_over)
        };
        if scene.eventually("the command to get on", news).await {
            break;
        }
    }
    process.kill().await.unwrap();
    println!("{}: {}", scene.namespace, process.log());
    user.relay.restore();
    end_the_lease(scene, "web").await;
    process.log()
}

#[derive(Clone, Copy)]
enum Trouble {
    None,
    AtWrite(usize, Fault),
    AtEachFirstTry,
    /// So many writes are refused, before any lands.
    AtTheStart(usize),
}

async fn play(stage: &Arc<Stage>, protocol: &Protocol, trouble: Trouble) {
    let run = protocol.set_up(stage, "command").await;
    let needs_more = protocol.kind != "Deployment" || ["dependents", "custom"].contains(&protocol.name);
    let user = User::of(&run.scene, if needs_more { "cluster-admin" } else { "edit" }).await;
    store(&run).await;
    if let Trouble::AtEachFirstTry = trouble {
        fail_first_tries(&user.relay);
    }
    if let Trouble::AtTheStart(writes) = trouble {
        let mut refusals = std::iter::repeat_n(Fault::Refuse(429), writes);
        user.relay
            .meanwhile(move |write| if write.path.ends_with("reviews") { None } else { refusals.next() });
    }
    if let Trouble::AtWrite(write, fault) = trouble {
        let mut seen = 0;
        let is_chosen = move |request: &Relayed| {
            seen += usize::from(!request.path.ends_with("reviews"));
            seen == write || request.body.contains("completionTime")
        };
        user.relay.inject_when(is_chosen, fault);
    }
    for _ in 0..MOST_COMMANDS {
        if status(&run).await["completionTime"].is_null() {
            let aborts = protocol.aborts && run.scene.pods().await.len() > protocol.pods;
            let kills = !user.relay.has_fired() && matches!(trouble, Trouble::AtWrite(_, Fault::CutOffAfter));
            let is_aborting = aborts || status(&run).await["phase"] == "Aborting";
            let said = attend(&run, &user, if is_aborting { "abort web" } else { "resume web" }, kills).await;
            let must_outlast = matches!(trouble, Trouble::AtEachFirstTry | Trouble::AtTheStart(_));
            assert!(!(must_outlast && said.contains("error: ")), "{said}");
        }
    }
    assert_eq!(user.relay.has_fired(), matches!(trouble, Trouble::AtWrite(..)));
    run.ends_as_the_operators_does(&status(&run).await).await;
    assert_eq!(run.scene.relay().writes(), []);
}

#[test]
fn a_command_runs_every_protocol() {
    run(async {
        let stage = stage_for_many_runs().await;
        let runs = sample("commands", 3, Protocol::all()).into_iter();
        campaign(
            "command",
            RUNS_AT_ONCE,
            runs.map(|one| (one.name.into(), play(&stage, one, Trouble::None))),
        )
        .await;
    });
}

#[test]
fn any_one_write_of_a_command_may_fail() {
    run(async {
        for protocol in sample("one write of a command", 1, Protocol::all()) {
            let stage = stage_for_many_runs().await;
            let writes =
                sample(protocol.name, FAULTS.len(), (1..=protocol.baseline().await.writes).collect());
            let faults = FAULTS.into_iter().cycle().skip(draw(protocol.name, FAULTS.len()));
            let runs = writes.into_iter().zip(faults).map(|(write, fault)| {
                (
                    format!("{fault:?} at write {write}"),
                    play(&stage, protocol, Trouble::AtWrite(write, fault)),
                )
            });
            campaign(&format!("a command and one write of {}", protocol.name), RUNS_AT_ONCE, runs).await;
        }
    });
}

#[test]
fn every_write_of_a_command_may_fail_at_first() {
    run(async {
        let stage = stage_for_many_runs().await;
        let runs = sample("every write of a command", 1, Protocol::all()).into_iter();
        let runs = runs.map(|one| (one.name.into(), play(&stage, one, Trouble::AtEachFirstTry)));
        campaign("a command and every write", RUNS_AT_ONCE, runs).await;
    });
}

#[test]
fn a_command_takes_a_migration_over_through_a_run_of_refusals() {
    run(async { play(&stage_for_many_runs().await, Protocol::all()[0], Trouble::AtTheStart(12)).await });
}
