//! A chart that brings its own migration, under plain Helm, on a cluster with nothing installed.

use serde_json::{Value, json};
use stage::manifests::*;
use stage::{Promise, repository};

use super::failures::broken;
use super::jobs::{command_of, is_of_a_job, run_as_its_pod, run_jobs, until_jobs_have_gone};
use super::{Desk, shop};
use crate::automatic::client::Client;
use crate::cli::Ran;
use crate::commands::{User, bare_stage};
use crate::{Seen, assert_mentions, run, test_name};

const HELMS: [Client; 2] = [Client::Helm3, Client::Helm4];

/// Helm's user, who is no more than the admin of a namespace that enforces the level `restricted` on its hooks.
struct Tenant {
    desk: Desk,
    login: String,
    _user: User,
}

impl Tenant {
    /// `./chart` has no hook, and `./hooked` is its next version. So is `./aimed`, whose hook knows the workloads' template.
    async fn new(client: Client, name: &str, role: &str) -> Self {
        let desk = Desk::new(bare_stage().await.namespace(&format!("{client:?}-{name}")).await, client).await;
        let objects =
            std::fs::read_dir(repository("tests/fixtures/chart/templates")).unwrap().next().unwrap();
        desk.write_chart("hooked", &std::fs::read_to_string(objects.unwrap().path()).unwrap());
        let hook = "reselect hook --image example.com/reselect:1";
        let charts = format!(
            "cp -r hooked aimed; {hook} > hooked/templates/reselect.yaml; {hook} --template all.yaml > aimed/templates/reselect.yaml"
        );
        desk.shell(&charts).await.exits(0);
        let user = User::of(&desk.scene, role).await;
        Self { desk, login: format!("KUBECONFIG={}", user.relay.kubeconfig().display()), _user: user }
    }

    /// With what the Jobs have printed, once they have gone.
    async fn runs(&self, line: &str) -> (Ran, String) {
        let (mut logs, line) = (Vec::new(), format!("{} {line} -n $NS", self.login));
        let to_the_end = async {
            let ran = self.desk.shell(&line).await;
            until_jobs_have_gone(&self.desk.scene).await;
            ran
        };
        let ran = tokio::select! {
            ran = to_the_end => ran,
            () = run_jobs(&self.desk.scene, &mut logs) => unreachable!(),
        };
        println!("{line}\n{}", logs.concat());
        (ran, logs.concat())
    }

    async fn sends(&self, line: &str, objects: &[Value]) -> (Ran, String) {
        self.desk.write_values("values.json", objects);
        self.runs(&format!("{line} -f values.json")).await
    }

    async fn installs(&self, objects: &[Value]) {
        self.sends("helm install demo ./chart", objects).await.0.exits(0);
        self.desk.scene.until_up(objects).await;
    }

    async fn assert_nothing_is_left(&self) {
        let is_clean = async || {
            let all = self
                .desk
                .scene
                .kubectl("get jobs,pods,roles,rolebindings,serviceaccounts,configmaps -o name")
                .await;
            (!all.contains("reselect")).then_some(())
        };
        self.desk.scene.eventually("the hook's objects to go", is_clean).await;
    }
}

fn with_each(clients: &[Client], role: &str, play: impl AsyncFn(Tenant)) {
    let name = test_name();
    run(futures::future::join_all(
        clients.iter().map(async |client| play(Tenant::new(*client, &name, role).await).await),
    ));
}

#[test]
fn a_plain_upgrade_and_a_plain_rollback_lose_nothing() {
    with_each(&HELMS, "admin", async |tenant| {
        let (before, after, scene) = (shop("app=web"), shop("name=web"), &tenant.desk.scene);
        tenant.installs(&before).await;
        let (pods, witness) = (scene.pod_uids().await, scene.witness().await);
        let promise = Promise::watch(scene, &before, &after).await;
        tenant.sends("helm upgrade demo ./hooked", &after).await.0.exits(0);
        tenant.assert_nothing_is_left().await;
        scene.assert_as_written(&after).await;
        assert_eq!(tenant.desk.statuses().await, "superseded deployed");

        let (again, log) = tenant.sends("helm upgrade demo ./hooked", &after).await;
        assert_eq!((again.code, log.as_str()), (0, "Nothing to migrate.\n"));
        tenant.runs("helm rollback demo 1").await.0.exits(0);
        tenant.assert_nothing_is_left().await;
        scene.assert_as_written(&before).await;
        assert_eq!(scene.pod_uids().await, pods);
        promise.assert_kept(scene).await;
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2);
        tenant.runs("helm uninstall demo").await.0.exits(0);
        assert_eq!(scene.names("Secret").await, [""; 0]);
    });
}

