//! The built binary, as a user runs it.

mod audit;
mod check;
mod fleet;
mod gate;
mod inspect;
mod migrate;
mod release;

use serde_json::Value;
use stage::Scene;

use crate::BINARY;

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, code, "{self:#?}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    #[track_caller]
    pub fn fails_in_one_line(&self, parts: &[&str]) {
        assert_eq!((self.code, self.err.lines().count()), (2, 1), "{self:#?}");
        crate::assert_mentions(&self.err, parts);
    }
}

pub async fn reselect_with(scene: &Scene, line: &str, input: &str) -> Ran {
    let output = scene.run(BINARY, &line.split(' ').collect::<Vec<_>>(), input).await;
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let ran = Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) };
    assert!(!ran.out.contains('\x1b'), "no colour in a pipe: {ran:?}");
    ran
}

pub async fn reselect(scene: &Scene, line: &str) -> Ran {
    reselect_with(scene, line, "").await
}

/// The flag that makes a command act as someone with this ClusterRole in the namespace.
pub async fn acting_as(scene: &Scene, role: &str) -> (String, sandbox::Relay) {
    scene.kubectl(&format!("create serviceaccount {role}")).await;
    scene
        .kubectl(&format!(
            "create rolebinding {role} --clusterrole={role} --serviceaccount={}:{role}",
            scene.namespace
        ))
        .await;
    let can_list = format!("--as=system:serviceaccount:{}:{role}", scene.namespace);
    scene
        .eventually("the role to hold", async || {
            scene.attempt("kubectl", &["get", "pods", &can_list], "").await.ok()
        })
        .await;
    let relay = scene
        .stage
        .relay(&scene.stage.service_account_token(&scene.namespace, role).await.unwrap())
        .await
        .unwrap();
    (format!("--kubeconfig={}", relay.kubeconfig().display()), relay)
}
