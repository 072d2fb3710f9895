//! A command's migration where reselect is installed too.

use stage::manifests::*;

use super::{User, end_the_lease, web};
use crate::{Seen, assert_mentions, story};

#[test]
fn an_operator_leaves_a_namespace_admins_migration_alone_and_starts_no_other() {
    story(async |scene| {
        scene.given(&web()).await;
        scene.stage.hold_readiness(&scene.namespace, true);
        let (witness, admin) = (scene.witness().await, User::of(&scene, "admin").await);
        let mut process = admin.starts(&scene, "migrate deploy/web -l app=site --local");
        scene.eventually("a new pod", async || (scene.pods().await.len() > 2).then_some(())).await;
        process.kill().await.unwrap();
        end_the_lease(&scene, "web").await;

        scene.apply(&in_place("web", "app=other")).await;
        assert_mentions(&scene.stalled("web", "MigrationInProgress").await, &["reselect resume --all"]);
        let is_its_own = |path: &str| path.contains("/selectormigrations/");
        assert!(scene.relay().writes().iter().all(|write| is_its_own(&write.path)));
        scene.delete("SelectorMigration", "web").await;
        let other = admin.runs(&scene, "migrate deploy/other -l a=b --no-wait").await;
        assert!(!other.err.contains("no operator"), "{}", other.err);
        scene.stage.hold_readiness(&scene.namespace, false);
        admin.runs(&scene, "resume --all").await.exits(0);
        scene.assert_no_traces().await;
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(2);
    });
}

#[test]
fn a_command_keeps_off_a_workload_that_the_operator_is_migrating() {
    story(async |scene| {
        scene.given(&web()).await;
        crate::modes::stop_half_way(&scene, &migration("web", "app=site")).await;
        let refused =
            User::of(&scene, "edit").await.runs(&scene, "migrate deploy/web -l app=other --local").await;
        assert_mentions(&refused.exits(1).out, &["the operator's SelectorMigration web"]);
        scene.stage.hold_readiness(&scene.namespace, false);
        scene.completed("web").await;
    });
}