#[test]
fn an_atomic_upgrade_that_fails_after_the_migration_is_rolled_back() {
    with_each(&HELMS, "admin", async |tenant| {
        let (before, scene) =
            ([service("web", "app=web"), deployment("web", 2, "app=web")], &tenant.desk.scene);
        tenant.installs(&before).await;
        let witness = scene.witness().await;
        // The API server refuses this one only after the others.
        let late = object("networking.k8s.io/v1", "Ingress", "late", json!({}));
        let after = broken(&[service("web", "app=site"), deployment("web", 2, "app=site"), late]);
        let atomic = if tenant.desk.client == Client::Helm3 { "atomic" } else { "rollback-on-failure" };
        let (ran, log) = tenant.sends(&format!("helm upgrade demo ./hooked --{atomic}"), &after).await;
        assert_mentions(&format!("{}{log}", ran.exits(1).err), &["has been rolled back", "Migrated"]);
        tenant.assert_nothing_is_left().await;
        scene.assert_as_written(&before).await;
        assert_eq!(tenant.desk.statuses().await, "superseded failed deployed");
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn a_blocker_stops_helm_before_it_has_changed_anything() {
    with_each(&HELMS, "admin", async |tenant| {
        let (before, scene) =
            ([service("web", "app=web"), deployment("web", 2, "app=web")], &tenant.desk.scene);
        tenant.installs(&before).await;
        let (after, uid) = (
            [service("web", "app=typo"), deployment("web", 2, "app=site")],
            scene.get("Deployment", "web").await,
        );
        let (ran, log) = tenant.sends("helm upgrade demo ./hooked", &after).await;
        assert_mentions(
            &format!("{}{log}", ran.exits(1).err),
            &["pre-upgrade hooks failed", "Service web", "reselect.accept"],
        );
        assert_mentions(
            &scene.kubectl("get events --field-selector reason=UpgradeBlocked").await,
            &["Service web"],
        );
        tenant.assert_nothing_is_left().await;
        scene.assert_as_written(&before).await;
        assert_eq!(scene.get("Deployment", "web").await["metadata"]["uid"], uid["metadata"]["uid"]);
        assert_eq!(tenant.desk.statuses().await, "deployed failed");

        let cured = [service("web", "app=site"), deployment("web", 2, "app=site")];
        tenant.sends("helm upgrade demo ./hooked", &cured).await.0.exits(0);
        assert_eq!(tenant.desk.statuses().await, "superseded failed deployed");
    });
}

#[test]
fn a_stateful_set_is_carried_too_and_a_release_in_config_maps_is_found() {
    with_each(&[Client::Helm4], "cluster-admin", async |mut tenant| {
        tenant.login += " HELM_DRIVER=configmap";
        let release = |labels| [service("web", labels), workload("StatefulSet", "web", 2, labels)];
        tenant.installs(&release("app=web")).await;
        let pods = tenant.desk.scene.pod_uids().await;
        tenant.sends("helm upgrade demo ./aimed", &release("app=site")).await.0.exits(0);
        tenant.assert_nothing_is_left().await;
        tenant.desk.scene.assert_as_written(&release("app=site")).await;
        assert_eq!(tenant.desk.scene.pod_uids().await, pods);
    });
}

#[test]
fn a_rollback_migrates_to_any_revision_and_forth_again() {
    with_each(&HELMS, "admin", async |tenant| {
        let (before, after, scene) = (shop("app=web"), shop("name=web"), &tenant.desk.scene);
        tenant.installs(&before).await;
        let (pods, witness) = (scene.pod_uids().await, scene.witness().await);
        tenant.sends("helm upgrade demo ./chart", &before).await.0.exits(0);
        tenant.sends("helm upgrade demo ./aimed", &after).await.0.exits(0);
        tenant.runs("helm rollback demo 1").await.0.exits(0);
        scene.assert_as_written(&before).await;
        tenant.runs("helm rollback demo").await.0.exits(0);
        tenant.assert_nothing_is_left().await;
        scene.assert_as_written(&after).await;
        assert_eq!(scene.pod_uids().await, pods);
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn a_rollback_whose_job_never_starts_changes_nothing_and_one_that_needs_none_passes() {
    with_each(&HELMS, "admin", async |tenant| {
        let (before, after, scene) = (shop("app=web"), shop("name=web"), &tenant.desk.scene);
        // Nobody plays the kubelet, as if the image were gone.
        let with_no_job = async |revision: u32| {
            let line = format!("{} helm rollback demo {revision} -n $NS --timeout 3s", tenant.login);
            tenant.desk.shell(&line).await
        };
        tenant.installs(&before).await;
        let witness = scene.witness().await;
        tenant.sends("helm upgrade demo ./chart", &before).await.0.exits(0);
        tenant.sends("helm upgrade demo ./aimed", &after).await.0.exits(0);
        with_no_job(2).await.exits(1);
        scene.assert_as_written(&after).await;
        with_no_job(3).await.exits(0);
        tenant.sends("helm upgrade demo ./aimed", &after).await.0.exits(0);

        scene
            .eventually("the Job to go", async || {
                scene.pods().await.iter().all(|pod| !is_of_a_job(&pod)).then_some(())
            })
            .await;
        tenant.runs("helm rollback demo 2").await.0.exits(0);
        with_no_job(1).await.exits(0);
        scene.assert_as_written(&before).await;
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn after_a_rollback_only_a_rollback_that_changes_selectors_needs_a_role() {
    with_each(&HELMS, "admin", async |tenant| {
        let (before, after, scene) = (shop("app=web"), shop("name=web"), &tenant.desk.scene);
        let editor = User::of(scene, "edit").await;
        tenant.installs(&before).await;
        let (pods, witness) = (scene.pod_uids().await, scene.witness().await);
        tenant.sends("helm upgrade demo ./aimed", &after).await.0.exits(0);
        tenant.runs("helm rollback demo").await.0.exits(0);
        tenant.sends("helm upgrade demo ./chart", &before).await.0.exits(0);
        for revision in [3, 1] {
            let login = editor.relay.kubeconfig();
            let line = format!("KUBECONFIG={} helm rollback demo {revision} -n $NS", login.display());
            tenant.desk.shell(&line).await.exits(0);
        }
        assert_eq!(tenant.desk.statuses().await, format!("{}deployed", "superseded ".repeat(5)));
        for (revision, objects) in [(2, &after), (1, &before)] {
            tenant.runs(&format!("helm rollback demo {revision}")).await.0.exits(0);
            scene.assert_as_written(objects).await;
        }
        assert_eq!(scene.pod_uids().await, pods);
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2);
    });
}

/// Each story begins with an upgrade from `app=web` to `name=web`, and its last command changes the selectors.
#[test]
fn a_rollback_migrates_whatever_came_before() {
    let fails = [r#"kubectl patch configmap settings -p '{"immutable":true}'"#, "! helm rollback demo 1"];
    let stories = [
        (Client::Helm3, [&fails[..], &["helm rollback demo 2"]].concat(), "name=web"),
        (Client::Helm4, [&fails[..], &["helm rollback demo 2"]].concat(), "name=web"),
        (Client::Helm4, vec!["helm rollback demo 1 --history-max 2"], "app=web"),
        (
            Client::Helm3,
            [
                &fails[..],
                &[
                    "helm upgrade demo ./aimed -f new.json",
                    "kubectl delete configmap settings",
                    "kubectl create configmap settings",
                    "helm rollback demo",
                ],
            ]
            .concat(),
            "app=web",
        ),
    ];
    run(futures::future::join_all(stories.iter().enumerate().map(async |(number, (client, lines, labels))| {
        let tenant = Tenant::new(*client, &format!("came-before-{number}"), "admin").await;
        let release = |labels| {
            let settings = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"for": labels}});
            [service("web", labels), deployment("web", 2, labels), settings]
        };
        let (desk, scene) = (&tenant.desk, &tenant.desk.scene);
        tenant.installs(&release("app=web")).await;
        let (pods, witness) = (scene.pod_uids().await, scene.witness().await);
        desk.write_values("new.json", &release("name=web"));
        for line in ["helm upgrade demo ./aimed -f new.json"].iter().chain(lines) {
            let failing = line.strip_prefix("! ");
            tenant.runs(failing.unwrap_or(line)).await.0.exits(failing.is_some().into());
        }
        scene.assert_as_written(&release(labels)[..2]).await;
        assert_eq!(scene.pod_uids().await, pods);
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2);
    })));
}

#[test]
fn a_rollback_that_moves_nothing_keeps_the_way_forth_and_an_upgrade_back_needs_no_hook_to_return() {
    with_each(&[Client::Helm3], "admin", async |tenant| {
        let (before, after, scene) = (shop("app=web"), shop("name=web"), &tenant.desk.scene);
        tenant.installs(&before).await;
        tenant.sends("helm upgrade demo ./aimed", &after).await.0.exits(0);
        tenant.runs("helm uninstall demo --keep-history").await.0.exits(0);
        scene.eventually("its pods to go", async || scene.pods().await.is_empty().then_some(())).await;
        tenant.runs("helm rollback demo 1").await.0.exits(0);
        scene.until_up(&before).await;
        let witness = scene.witness().await;
        tenant.runs("helm rollback demo 2").await.0.exits(0);
        scene.assert_as_written(&after).await;
        tenant.sends("helm upgrade demo ./aimed", &before).await.0.exits(0);
        let (ran, log) = tenant.runs("helm rollback demo 3").await;
        assert_eq!((ran.code, log.as_str()), (0, ""));
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn a_job_that_helm_gives_up_on_finishes_its_hand_over_and_can_be_rolled_back() {
    with_each(&[Client::Helm4], "admin", async |tenant| {
        let (before, desk, scene) = (shop("app=web"), &tenant.desk, &tenant.desk.scene);
        tenant.installs(&before).await;
        let (pods, witness) = (scene.pod_uids().await, scene.witness().await);
        desk.write_values("values.json", &shop("name=web"));
        let upgrade =
            format!("{} helm upgrade demo ./hooked -f values.json -n $NS --timeout 10s", tenant.login);
        let (ran, (pod, job, mut process)) = tokio::join!(desk.shell(&upgrade), async {
            let pod = scene
                .eventually("its pod", async || scene.pods().await.iter().find(is_of_a_job).cloned())
                .await;
            let ((line, token), name) =
                (command_of(scene, &pod).await, pod["metadata"]["name"].as_str().unwrap());
            scene.patch("Pod", name, json!({"metadata": {"finalizers": ["example.com/grace"]}})).await;
            let job = User::with_token(scene, &token).await;
            let process = job.gets_as_far_as_the_hold(scene, &line).await;
            (name.to_string(), job, process)
        });
        ran.exits(1);
        let (ended, ()) = tokio::join!(biased; process.terminate(), async { job.relay.restore() });
        assert_eq!(ended.unwrap().code(), Some(2), "{}", process.log());
        assert_eq!(
            scene.get("Deployment", "web").await["spec"]["selector"]["matchLabels"],
            json!({"name": "web"})
        );
        scene.patch("Pod", &pod, json!({"metadata": {"finalizers": null}})).await;
        tenant.runs("helm rollback demo 1").await.0.exits(0);
        tenant.assert_nothing_is_left().await;
        scene.assert_as_written(&before).await;
        assert_eq!(scene.pod_uids().await, pods);
        Seen::by(&witness, scene).await.endpoints_at_least("web", 2);
    });
}

#[test]
fn a_workload_that_was_deleted_by_hand_is_no_reason_to_block() {
    with_each(&[Client::Helm4], "admin", async |tenant| {
        let scene = &tenant.desk.scene;
        tenant.installs(&[service("web", "app=web"), deployment("web", 1, "app=web")]).await;
        scene.delete("Deployment", "web").await;
        let after = [service("web", "app=typo"), deployment("web", 1, "app=site")];
        tenant.sends("helm upgrade demo ./hooked", &after).await.0.exits(0);
        assert_eq!(
            scene.kubectl("get secrets -l status=deployed -o name").await.trim(),
            "secret/sh.helm.release.v1.demo.v2"
        );
    });
}

#[test]
fn an_upgrade_with_nothing_to_migrate_passes_whatever_the_release_has() {
    with_each(&[Client::Helm4], "admin", async |tenant| {
        let (scene, stateful) = (&tenant.desk.scene, |labels| workload("StatefulSet", "db", 1, labels));
        let other = scene.stage.namespace(&format!("other-{}", test_name())).await;
        let binding = format!(
            "create rolebinding tenant --clusterrole=admin --serviceaccount={}:admin",
            scene.namespace
        );
        other.kubectl(&binding).await;
        let mut afar = service("afar", "app=afar");
        afar["metadata"]["namespace"] = other.namespace.clone().into();
        let kept = [stateful("app=db"), afar.clone()];
        tenant.installs(&[&kept[..], &[deployment("web", 1, "app=web")]].concat()).await;
        let (ran, log) = tenant.sends("helm upgrade demo ./hooked", &kept).await;
        assert_eq!((ran.code, log.as_str()), (0, "Nothing to migrate.\n"), "{}", ran.err);
        assert_eq!(scene.kubectl("get secrets -o jsonpath={.items[*].immutable}").await.trim(), "");

        let (ran, log) = tenant.sends("helm upgrade demo ./hooked", &[stateful("app=new"), afar]).await;
        assert_mentions(
            &format!("{}{log}", ran.exits(1).err),
            &["StatefulSet db", "reselect.kinds={StatefulSet}"],
        );
    });
}

#[test]
fn a_hook_that_knows_the_templates_asks_for_no_role_while_the_selectors_stay() {
    with_each(&HELMS, "edit", async |tenant| {
        tenant.installs(&shop("app=web")).await;
        let more = [shop("app=web"), vec![deployment("more", 1, "app=more")]].concat();
        let (ran, log) = tenant.sends("helm upgrade demo ./aimed", &more).await;
        assert_eq!((ran.code, log.as_str()), (0, ""), "{}", ran.err);
    });
}

#[test]
fn it_is_left_out_of_a_render_meets_the_restricted_level_and_yields_where_it_finds_no_release() {
    with_each(&[Client::Helm4], "admin", async |tenant| {
        let (desk, scene) = (&tenant.desk, &tenant.desk.scene);
        for flags in ["", "--is-upgrade --set reselect.enabled=false"] {
            assert_eq!(
                desk.shell(&format!("helm template demo ./hooked {flags}")).await.exits(0).out.trim(),
                ""
            );
        }
        let rendered = desk.shell("helm template demo ./hooked --is-upgrade -n $NS").await;
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&rendered.exits(0).out).unwrap();
        let job = objects.pop().unwrap();
        scene.kubectl_with("create", &objects).await.unwrap();
        assert_mentions(&run_as_its_pod(scene, &job).await.exits(0).out, &["Nothing is migrated", "pending"]);

        let account = format!("--as=system:serviceaccount:{}:demo-reselect", scene.namespace);
        for asked in [
            ["list", "secrets"],
            ["get", "secret/other"],
            ["create", "secrets"],
            ["create", "controllerrevisions"],
            ["patch", "role/other"],
        ] {
            let answer =
                scene.run("kubectl", &[&["auth", "can-i"], &asked[..], &[&account]].concat(), "").await;
            assert_eq!(answer.stdout, b"no\n", "{asked:?}");
        }
        scene
            .kubectl(&format!(
                "label namespace {} pod-security.kubernetes.io/enforce=restricted",
                scene.namespace
            ))
            .await;
        let hooks = object("v1", "Pod", "hook", job["spec"]["template"]["spec"].clone());
        let is_enforced =
            async || scene.kubectl_with("create --dry-run=server", &[pod("plain", "a=b")]).await.err();
        scene.eventually("the level to be enforced", is_enforced).await;
        scene.kubectl_with("create --dry-run=server", &[hooks]).await.unwrap();
        desk.shell("reselect hook --image 'a\"}}'").await.exits(2);
    });
}

#[test]
fn with_nothing_installed_one_command_cures_a_failed_upgrade() {
    with_each(&[Client::Helm3], "edit", async |tenant| {
        let release = |labels| [service("web", labels), deployment("web", 2, labels)];
        tenant.installs(&release("app=web")).await;
        let (scene, after) = (&tenant.desk.scene, release("app=site"));
        let pods = scene.pod_uids().await;
        assert_mentions(
            &tenant.sends("helm upgrade demo ./chart", &after).await.0.exits(1).err,
            &["immutable"],
        );
        tenant.sends("reselect helm upgrade demo ./chart", &after).await.0.exits(0);
        scene.assert_as_written(&after).await;
        assert_eq!(scene.pod_uids().await, pods);
    });
}
