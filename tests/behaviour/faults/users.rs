//! A pod dies, or a user acts, just after one of the operator's writes.

use sandbox::{Fault, Relayed};
use serde_json::{Value, json};
use stage::Scene;
use stage::manifests::{With, container};

use super::protocol::{Protocol, Run};
use super::{RUNS_AT_ONCE, campaign, draw, sample, stage_for_many_runs};
use crate::{Seen, assert_mentions, run, shared_stage};

#[derive(Clone, Copy, Debug, Hash, PartialEq)]
enum Act {
    KillPod,
    Scale,
    Deploy,
    Pause,
    DeleteWorkload,
    DeleteMigration,
    DeleteNamespace,
}

const ACTS: [Act; 7] = [
    Act::KillPod,
    Act::Scale,
    Act::Deploy,
    Act::Pause,
    Act::DeleteWorkload,
    Act::DeleteMigration,
    Act::DeleteNamespace,
];
const POINTS_AN_ACT: usize = 6;

type Choice = fn(&Relayed) -> bool;

impl Run<'_> {
    /// Whether there was a workload to patch. For an instant there is none, and the client gets a 404.
    async fn patch_spec(&self, name: &str, spec: Value) -> bool {
        let Scene { stage, namespace, .. } = &self.scene;
        let Err(error) = stage.patch(namespace, self.protocol.kind, name, &json!({}).with_spec(spec)).await
        else {
            return true;
        };
        let is_404 = matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 404);
        assert!(is_404, "{namespace}: {error:#}");
        if name == "web" {
            self.assert_in_the_swap().await;
        }
        false
    }

    async fn assert_in_the_swap(&self) {
        let step = &self.scene.get("SelectorMigration", "web").await["status"]["step"];
        assert_eq!(step, "Swap", "{}: the workload is missing", self.scene.namespace);
    }

    async fn source_stands(&self) -> bool {
        self.scene.find(self.protocol.kind, "web").await.is_some_and(|web| {
            web["metadata"]["uid"] == self.source && web["metadata"]["deletionTimestamp"].is_null()
        })
    }

    /// Unless the source was deleted already, the pause leaves it standing, and an ordinary workload.
    async fn pause_and_resume(&mut self) {
        let stood = self.source_stands().await;
        self.scene.set_mode("web", "Pause").await;
        self.scene.operator().restart().await;
        self.scene.phase("web", if stood { "Paused" } else { "Complete" }).await;
        if stood {
            crate::modes::assert_ordinary(&self.scene, self.protocol.kind, &self.source).await;
            self.scene.set_mode("web", "Run").await;
            self.play(false, |_| {}).await;
        }
        self.ends_as_without_faults().await;
    }

    async fn go_on(&mut self) -> Value {
        self.scene.operator().restart().await;
        self.scene.completed("web").await;
        self.state().await
    }

    /// A standing source makes its new pod's claim at the old size, and the sandbox has no provisioner to
    /// bind it, without which it can't grow.
    async fn provision_the_new_claim(&self) {
        if self.protocol.migration["spec"]["statefulSet"].is_object() && self.source_stands().await {
            let is_made = async || self.scene.claims("/spec").await.get(self.protocol.pods).map(drop);
            self.scene.eventually("the new pod's claim", is_made).await;
            self.scene.bind_claims().await;
        }
    }

    async fn suffer(&mut self, act: Act) {
        let baseline = self.protocol.baseline().await;
        let Protocol { kind, pods, .. } = *self.protocol;
        let (namespace, mut floor) = (self.scene.namespace.clone(), pods);
        match act {
            Act::KillPod => {
                self.scene.delete("Pod", self.pods().await[0]["metadata"]["name"].as_str().unwrap()).await;
                assert_eq!(self.go_on().await, baseline.end, "{namespace}");
                floor -= 1;
            }
            Act::Scale if self.protocol.merges() => {
                let successor =
                    self.scene.find(kind, "web").await.filter(|web| web["metadata"]["uid"] != self.source);
                let scaled = self.patch_spec("web-2", json!({"replicas": 3})).await;
                self.go_on().await;
                let found = self.pods().await.len();
                // After the swap, the name stands for a shard of another size.
                let wanted = if !scaled {
                    3..=3
                } else if successor.is_some() {
                    4..=5
                } else {
                    5..=5
                };
                assert!(wanted.contains(&found), "{namespace}: {found} pods");
            }
            Act::Scale => {
                let scaled = self.patch_spec("web", json!({"replicas": pods + 1})).await;
                self.provision_the_new_claim().await;
                self.go_on().await;
                let (found, wanted) = (self.pods().await.len(), pods + usize::from(scaled));
                // After a split, the name stands for one shard.
                assert!(
                    found == wanted || self.protocol.splits() && found == wanted + 1,
                    "{namespace}: {found} pods"
                );
            }
            Act::Deploy => {
                let deploy = json!({"template": {"spec": {"containers": [container("app:2")]}}});
                let deployed = self.patch_spec("web", deploy.clone()).await;
                if self.protocol.merges() {
                    self.patch_spec("web-2", deploy).await;
                }
                self.go_on().await;
                let web = self.scene.get(kind, "web").await;
                assert_eq!(
                    web["spec"]["template"]["spec"]["containers"][0]["image"] == "app:2",
                    deployed,
                    "{namespace}"
                );
                floor -= usize::from(kind != "Deployment");
            }
            Act::Pause => return self.pause_and_resume().await,
            Act::DeleteWorkload => {
                match self.scene.find(kind, "web").await {
                    Some(web) if web["metadata"]["deletionTimestamp"].is_null() => {
                        return self.delete_for_good(&web).await;
                    }
                    Some(_) => self.fail_to_delete().await,
                    // The instant in which a client gets a 404.
                    None => self.assert_in_the_swap().await,
                }
                assert_eq!(self.go_on().await, baseline.end, "{namespace}");
            }
            Act::DeleteMigration => {
                self.scene.delete("SelectorMigration", "web").await;
                self.scene.operator().restart().await;
                self.scene.gone("SelectorMigration", "web").await;
                if self.protocol.strands() {
                    self.outlast_the_rescue().await;
                }
                self.scene.assert_no_traces().await;
                let end = self.state().await;
                assert!(end == baseline.end || end == self.start, "{namespace}: {end:#}");
            }
            Act::DeleteNamespace => return self.delete_namespace().await,
        }
        Seen::by(&self.witness, &self.scene).await.endpoints_at_least("web", floor);
    }

    /// A Service that got its pods back keeps them when the migration goes, until its user writes it again.
    async fn outlast_the_rescue(&self) {
        self.scene.until_no_traces().await;
        let (seen, namespace) = (Seen::by(&self.witness, &self.scene).await, &self.scene.namespace);
        assert_eq!(self.witness.now().endpoints["early"], seen.report.most_endpoints["early"], "{namespace}");
        if self.scene.get("Deployment", "web").await["metadata"]["uid"] == self.source {
            self.scene.given(&self.neighbours).await;
        }
    }

    async fn die_after_creating_the_successor(&mut self) {
        self.scene.migrate_until(&self.protocol.migration, "Swap").await;
        self.fail_to_delete().await;
        let creates_web = |write: &Relayed| write.method == "POST" && write.body.contains(r#""name":"web","#);
        self.scene.operator().kill().await;
        self.scene.relay().inject_when(creates_web, Fault::CutOffAfter);
        self.scene.operator().restart().await;
        self.scene.eventually("the successor", async || self.scene.relay().has_fired().then_some(())).await;
        assert_eq!(self.scene.get("SelectorMigration", "web").await["status"]["step"], "Swap");
    }

    async fn die_while_the_stateful_set_is_orphaned(&mut self) {
        self.scene.migrate_until_held(&self.protocol.migration).await;
        self.scene.operator().kill().await;
        let is_orphaned = |web: &Value| web["metadata"]["finalizers"] == json!(["reselect.io/hold"]);
        self.scene.until("StatefulSet", "web", "to lose its children", is_orphaned).await;
    }

    /// Whether the fault fired.
    async fn scale_the_held_stateful_set(&mut self, is_chosen: Choice, fault: Fault) -> bool {
        self.die_while_the_stateful_set_is_orphaned().await;
        assert!(self.patch_spec("web", json!({"replicas": 3})).await);
        self.scene.relay().inject_when(is_chosen, fault);
        self.scene.operator().restart().await;
        let fired_or_ended = async || {
            let ended =
                self.scene.get("SelectorMigration", "web").await["status"]["completionTime"].is_string();
            let fired = self.scene.relay().has_fired();
            (fired || ended).then_some(fired)
        };
        let fired = self.scene.eventually("the write or the end", fired_or_ended).await;
        if matches!(fault, Fault::CutOffAfter) {
            self.scene.operator().restart().await;
        }
        self.scene.completed("web").await;
        self.scene.settled("StatefulSet", "web").await;
        assert_eq!(self.pods().await.len(), 3, "{}", self.scene.namespace);
        Seen::by(&self.witness, &self.scene).await.endpoints_at_least("web", 2).started_and_stopped(1, 0);
        fired
    }

    /// Stops the operator after this many of the swap's writes, and scales each source that is still held.
    async fn scale_in_the_swap(&mut self, writes: usize) {
        self.scene.migrate_until(&self.protocol.migration, "Swap").await;
        self.scene.operator().kill().await;
        let mut seen = 0;
        let is_chosen = move |write: &Relayed| {
            seen += usize::from(write.path.contains("/deployments"));
            seen == writes
        };
        self.scene.relay().inject_when(is_chosen, Fault::CutOffAfter);
        self.scene.operator().restart().await;
        self.scene.eventually("the write", async || self.scene.relay().has_fired().then_some(())).await;
        let mut wanted = self.protocol.pods;
        for source in self.scene.list("Deployment").await {
            if source["metadata"]["deletionTimestamp"].is_string() {
                let more = json!({"replicas": source["spec"]["replicas"].as_u64().unwrap() + 2});
                assert!(self.patch_spec(source["metadata"]["name"].as_str().unwrap(), more).await);
                wanted += 2;
            }
        }
        self.go_on().await;
        assert_eq!(self.pods().await.len(), wanted, "{}", self.scene.namespace);
        Seen::by(&self.witness, &self.scene).await.endpoints_at_least("web", self.protocol.pods);
    }

    async fn delete_namespace(&mut self) {
        self.scene.delete("Namespace", &self.scene.namespace).await;
        self.scene.operator().restart().await;
        self.scene.gone("Namespace", &self.scene.namespace).await;
    }

    /// A held workload is already deleted, so a second deletion could only be ignored.
    async fn fail_to_delete(&self) {
        let delete = async |flag| {
            self.scene
                .attempt("kubectl", &["delete", self.protocol.kind, "web", "--wait=false", flag], "")
                .await
        };
        self.scene.eventually("the policy to hold", async || delete("--dry-run=server").await.err()).await;
        assert_mentions(&delete("--dry-run=none").await.unwrap_err(), &["holds this workload", "get selmig"]);
    }

    /// A successor that is deleted sooner leaves the pods running, as Kubernetes never gave them to it.
    async fn until_adopted(&self) {
        let kind = if self.protocol.kind == "Deployment" { "ReplicaSet" } else { "Pod" };
        let is_controlled = |child: &Value| {
            let mut owners = child["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            owners.any(|owner| owner["controller"] == true)
        };
        let adopted = async || {
            let children = self.scene.list(kind).await;
            children.iter().filter(|child| is_in_first_target(child)).all(is_controlled).then_some(())
        };
        self.scene.eventually("Kubernetes to adopt what is free", adopted).await
    }

    /// Parked pods outlive their Deployment, and a merge always parks. Elsewhere the sibling takes what was parked.
    async fn pods_withheld(&self) -> usize {
        let is_parked = |set: &Value| {
            let mut owners = set["metadata"]["ownerReferences"].as_array().into_iter().flatten();
            owners.any(|owner| owner["controller"] == true && owner["kind"] == "Namespace")
        };
        let mut sets = self.scene.list("ReplicaSet").await;
        sets.retain(|set| self.protocol.merges() && is_in_first_target(set) && is_parked(set));
        sets.iter().map(|set| set["spec"]["replicas"].as_u64().unwrap() as usize).sum()
    }

    async fn delete_for_good(&mut self, web: &Value) {
        if web["metadata"]["uid"] != self.source {
            self.until_adopted().await;
        }
        // Under that finalizer the operator sees the deletion, and passes it on.
        let is_reserved = web["metadata"]["finalizers"].to_string().contains("reselect.io/hold");
        let serving = if is_reserved { 0 } else { self.pods_withheld().await };
        self.scene.delete(self.protocol.kind, "web").await;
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
                let left = self.pods().await.iter().filter(|pod| is_in_first_target(pod)).count();
                (left == serving && self.scene.traces().await.is_empty()).then_some(())
            })
            .await;
    }
}

