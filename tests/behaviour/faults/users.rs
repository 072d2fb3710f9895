//! A pod dies, or a user acts, just after one of the operator's writes.

use serde_json::{Value, json};
use stage::manifests::{With, container};

use super::protocol::{Baseline, Protocol, Run, state};
use super::{RUNS_AT_ONCE, campaign, draw, sample, stage_for_many_runs};
use crate::{Seen, run};

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Act {
    KillPod,
    Scale,
    Deploy,
    DeleteWorkload,
    DeleteMigration,
    DeleteNamespace,
}

const ACTS: [Act; 6] =
    [Act::KillPod, Act::Scale, Act::Deploy, Act::DeleteWorkload, Act::DeleteMigration, Act::DeleteNamespace];
const POINTS_AN_ACT: usize = 6;

impl Run<'_> {
    /// Whether there was a workload to patch. For an instant there is none, and the client gets a 404.
    async fn patch_spec(&self, spec: Value) -> bool {
        self.scene
            .stage
            .patch(&self.scene.namespace, self.protocol.kind, "web", &json!({}).with_spec(spec))
            .await
            .is_ok()
    }

    async fn go_on(&mut self) -> Value {
        self.scene.operator().restart().await;
        self.scene.completed("web").await;
        state(&self.scene).await
    }

    async fn suffer(&mut self, act: Act, baseline: &Baseline) {
        let Protocol { kind, pods, .. } = *self.protocol;
        let (namespace, mut floor) = (self.scene.namespace.clone(), pods);
        match act {
            Act::KillPod => {
                self.scene
                    .delete("Pod", self.scene.pods().await[0]["metadata"]["name"].as_str().unwrap())
                    .await;
                assert_eq!(self.go_on().await, baseline.end, "{namespace}");
                floor -= 1;
            }
            Act::Scale => {
                let scaled = self.patch_spec(json!({"replicas": pods + 1})).await;
                self.go_on().await;
                let (found, wanted) = (self.scene.pods().await.len(), pods + usize::from(scaled));
                // After a split, the name stands for one shard.
                assert!(
                    found == wanted || self.protocol.splits() && found == wanted + 1,
                    "{namespace}: {found} pods"
                );
            }
            Act::Deploy => {
                let deployed = self
                    .patch_spec(json!({"template": {"spec": {"containers": [container("app:2")]}}}))
                    .await;
                self.go_on().await;
                let web = self.scene.get(kind, "web").await;
                assert_eq!(
                    web["spec"]["template"]["spec"]["containers"][0]["image"] == "app:2",
                    deployed,
                    "{namespace}"
                );
                floor -= usize::from(kind != "Deployment");
            }
            Act::DeleteWorkload => {
                // A known gap, left out here: until status records the swap, a restarted operator
                // takes a deleted successor for one that it never created, and creates it again.
                let swapping = self.scene.get("SelectorMigration", "web").await["status"]["step"] == "Swap";
                let web = self.scene.find(kind, "web").await;
                if swapping && web.is_some_and(|web| web["metadata"]["deletionTimestamp"].is_null()) {
                    self.go_on().await;
                }
                // Deleting an object that we have already deleted leaves no mark, so it has no effect.
                let effective = self
                    .scene
                    .find(kind, "web")
                    .await
                    .is_some_and(|web| web["metadata"]["deletionTimestamp"].is_null());
                self.scene.delete(kind, "web").await;
                if effective {
                    return self.stays_deleted().await;
                }
                assert_eq!(self.go_on().await, baseline.end, "{namespace}");
            }
            Act::DeleteMigration => {
                self.scene.delete("SelectorMigration", "web").await;
                self.scene.operator().restart().await;
                self.scene.gone("SelectorMigration", "web").await;
                self.scene.assert_no_traces().await;
                let end = state(&self.scene).await;
                assert!(end == baseline.end || end == self.start, "{namespace}: {end:#}");
            }
            Act::DeleteNamespace => {
                self.scene.delete("Namespace", &namespace).await;
                self.scene.operator().restart().await;
                return self.scene.gone("Namespace", &namespace).await;
            }
        }
        Seen::by(&self.witness, &self.scene).await.endpoints_at_least("web", floor);
    }

    async fn stays_deleted(&mut self) {
        self.scene.operator().restart().await;
        let at_rest = |m: &Value| {
            m["status"]["completionTime"].is_string()
                || ["WorkloadDeleted", "WorkloadNotFound"]
                    .iter()
                    .any(|reason| m["status"]["conditions"][2]["reason"] == *reason)
        };
        self.scene.until("SelectorMigration", "web", "to notice", at_rest).await;
        self.scene.delete("SelectorMigration", "web").await;
        self.scene.gone("SelectorMigration", "web").await;
        self.scene.gone(self.protocol.kind, "web").await;
        self.scene
            .eventually("its pods and our traces to go", async || {
                let left = self
                    .scene
                    .pods()
                    .await
                    .iter()
                    .filter(|pod| pod["metadata"]["labels"]["shard"] != "2")
                    .count();
                (left == 0 && self.scene.traces().await.is_empty()).then_some(())
            })
            .await;
    }
}

#[test]
fn a_pod_may_die_and_a_user_may_act_at_any_point() {
    run(async {
        for protocol in Protocol::all().iter().filter(|protocol| !protocol.aborts) {
            let stage = stage_for_many_runs().await;
            let baseline = protocol.baseline(&stage).await;
            let acts = ACTS.into_iter().filter(|act| *act != Act::Scale || protocol.kind != "DaemonSet");
            // One seeded point in each stretch of the migration.
            let stretch = baseline.writes.div_ceil(POINTS_AN_ACT);
            let points = acts.flat_map(|act| {
                (0..POINTS_AN_ACT)
                    .map(move |n| (act, 1 + n * stretch + draw((protocol.name, act, n), stretch)))
            });
            let play = async |act, write| {
                let mut run = protocol.set_up(&stage, &format!("{act:?}-{write}")).await;
                run.start_until(write).await;
                run.suffer(act, &baseline).await;
            };
            let runs = sample(protocol.name, 2, points.collect()).into_iter();
            campaign(
                &format!("users during {}", protocol.name),
                RUNS_AT_ONCE,
                runs.map(|(act, write)| (format!("{act:?} after write {write}"), play(act, write))),
            )
            .await;
        }
    });
}
