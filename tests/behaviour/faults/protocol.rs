//! One small migration for each order of steps, and what must hold whatever happens to it.

use std::sync::{Arc, LazyLock};

use sandbox::{Fault, Relayed, Witness};
use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Scene, Stage};
use tokio::sync::OnceCell;

use crate::{Seen, shared_stage};

static KNOWN: LazyLock<Vec<Protocol>> = LazyLock::new(Protocol::known);

pub struct Protocol {
    pub name: &'static str,
    pub kind: &'static str,
    pub pods: usize,
    rolls: bool,
    /// Started with the new pods held unready, and aborted.
    pub aborts: bool,
    /// Made from the live workload and the hash label of its pods.
    neighbours: fn(&Value, &str) -> Vec<Value>,
    /// Pods of orphans, which the migration stops.
    pub orphan_pods: usize,
    pub migration: Value,
    baseline: OnceCell<Baseline>,
}

/// How a run with no fault went.
pub struct Baseline {
    pub writes: usize,
    pub end: Value,
}

pub struct Run<'a> {
    pub protocol: &'a Protocol,
    pub scene: Scene,
    pub witness: Witness,
    pub start: Value,
    /// The UID that the workload had at first.
    pub source: Value,
    pub neighbours: Vec<Value>,
    /// Pods of the neighbours.
    bystanders: usize,
}

/// One of each kind, and one that the workload owns.
fn dependents(web: &Value, _: &str) -> Vec<Value> {
    let selecting = json!({"selector": {"matchLabels": labels("app=web")}});
    vec![
        definition("monitoring.coreos.com", "PodMonitor", json!({})),
        object("monitoring.coreos.com/v1", "PodMonitor", "web", selecting),
        disruption_budget("web", "app=web", 1),
        network_policy("web", "app=web"),
        service("owned", "suite=shop").with(controlled_by(web)),
    ]
}

/// A kind that selects by a plain map, and a scaler that is paused by an annotation.
fn custom_kinds(_: &Value, _: &str) -> Vec<Value> {
    let selecting = json!({"selector": {"matchLabels": labels("app=web")}});
    vec![
        definition("extensions.istio.io", "WasmPlugin", json!({})),
        definition("keda.sh", "ScaledObject", json!({})),
        object("extensions.istio.io/v1", "WasmPlugin", "web", selecting),
        object("keda.sh/v1", "ScaledObject", "web", json!({"scaleTargetRef": {"name": "web"}})),
    ]
}

