//! ResourceQuotas on counts. A creation is charged at once, and a deletion only when the controller has seen it.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Caller, Edit, Read, Resource, Server};

const CONTROLLER: Caller = Caller::named("resourcequota");
const RECOUNT: Duration = Duration::from_millis(30);

fn key(resource: Resource) -> String {
    format!("count/{resource}{}", if ["pods", "services"].contains(&resource) { "" } else { ".apps" })
}

fn number(quota: &Value, part: &str, resource: Resource) -> usize {
    quota["status"][part][key(resource)].as_str().map_or(0, |text| text.parse().unwrap())
}

pub(super) fn is_full(quota: &Value, resource: Resource, present: usize) -> bool {
    !quota["status"].is_null()
        && present.max(number(quota, "used", resource)) >= number(quota, "hard", resource)
}

/// Leaves room for so many more, until the future is dropped.
pub async fn enforce(server: Arc<Server>, resource: Resource, room: usize) {
    let (name, most) = (json!({"name": resource}), server.list(resource).len() + room);
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": name, "spec": {}});
    if server.create(CONTROLLER, quota).await.is_err() {
        return;
    }
    loop {
        let mut seen = server.version();
        let count = |count: usize| json!({key(resource): count.to_string()});
        let report = |quota: &mut Value| {
            quota["status"] = json!({"hard": count(most), "used": count(server.list(resource).len())})
        };
        server.update(CONTROLLER, ("resourcequotas", resource, Edit::Status), report).await.ok();
        loop {
            let change = server.change_after(seen).await;
            seen = change.object.version();
            if change.resource == resource && (change.is_deletion || change.old.is_none()) {
                break;
            }
        }
        tokio::time::sleep(RECOUNT).await;
    }
}