fn is_in_first_target(object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    labels["suite"] == "shop" && labels["shard"] != "2" && object["metadata"]["deletionTimestamp"].is_null()
}

/// What an abort or a late deletion leaves of an orphan policy is neither the start nor the end.
fn protocols() -> Vec<&'static Protocol> {
    Protocol::all().into_iter().filter(|protocol| !protocol.aborts && protocol.orphan_pods == 0).collect()
}

/// The two points at which status can't tell the operator what the user did.
#[test]
fn a_deletion_is_never_undone_around_the_swap() {
    run(async {
        let stage = stage_for_many_runs().await;
        let play = async |protocol: &Protocol, act| {
            let mut run = protocol.set_up(&stage, &format!("swap-{act:?}")).await;
            run.die_after_creating_the_successor().await;
            match act {
                Act::DeleteWorkload => run.delete_for_good(&run.scene.get(protocol.kind, "web").await).await,
                _ => run.delete_namespace().await,
            }
        };
        let acts = [Act::DeleteWorkload, Act::DeleteNamespace].into_iter();
        let points = acts.flat_map(|act| sample(act, 1, protocols()).into_iter().map(move |p| (p, act)));
        let runs =
            points.map(|(protocol, act)| (format!("{act:?} in {}", protocol.name), play(protocol, act)));
        campaign("deletions at the swap", RUNS_AT_ONCE, runs).await;
    });
}

