//! Plays the kubelet for Jobs that run reselect's image.

use std::collections::HashSet;

use serde_json::{Value, json};
use stage::Scene;

use crate::cli::{Ran, reselect};

/// The pod's arguments and its ServiceAccount's token.
pub async fn command_of(scene: &Scene, pod: &Value) -> (String, String) {
    let account = pod["spec"]["serviceAccountName"].as_str().unwrap();
    let can = [
        "auth",
        "can-i",
        "list",
        "pods",
        &format!("--as=system:serviceaccount:{}:{account}", scene.namespace),
    ];
    scene.eventually("its Role to hold", async || scene.attempt("kubectl", &can, "").await.ok()).await;
    let words =
        pod["spec"]["containers"][0]["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let line = Vec::from_iter(words.filter(|word| !word.starts_with("--namespace"))).join(" ");
    let line = line.replace("$(POD)", pod["metadata"]["name"].as_str().unwrap_or("none"));
    (line, scene.stage.service_account_token(&scene.namespace, account).await.unwrap())
}

/// Runs the Job's arguments with its ServiceAccount, as the sandbox's nodes run no image.
pub async fn run_as_its_pod(scene: &Scene, job: &Value) -> Ran {
    let (line, token) = command_of(scene, &job["spec"]["template"]).await;
    reselect(scene, &format!("{line} --kubeconfig={}", scene.stage.kubeconfig_for(&token).unwrap().display()))
        .await
}

pub fn is_of_a_job(pod: &&Value) -> bool {
    pod["spec"]["restartPolicy"] == "Never" && stage::is_ready(pod)
}

/// Plays the kubelet for each Job that comes.
pub async fn run_jobs(scene: &Scene, logs: &mut Vec<String>) {
    let mut seen = HashSet::new();
    loop {
        for pod in scene
            .pods()
            .await
            .iter()
            .filter(is_of_a_job)
            .filter(|pod| seen.insert(pod["metadata"]["uid"].clone()))
        {
            let ran = run_as_its_pod(scene, &json!({"spec": {"template": pod}})).await;
            logs.push(format!("{}{}", ran.out, ran.err));
            let ended = json!({"name": "reselect", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": {"terminated": {"exitCode": ran.code}}});
            let status = json!({"status": {"phase": if ran.code == 0 { "Succeeded" } else { "Failed" }, "containerStatuses": [ended]}});
            let name = pod["metadata"]["name"].as_str().unwrap();
            scene.kubectl(&format!("patch pod/{name} --subresource=status --type=merge -p {status}")).await;
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
}

pub async fn until_jobs_have_gone(scene: &Scene) {
    let have_gone = async || scene.kubectl("get jobs -o name").await.is_empty().then_some(());
    scene.eventually("the Jobs to go", have_gone).await;
}
