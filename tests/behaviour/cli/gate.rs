//! The check of a pull request, which has no cluster.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use stage::manifests::*;
use stage::repository;
use tempfile::TempDir;

use super::Ran;
use crate::{BINARY, Seen, assert_mentions, story};

const GATE: &str = "reselect plan -R --from old/manifests -f new/manifests --detailed-exitcode";
const EMIT: &str = "reselect plan -R --from old/manifests -f new/manifests --emit";

fn shop(shared: &str) -> Vec<Value> {
    let part = |name| deployment(name, 1, &format!("{shared},part={name}"));
    vec![service("all", shared), part("a"), part("b")]
}

/// The two sides of a pull request, in `old/` and `new/`.
struct Request(TempDir);

impl Request {
    fn new(old: &[Value], new: &[Value]) -> Self {
        let request = Self(TempDir::new().unwrap());
        request.write("old/manifests/shop.yaml", old);
        request.write("new/manifests/shop.yaml", new);
        request
    }

    fn write(&self, path: &str, objects: &[Value]) {
        let path = self.0.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, String::from_iter(objects.iter().map(|one| format!("---\n{one}\n")))).unwrap();
    }

    fn shell(&self, script: &str) -> Ran {
        let path =
            format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", script])
            .current_dir(&self.0)
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.0.path());
        let output = shell.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }

    fn emitted(&self) -> Vec<Value> {
        serde_saphyr::from_multiple(&self.shell(EMIT).exits(0).out).unwrap()
    }
}

#[test]
fn it_passes_only_with_the_migrations_that_then_carry_the_release() {
    let (before, after) = (shop("app=shop"), shop("name=shop"));
    let request = Request::new(&before, &after);
    let plan = request.shell(&format!("{GATE} -o json")).exits(3).json();
    assert_eq!([&plan["safe"], &plan["needsMigration"]], [true, true]);
    request.shell(&GATE.replace(" --detailed-exitcode", "")).exits(0);

    let needed = request.emitted();
    let altered = |patch| vec![needed[0].clone().with_spec(patch), needed[1].clone()];
    for (brought, code, why) in [
        (vec![needed[0].clone()], 3, "which the manifests lack"),
        (altered(json!({"from": {"matchLabels": {"app": "other"}}})), 3, "Safe once migrated"),
        (altered(json!({"mode": "Plan"})), 3, "mode Plan"),
        (altered(json!({"selector": {"matchLabels": {"name": "typo"}}})), 1, "another selector"),
        (altered(json!({"podLabels": {"set": {"tier": "admin"}}})), 1, "other pod labels"),
        (altered(json!({"strategy": {"type": "inplace"}})), 1, "can't be read"),
        ([&needed[..], &[in_place("a", "app=other")]].concat(), 1, "SelectorMigration a would give"),
    ] {
        request.write("new/manifests/migrations.yaml", &brought);
        assert_mentions(&request.shell(GATE).exits(code).out, &[why]);
    }
    request.write("new/manifests/migrations.yaml", &needed);
    assert_eq!(request.shell(&format!("{GATE} -o json")).exits(0).json()["needsMigration"], false);
    assert_eq!(request.emitted(), needed);
    // They have run, and the change was taken back.
    request.write("old/manifests/migrations.yaml", &needed);
    request.shell(GATE).exits(3);
    request.write("new/manifests/again.yaml", &request.emitted());
    request.shell(GATE).exits(0);

    story(async |scene| {
        scene.given(&before).await;
        let witness = scene.witness().await;
        scene.kubectl_with("create", &needed).await.unwrap();
        for migration in &needed {
            scene.phase(migration["metadata"]["name"].as_str().unwrap(), "Complete").await;
        }
        scene.given(&after).await;
        Seen::by(&witness, &scene).await.endpoints_at_least("all", 2).replaced(0);
    });
}

#[test]
fn a_change_that_it_cannot_follow_does_not_pass() {
    let rollout = |labels| {
        [deployment("web", 1, labels).with(json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}))]
    };
    assert_mentions(
        &Request::new(&rollout("app=web"), &rollout("name=web")).shell(GATE).exits(1).out,
        &["Rollout web"],
    );
    let placed = deployment("web", 1, "name=web").with(json!({"metadata": {"namespace": "shop"}}));
    let request = Request::new(&[deployment("web", 1, "app=web")], &[placed]);
    request.shell(GATE).fails_in_one_line(&["Deployment web", "pass -n"]);
    request.shell(&format!("{GATE} -n shop")).exits(3);
}

#[test]
fn the_examples_for_github_and_gitlab_fail_what_they_should() {
    let read = |name| -> Value {
        serde_saphyr::from_str(&std::fs::read_to_string(repository(name)).unwrap()).unwrap()
    };
    let lines = |steps: &Value, pointer| {
        let all = steps.as_array().unwrap().iter().filter_map(|step| step.pointer(pointer)?.as_str());
        Vec::from_iter(all).join("\n")
    };
    let github = lines(&read("examples/github-actions.yaml")["jobs"]["gate"]["steps"], "/run");
    let gitlab = lines(&read("examples/gitlab-ci.yaml")["selectors"]["script"], "");
    let base = "cd old; git init -q; git add .; git -c user.name=a -c user.email=a@example.com commit -qm base; cd ../new";
    let scripts = [
        format!("GITHUB_STEP_SUMMARY=summary\n{github}"),
        format!(
            "{base}; mv ../old/.git .; TMPDIR=$HOME CI_MERGE_REQUEST_DIFF_BASE_SHA=HEAD; export TMPDIR\n{gitlab}"
        ),
    ];
    let mistyped = [shop("app=shop"), vec![service("all", "app=typo")]].concat().split_off(1);
    for (new, brings_migrations, code) in [
        (shop("app=shop"), false, 0),
        (shop("name=shop"), false, 3),
        (shop("name=shop"), true, 0),
        (shop("name=shop,helm.sh/chart=shop-1.0.0"), true, 1),
        (mistyped, false, 1),
    ] {
        let request = Request::new(&shop("app=shop"), &new);
        if brings_migrations {
            request.write("new/manifests/migrations.yaml", &request.emitted());
        }
        for script in &scripts {
            request.shell(script).exits(code);
        }
    }
}