#[test]
fn a_scale_that_a_held_source_accepts_is_kept() {
    run(async {
        let stage = stage_for_many_runs().await;
        let play = async |name, writes| {
            let mut run = Protocol::named(name).set_up(&stage, &format!("scale-in-swap-{writes}")).await;
            run.scale_in_the_swap(writes).await;
        };
        let names = ["shards", "merge", "merge-reweighted"].into_iter();
        let points = names.flat_map(|name| (1..=3).map(move |writes| (name, writes)));
        let runs = points.map(|(name, writes)| (format!("{name} after write {writes}"), play(name, writes)));
        campaign("scales in the swap", RUNS_AT_ONCE, runs).await;
    });
}

#[test]
fn a_held_stateful_set_that_is_written_after_it_lost_its_revisions_is_handed_over() {
    run(async {
        let stage = shared_stage().await;
        let play = async |act| {
            let protocol = Protocol::named("statefulset");
            let mut run = protocol.set_up(&stage, &format!("held-{act:?}")).await;
            run.die_while_the_stateful_set_is_orphaned().await;
            // Its controller fails at each, and doubles the time to its next try.
            for write in 0..20 {
                let note = json!({"metadata": {"annotations": {"write": write.to_string()}}});
                run.scene.patch("StatefulSet", "web", note).await;
            }
            run.suffer(act).await;
            for revision in run.scene.list("ControllerRevision").await {
                let owner = &revision["metadata"]["ownerReferences"][0];
                assert_eq!(owner["controller"], true, "{revision}");
            }
        };
        campaign(
            "writes to a held StatefulSet",
            2,
            [Act::Scale, Act::Deploy].map(|a| (format!("{a:?}"), play(a))),
        )
        .await;
    });
}

