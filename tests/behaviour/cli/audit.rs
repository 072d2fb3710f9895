//! `reselect audit` of a cluster.

use serde_json::json;
use stage::manifests::*;
use stage::repository;

use super::release::given_to;
use super::{acting_as, reselect};
use crate::{BINARY, Seen, assert_mentions, story};

const VERSIONED: &str = "app=web,helm.sh/chart=web-1.2.3";

#[test]
fn a_viewer_gets_findings_whose_commands_cure_them_with_no_outage() {
    story(async |scene| {
        let mut excused = service("later", "app=later");
        excused["metadata"]["annotations"] = json!({"reselect.io/audit-ignore": "selects-nothing"});
        let track = |version| deployment(&format!("api-{version}"), 1, &format!("app=api,version={version}"));
        let fragile =
            [deployment("web", 2, VERSIONED), service("web", VERSIONED), network_policy("web", VERSIONED)];
        scene
            .given(
                &[
                    &fragile[..],
                    &[disruption_budget("gone", "app=gone", 1), track("v1"), track("v2"), excused],
                ]
                .concat(),
            )
            .await;
        let (witness, (viewer, _relay)) = (scene.witness().await, acting_as(&scene, "view").await);

        let found =
            reselect(&scene, &format!("audit -o json {viewer}")).await.exits(1).json()["findings"].clone();
        let found = found.as_array().unwrap();
        let mut rows = Vec::from_iter(
            found
                .iter()
                .map(|one| ["severity", "rule", "kind"].map(|key| one[key].as_str().unwrap()).join(" ")),
        );
        assert_eq!(rows.pop().unwrap(), "medium selects-nothing PodDisruptionBudget");
        rows.sort();
        assert_eq!(
            rows,
            ["Deployment", "NetworkPolicy", "Service"].map(|kind| format!("high changing-label {kind}"))
        );

        scene.delete("PodDisruptionBudget", "gone").await;
        let folders = [std::path::Path::new(BINARY).parent().unwrap(), scene.stage.binaries().dir()];
        let path = std::env::join_paths(folders).unwrap();
        for command in found.iter().filter_map(|one| one["command"].as_str()) {
            let ran = scene
                .stage
                .command("/bin/sh")
                .args(["-c", command])
                .env("PATH", &path)
                .output()
                .await
                .unwrap();
            assert!(ran.status.success(), "{command}: {ran:?}");
        }
        assert_mentions(
            &reselect(&scene, &format!("audit {viewer}")).await.exits(0).out,
            &["Nothing found in 3"],
        );
        Seen::by(&witness, &scene).await.endpoints_at_least("web", 2).replaced(0);
        assert_eq!(reselect(&scene, &format!("audit -A {viewer}")).await.exits(2).out, "");
    });
}

#[test]
fn a_render_has_lines_a_plan_warns_and_our_own_manifests_are_sound() {
    story(async |scene| {
        let objects = [service("web", "app=web"), deployment("web", 1, VERSIONED)];
        let file = scene.stage.dir().join(format!("{}.yaml", scene.namespace));
        std::fs::write(&file, format!("{}\n---\n{}\n", objects[0], objects[1])).unwrap();
        let sarif = reselect(&scene, &format!("audit -f {} -o sarif", file.display())).await.exits(1).json();
        let [result] = sarif["runs"][0]["results"].as_array().unwrap().as_slice() else { panic!("{sarif}") };
        assert_eq!(result["ruleId"], "changing-label");
        assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 3);
        assert_mentions(
            &given_to(&scene, "audit -o markdown", &objects).await.exits(1).out,
            &["- **High: Deployment "],
        );

        scene.given(&[deployment("web", 1, "app=web")]).await;
        let warning = ["helm.sh/chart=web-1.2.3", "each version of the chart"];
        assert_mentions(&given_to(&scene, "plan", &objects).await.exits(0).out, &warning);
        assert_mentions(
            &reselect(&scene, &format!("plan deploy/web -l {VERSIONED}")).await.exits(0).out,
            &warning,
        );
        reselect(&scene, &format!("audit -A -f {}", repository("config/install.yaml").display()))
            .await
            .exits(0);
    });
}
