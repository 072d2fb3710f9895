//! The garbage collector. It finds its work in the caches, and reads an object afresh before it deletes it.

use serde_json::{Value, json};

use super::{CACHED, MANAGER, Object, Pass, Read, drop_owner, resource_of};

async fn orphan_children(pass: &Pass<'_>, owner: &Value, all: &[Object]) -> Option<Object> {
    for child in
        all.iter().filter(|child| child.owners().iter().any(|reference| reference["uid"] == owner.uid()))
    {
        pass.patch(child, |child| drop_owner(child, owner.uid())).await;
    }
    let finish = |owner: &mut Value| {
        owner["metadata"]["finalizers"] =
            owner["metadata"]["finalizers"].items().iter().filter(|f| *f != "orphan").cloned().collect();
    };
    pass.patch(owner, finish).await
}

async fn collect_one(pass: &Pass<'_>, cached: &Value) -> Option<()> {
    let (server, resource) = (&pass.manager.server, resource_of(cached));
    let object = server
        .get(resource, cached.name())
        .filter(|fresh| fresh.uid() == cached.uid() && !fresh.is_deleting())?;
    let is_gone = |owner: &&Value| {
        server
            .get(resource_of(owner), owner["name"].as_str().unwrap())
            .is_none_or(|live| owner["uid"] != live.uid())
    };
    let gone = Vec::from_iter(object.owners().iter().filter(is_gone));
    let first = gone.first()?;
    if gone.len() < object.owners().len() {
        return pass
            .patch(&object, |object| drop_owner(object, first["uid"].as_str().unwrap()))
            .await
            .map(drop);
    }
    let options = json!({"preconditions": {"uid": object.uid(), "resourceVersion": object["metadata"]["resourceVersion"]}});
    server.delete(MANAGER, resource, object.name(), &options).await.ok().map(drop)
}

pub(super) async fn collect(pass: &Pass<'_>) {
    let all = Vec::from_iter(CACHED.into_iter().flat_map(|resource| pass.cached(resource)));
    let uids = Vec::from_iter(all.iter().map(|object| object.uid()));
    for object in &all {
        if object.is_deleting() && object.has_finalizer("orphan") {
            orphan_children(pass, object, &all).await;
        }
        if object
            .owners()
            .iter()
            .any(|owner| owner["kind"] != "Namespace" && !uids.iter().any(|uid| owner["uid"] == *uid))
        {
            collect_one(pass, object).await;
        }
    }
}
