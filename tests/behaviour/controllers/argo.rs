//! What a story asks of Argo CD.

use serde_json::{Value, json};
use stage::manifests::With;

use super::tool::{Application, Sync, Tool};

pub fn plain() -> Tool {
    Tool::Argo(json!({}))
}

pub fn with_options(options: &[&str]) -> Value {
    json!({"spec": {"syncPolicy": {"syncOptions": options}}})
}

/// The refresh is what a git server's webhook would ask for.
pub async fn notify(application: &Application, patch: &Value) {
    let source = json!({"source": {"repoURL": format!("file://{}", application.folder.display())}});
    let object = application.recipe("application.yaml").remove(0).with_spec(source).with(patch.clone());
    let stage = &application.scene.stage;
    stage.apply("argocd", "user", &object).await.unwrap();
    let refresh = json!({"metadata": {"annotations": {"argocd.argoproj.io/refresh": "normal"}}});
    stage.patch("argocd", "Application", application.name(), &refresh).await.unwrap();
}

pub async fn sync(application: &Application) -> Sync {
    let object =
        application.scene.stage.get("argocd", "Application", application.name()).await.unwrap().unwrap();
    let (status, head) = (&object["status"], application.head().await);
    let operation = &status["operationState"];
    let news =
        json!([status["sync"]["status"], status["health"], operation["message"], status["conditions"]]);
    // It goes on with a failed sync for minutes, whatever is committed meanwhile.
    let is_retrying = operation["retryCount"].is_number() && operation["phase"] != "Succeeded";
    if status["sync"]["revision"] != head {
        Sync::Running(news.to_string())
    } else if is_retrying {
        Sync::Failed(news.to_string())
    } else if status["sync"]["status"] == "Synced"
        && status["health"]["status"] == "Healthy"
        && operation["phase"] == "Succeeded"
    {
        Sync::Passed
    } else {
        Sync::Running(news.to_string())
    }
}
