//! The manual's commands do what it says, and its links lead somewhere.

use std::path::PathBuf;

use stage::{Scene, repository};

use crate::automatic::webhook_stage;
use crate::commands::bare_stage;
use crate::{Seen, example, run, story};

/// Runs the commands of a page's console blocks. Each must print what follows it, where `…` stands for anything,
/// and succeed unless its comment names an exit code.
async fn follow(scene: &Scene, page: &str) {
    let text = std::fs::read_to_string(repository(page)).unwrap();
    let blocks = text.split("```console").skip(1).filter_map(|rest| rest.split("```").next());
    let commands = Vec::from_iter(blocks.flat_map(|block| block.split("\n$ ").skip(1)));
    assert!(!commands.is_empty(), "{page}");
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path().display();
    scene.shell(&format!("cp -r examples {folder}")).await;
    for (line, shown) in commands.into_iter().map(|command| command.split_once('\n').unwrap_or((command, "")))
    {
        let printed = scene.shell(&format!("cd {folder}\n{line}\necho exit code $?")).await;
        let code = line.split_once("# exits with ").map_or("0", |(_, code)| code);
        assert!(printed.ends_with(&format!("exit code {code}\n")), "{page}: `{line}`:\n{printed}");
        let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
        for expected in shown.split(['\n', '…']).map(words) {
            assert!(
                words(&printed).contains(&expected),
                "{page}: `{line}` did not print {expected:?}:\n{printed}"
            );
        }
    }
}

/// No pod may be stopped, and only so many started.
async fn follow_with_no_restart(scene: &Scene, page: &str, pods: usize) {
    let witness = scene.witness().await;
    follow(scene, page).await;
    Seen::by(&witness, scene).await.started_and_stopped(pods, 0);
    scene.until_no_traces().await;
}

#[test]
fn the_tutorial_can_be_followed() {
    story(async |scene| follow_with_no_restart(&scene, "docs/tutorial.md", 10).await);
}

#[test]
fn the_guides_that_need_nothing_installed_can_be_followed() {
    run(futures::future::join_all(["failed-upgrade", "helm", "kubectl"].map(async |page| {
        let scene = bare_stage().await.namespace(page).await;
        let witness = scene.witness().await;
        follow(&scene, &format!("docs/{page}.md")).await;
        Seen::by(&witness, &scene).await.started_and_stopped(3, 0);
    })));
}

#[test]
fn the_guides_that_only_print_can_be_followed() {
    run(futures::future::join_all(["gitops", "argo-cd", "flux", "charts", "audit"].map(async |page| {
        follow(&bare_stage().await.namespace(page).await, &format!("docs/{page}.md")).await;
    })));
}

#[test]
fn the_guide_to_automatic_mode_can_be_followed() {
    run(async {
        follow_with_no_restart(&webhook_stage().await.namespace("guide").await, "docs/automatic.md", 3).await
    });
}

#[test]
fn the_shards_guide_can_be_followed() {
    story(async |scene| follow_with_no_restart(&scene, "docs/shards.md", 3).await);
}

#[test]
fn the_guide_to_claims_can_be_followed() {
    story(async |scene| {
        scene.kubectl(&format!("apply -f {}", example("db.yaml"))).await;
        scene.settled("StatefulSet", "db").await;
        scene.bind_claims().await;
        follow_with_no_restart(&scene, "docs/statefulsets.md", 0).await;
    });
}

fn pages(folder: &str) -> Vec<PathBuf> {
    let all = std::fs::read_dir(repository(folder)).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

fn anchor(heading: &str) -> String {
    let kept =
        heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -".contains(*c));
    String::from_iter(kept).to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere_and_no_guide_leads_into_the_internals() {
    let mut broken = Vec::new();
    for page in ["", "docs", "docs/reference", "docs/internals"].into_iter().flat_map(pages) {
        let (text, folder) = (std::fs::read_to_string(&page).unwrap(), page.parent().unwrap());
        for link in text.split("](").skip(1).filter_map(|rest| rest.split(')').next()) {
            let (path, place) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { page.clone() } else { folder.join(path) };
            let has_place = |text: String| {
                place.is_empty() || text.lines().any(|line| line.starts_with('#') && anchor(line) == place)
            };
            let is_allowed = !folder.ends_with("docs") || !path.starts_with("internals");
            if !is_allowed || !std::fs::read_to_string(target).is_ok_and(has_place) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