#[test]
fn a_write_that_gets_a_held_stateful_set_to_report_may_be_cut_off_or_lose_its_answer() {
    let lends = |write: &Relayed| {
        write.path.contains("/controllerrevisions/web-") && write.body.contains(r#""controller":true"#)
    };
    let wakes = |write: &Relayed| write.body.contains("reselect.io/Woken");
    let takes_back = |write: &Relayed| {
        write.path.contains("/controllerrevisions/web-") && !write.body.contains(r#""controller":true"#)
    };
    let writes: [(_, Choice); 3] = [("lend", lends), ("wake", wakes), ("take", takes_back)];
    run(async {
        let stage = shared_stage().await;
        let play = async |name, is_chosen: Choice, fault| {
            // The controller's own retry can come first, and then there is no wake to break.
            for _ in 0..10 {
                let mut run = Protocol::named("statefulset").set_up(&stage, name).await;
                if run.scale_the_held_stateful_set(is_chosen, fault).await {
                    return;
                }
            }
            panic!("the operator never made the write: {name}");
        };
        let runs = writes.into_iter().flat_map(|(name, is_chosen)| {
            [Fault::CutOffAfter, Fault::LoseAnswer]
                .map(|fault| (format!("{fault:?} at {name}"), play(name, is_chosen, fault)))
        });
        campaign("faults at a held StatefulSet", RUNS_AT_ONCE, runs).await;
    });
}

#[test]
fn a_successor_deleted_before_it_has_the_pods_leaves_them_serving() {
    run(async {
        let protocol = Protocol::named("parked");
        let mut run = protocol.set_up(&shared_stage().await, "abandoned").await;
        run.die_after_creating_the_successor().await;
        // With the sibling, Kubernetes would give the freed ReplicaSets to that.
        for name in ["sibling", "web"] {
            run.scene.delete("Deployment", name).await;
        }
        run.scene.operator().restart().await;
        let ended = run.scene.phase("web", "Aborted").await;
        assert_mentions(&ended["status"]["conditions"][0].to_string(), &["Abandoned", "reselect orphans"]);
        run.scene.assert_no_traces().await;
        assert!(run.scene.list("Deployment").await.is_empty());
        Seen::by(&run.witness, &run.scene).await.endpoints_at_least("web", 2).replaced(0);
    });
}

#[test]
fn a_source_deleted_while_its_replica_sets_are_parked_leaves_no_trace() {
    run(async {
        let protocol = Protocol::named("parked-rolling");
        let mut run = protocol.set_up(&shared_stage().await, "deleted").await;
        run.scene.migrate_until(&protocol.migration, "ClaimSource").await;
        run.delete_for_good(&run.scene.get("Deployment", "web").await).await;
    });
}

/// For each act, one seeded write in each stretch of the migration, unless `RESELECT_EVERY` names acts.
fn points(protocol: &Protocol, writes: usize) -> Vec<(Act, usize)> {
    let acts = ACTS.into_iter().filter(|act| *act != Act::Scale || protocol.kind != "DaemonSet");
    if let Ok(word) = std::env::var("RESELECT_EVERY") {
        let named = acts.filter(|act| format!("{act:?}").contains(&word));
        return named.flat_map(|act| (1..=writes).map(move |write| (act, write))).collect();
    }
    let stretch = writes.div_ceil(POINTS_AN_ACT);
    let point = |act, n| (act, 1 + n * stretch + draw((protocol.name, act, n), stretch));
    acts.flat_map(|act| sample((protocol.name, act), 1, (0..POINTS_AN_ACT).map(|n| point(act, n)).collect()))
        .collect()
}

#[test]
fn a_pod_may_die_and_a_user_may_act_at_any_point() {
    run(async {
        for protocol in sample("users", 1, protocols()) {
            let stage = stage_for_many_runs().await;
            let play = async |act, write| {
                let mut run = protocol.set_up(&stage, &format!("{act:?}-{write}")).await;
                run.start_until(write).await;
                run.suffer(act).await;
            };
            let runs = points(protocol, protocol.baseline().await.writes).into_iter();
            campaign(
                &format!("users during {}", protocol.name),
                RUNS_AT_ONCE,
                runs.map(|(act, write)| (format!("{act:?} after write {write}"), play(act, write))),
            )
            .await;
        }
    });
}