impl Protocol {
    /// Those that `RESELECT_PROTOCOL` asks for.
    pub fn all() -> Vec<&'static Self> {
        let only = std::env::var("RESELECT_PROTOCOL").unwrap_or_default();
        KNOWN.iter().filter(|protocol| protocol.name.contains(&only)).collect()
    }

    pub fn named(name: &str) -> &'static Self {
        KNOWN.iter().find(|protocol| protocol.name == name).unwrap()
    }

    fn known() -> Vec<Self> {
        let of = |name, migration: Value| Self {
            name,
            kind: "Deployment",
            pods: 2,
            rolls: migration["spec"]["strategy"]["type"] != "InPlace",
            aborts: false,
            neighbours: |_, _| Vec::new(),
            orphan_pods: 0,
            baseline: OnceCell::new(),
            migration,
        };
        let direct = |name, kind, pods| Self {
            kind,
            pods,
            ..of(
                name,
                in_place("web", "suite=shop,app=site").with_spec(json!({"workloadRef": {"kind": kind}})),
            )
        };
        let sibling = |_: &Value, _: &str| vec![deployment("sibling", 0, "suite=shop")];
        let orphaned = |name, policy, migration: Value| Self {
            neighbours: |_, _| {
                let selected = json!({"metadata": {"labels": labels("suite=shop,app=site")}});
                vec![workload("ReplicaSet", "stray", 1, "stray=yes").with(selected)]
            },
            orphan_pods: 1,
            ..of(name, migration.with_spec(json!({"orphanPolicy": policy})))
        };
        let follow_all = json!({"dependentPolicy": {"networkPolicies": "Update"}});
        vec![
            of("rolling", migration("web", "suite=shop,app=site")),
            of("kept", in_place("web", "suite=shop,app=web,tier=ui")),
            of("gated", in_place("web", "suite=shop,app=site")),
            Self {
                neighbours: |_, hash| vec![pod("debugged", hash)],
                ..of("labelled", in_place("web", "suite=shop,app=site"))
            },
            Self {
                neighbours: dependents,
                ..of("dependents", in_place("web", "suite=shop,app=site").with_spec(follow_all))
            },
            Self {
                neighbours: |_, _| vec![service("early", "app=site")],
                ..of("stranded", in_place("web", "suite=shop,app=site"))
            },
            Self {
                neighbours: custom_kinds,
                ..of(
                    "custom",
                    migration("web", "suite=shop,app=site")
                        .with_spec(json!({"dependentPolicy": {"others": "Update"}})),
                )
            },
            orphaned("orphans-adopted", "Adopt", in_place("web", "suite=shop,app=site")),
            orphaned("orphans-deleted", "Delete", migration("web", "suite=shop,app=site")),
            Self { neighbours: sibling, ..of("parked", in_place("web", "suite=shop,app=site")) },
            Self { neighbours: sibling, ..of("parked-rolling", migration("web", "suite=shop,app=site")) },
            of("shards", split(&[1, 1], "InPlace")),
            Self {
                neighbours: |_, _| vec![autoscaler("web", 2, 4)],
                ..of("shards-rolling", split(&[1, 1], "RollingUpdate"))
            },
            Self {
                pods: 3,
                neighbours: |_, _| vec![autoscaler("web", 2, 4), autoscaler("web-2", 1, 2)],
                ..of("merge", regroup(2, &[], "InPlace"))
            },
            Self { pods: 3, ..of("merge-reweighted", regroup(2, &[1, 2], "InPlace")) },
            Self { pods: 3, ..of("merge-rolling", regroup(2, &[], "RollingUpdate")) },
            direct("statefulset", "StatefulSet", 2),
            Self {
                kind: "StatefulSet",
                ..of("claims", in_place("web", "suite=shop,app=site").with_spec(json!({
                    "workloadRef": {"kind": "StatefulSet"},
                    "statefulSet": {"serviceName": "peers", "claimTemplates": [{"name": "data", "storage": "2Gi"}], "existingClaims": "Update"},
                })))
            },
            direct("daemonset", "DaemonSet", 4),
            Self { aborts: true, ..of("abort", migration("web", "suite=shop,app=site")) },
        ]
    }

    pub fn splits(&self) -> bool {
        self.migration["spec"]["targets"].is_array()
    }

    /// Its sources are `web` and `web-2`, which has one of the pods.
    pub fn merges(&self) -> bool {
        self.migration["spec"]["mergeFrom"].is_array()
    }

    /// The Service `early` has the new selector from the start.
    pub fn strands(&self) -> bool {
        self.name == "stranded"
    }

    pub async fn set_up(&self, stage: &Arc<Stage>, what: &str) -> Run<'_> {
        let scene = stage.scene(&format!("{}-{what}", self.name)).await;
        // With this label, a StatefulSet's pods are anchored.
        let tracked = if self.kind == "StatefulSet" { "app.kubernetes.io/instance=shop" } else { "" };
        let claim = json!({"accessModes": ["ReadWriteOnce"], "storageClassName": "growable", "resources": {"requests": {"storage": "1Gi"}}});
        let claims = json!({
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
        });
        let has_claims = self.migration["spec"]["statefulSet"].is_object();
        let web = |pods| {
            let selector = if self.merges() { "suite=shop,app=web,shard=1" } else { "suite=shop,app=web" };
            let web = workload(self.kind, "web", pods, selector).with_pod_labels(tracked);
            if has_claims { web.with_spec(claims.clone()) } else { web }
        };
        // An earlier revision, so that there is history to lose.
        if self.kind != "DaemonSet" {
            scene.given(&[web(0).with_image("app:0")]).await;
        }
        scene.given(&[service("web", "app=web"), web(self.pods - usize::from(self.merges()))]).await;
        if self.merges() {
            scene.given(&[deployment("web-2", 1, "suite=shop,app=web,shard=2")]).await;
        }
        if has_claims {
            scene.bind_claims().await;
        }
        let web = scene.get(self.kind, "web").await;
        let neighbours = (self.neighbours)(&web, &scene.hash_label().await);
        scene.given(&neighbours).await;
        scene.stage.hold_readiness(&scene.namespace, self.aborts);
        let mut run = Run {
            protocol: self,
            witness: scene.witness().await,
            start: Value::Null,
            source: web["metadata"]["uid"].clone(),
            neighbours,
            bystanders: scene.pods().await.len() - self.pods,
            scene,
        };
        run.start = run.state().await;
        run
    }

    /// Played once, for all the tests.
    pub async fn baseline(&self) -> &Baseline {
        let play = async || {
            let mut run = self.set_up(&shared_stage().await, "baseline").await;
            run.start().await;
            run.play(false, |_| {}).await;
            let end = run.judge().await;
            assert_eq!(end == run.start, self.aborts, "{}", run.scene.namespace);
            // Rounded, so that a seed gives the same points although the count varies a little.
            Baseline { writes: run.scene.relay().writes().len().next_multiple_of(5), end }
        };
        self.baseline.get_or_init(play).await
    }
}

