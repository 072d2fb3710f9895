//! A chart that knows nothing of the shards that its Deployment was split into.

use stage::manifests::*;

use super::{Upgrade, as_yaml, upgrade};
use crate::automatic::client::Client::Helm4;
use crate::automatic::client::{CLIENTS, Client};
use crate::automatic::webhook_stage;
use crate::cli::reselect;
use crate::{assert_mentions, run};

const LEFT: &str = "so web-2 and web-3 would keep serving the old version";

fn versions() -> [String; 2] {
    let version = |image| [service("web", "app=web"), deployment("web", 3, "app=web").with_image(image)];
    as_yaml([&version("app:1"), &version("app:2")])
}

async fn split(upgrade: &Upgrade) {
    reselect(&upgrade.scene, "shard deploy/web --by shard --count 3 --strategy InPlace").await.exits(0);
}

#[test]
fn the_plan_names_the_shards_and_its_command_merges_them() {
    upgrade(&[Helm4], versions(), async |upgrade| {
        split(&upgrade).await;
        let refused = upgrade.reselect("migrate").await;
        assert_mentions(&refused.exits(1).out, &["ShardsLeftBehind", LEFT]);
        let merge = refused.out.split('`').find(|part| part.starts_with("reselect migrate deploy/")).unwrap();
        assert_mentions(&upgrade.scene.shell(merge).await, &["Migrated"]);
        upgrade.reselect("migrate").await.exits(0);
        upgrade.finish().await;
        assert_eq!(upgrade.scene.names("Deployment").await, ["web"]);
    });
}

#[test]
fn automatic_mode_refuses_each_deployer_but_lets_one_shard_be_tried_out() {
    let play = async |client: Client| {
        let scene = webhook_stage().await.automatic(&format!("{client:?}-sharded")).await;
        let upgrade = Upgrade::on(scene, client, versions()).await;
        split(&upgrade).await;
        assert_mentions(&upgrade.send().await.unwrap_err(), &[LEFT]);
        assert_eq!(upgrade.scene.images().await, ["app:1"; 3]);
        upgrade.scene.kubectl("set image deploy/web app=app:3").await;
    };
    run(futures::future::join_all(CLIENTS.map(play)));
}