impl Run<'_> {
    pub async fn start(&self) {
        self.scene.apply(&self.protocol.migration).await;
    }

    /// The number of status writes varies, so a run that ends sooner meets the fault at its last write.
    pub fn aim(&self, write: usize, fault: Fault) {
        let mut seen = 0;
        let is_chosen = move |request: &Relayed| {
            seen += 1;
            seen == write || request.body.contains("completionTime")
        };
        self.scene.relay().inject_when(is_chosen, fault);
    }

    /// Starts, and returns with the operator cut off just after this write.
    pub async fn start_until(&self, write: usize) {
        self.aim(write, Fault::CutOffAfter);
        self.start().await;
        let fired = async |migration| {
            self.abort_if_due(&migration).await;
            self.scene.relay().has_fired().then_some(())
        };
        self.scene.step_by_step("web", "the chosen write", fired).await;
    }

    async fn abort_if_due(&self, migration: &Value) {
        if self.protocol.aborts
            && migration["spec"]["mode"] == "Run"
            && self.scene.pods().await.len() > self.protocol.pods
        {
            self.scene.set_mode("web", "Abort").await;
        }
    }

    /// Plays to the end. With `kill`, a fault that has fired ends the operator, and `rearm` may set the next.
    pub async fn play(&mut self, mut kill: bool, rearm: impl Fn(&Scene)) {
        loop {
            let fired = || kill && self.scene.relay().has_fired();
            let over = self.scene.step_by_step("web", "the end", async |migration| {
                if fired() {
                    return Some(false);
                }
                self.abort_if_due(&migration).await;
                migration["status"]["completionTime"].is_string().then_some(true)
            });
            if over.await {
                return;
            }
            self.scene.operator().kill().await;
            rearm(&self.scene);
            kill = !self.scene.relay().has_fired();
            self.scene.operator().restart().await;
        }
    }

    /// The witness's invariants. Returns the end state.
    async fn judge(&self) -> Value {
        self.judge_by(&self.scene.get("SelectorMigration", "web").await["status"]).await
    }

    async fn judge_by(&self, status: &Value) -> Value {
        self.scene.assert_no_traces().await;
        assert_eq!(
            status["conditions"][0]["reason"],
            if self.protocol.aborts { "Aborted" } else { "Migrated" },
            "{}",
            self.scene.namespace
        );
        let orphans_stopped = async || {
            let stray = |pod: &Value| pod["metadata"]["labels"]["stray"].is_string();
            (!self.scene.pods().await.iter().any(stray)).then_some(())
        };
        self.scene.eventually("the orphans' pods to stop", orphans_stopped).await;
        let end = self.state().await;
        self.assert_witnessed().await;
        end
    }

    pub async fn assert_witnessed(&self) {
        let Protocol { pods, rolls, aborts, orphan_pods, .. } = *self.protocol;
        let seen = Seen::by(&self.witness, &self.scene).await;
        seen.endpoints_at_least("web", pods).live_at_most(pods + self.bystanders + usize::from(rolls));
        let replaced = if aborts { 1 } else { pods * usize::from(rolls) };
        seen.started_and_stopped(replaced, replaced + orphan_pods);
    }

    /// The workload's own.
    pub async fn pods(&self) -> Vec<Value> {
        let mut pods = self.scene.pods().await;
        pods.retain(|pod| pod["metadata"]["labels"]["suite"] == "shop");
        pods
    }

    pub async fn state(&self) -> Value {
        let mut selectors = Vec::new();
        for neighbour in &self.neighbours {
            let (kind, name) = (&neighbour["kind"], &neighbour["metadata"]["name"]);
            let found = self.scene.find(kind.as_str().unwrap(), name.as_str().unwrap()).await;
            selectors.push(found.map(|o| {
                json!([o["spec"]["selector"], o["spec"]["podSelector"], o["metadata"]["annotations"]])
            }));
        }
        // A claim that was made again would not be bound.
        let claims = ["/spec", "/metadata/labels", "/status/phase"].map(|part| self.scene.claims(part));
        json!([state(&self.scene).await, selectors, futures::future::join_all(claims).await])
    }

    /// For a migration that a command has run, and that has this status.
    pub async fn ends_as_the_operators_does(&self, status: &Value) {
        assert_eq!(
            self.judge_by(status).await,
            self.protocol.baseline().await.end,
            "{}",
            self.scene.namespace
        );
    }

    pub async fn ends_as_without_faults(&self) {
        assert_eq!(self.judge().await, self.protocol.baseline().await.end, "{}", self.scene.namespace);
    }
}

fn without_hashes(labels: &Value) -> Value {
    let pairs = labels.as_object().into_iter().flatten();
    pairs.filter(|(key, _)| !key.ends_with("hash")).map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// What a user can tell one end from another by, once the workloads have settled.
async fn state(scene: &Scene) -> Value {
    let mut state = Vec::new();
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        for name in scene.names(kind).await {
            let object = scene.settled(kind, &name).await;
            let entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
            let applied: Vec<_> =
                entries.filter(|e| e["manager"] == "user").map(|e| &e["fieldsV1"]).collect();
            state.push(json!([kind, name, object["metadata"]["labels"], object["spec"], applied]));
        }
    }
    for kind in ["Service", "HorizontalPodAutoscaler", "ReplicaSet", "ControllerRevision", "Pod"] {
        let objects = if kind == "Pod" { scene.pods().await } else { scene.list(kind).await };
        state.extend(objects.iter().map(|object| {
            let (metadata, spec) = (&object["metadata"], &object["spec"]);
            let owners: Vec<_> = metadata["ownerReferences"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|o| [&o["kind"], &o["controller"]])
                .collect();
            let selector = if kind == "Service" { &spec["selector"] } else { &spec["scaleTargetRef"] };
            let revision =
                [&metadata["annotations"]["deployment.kubernetes.io/revision"], &object["revision"]];
            json!([
                kind,
                without_hashes(&metadata["labels"]),
                owners,
                selector,
                spec["replicas"],
                spec["maxReplicas"],
                revision
            ])
        }));
    }
    state.sort_by_key(Value::to_string);
    state.into()
}
