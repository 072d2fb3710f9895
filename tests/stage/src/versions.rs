//! Every version of a kind's objects, for judging what held at each moment.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use kube::core::WatchEvent;
use serde_json::Value;

use crate::Scene;

pub struct Versions(BoxStream<'static, kube::Result<WatchEvent<Value>>>);

impl Scene {
    /// Starts with the objects as they are now.
    pub async fn versions(&self, api_version: &str, plural: &str) -> Versions {
        let path = format!("/apis/{api_version}/namespaces/{}/{plural}?watch=true", self.namespace);
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        Versions(self.stage.client().request_events(request).await.unwrap().boxed())
    }
}

impl Versions {
    /// In order, up to and including `last`.
    pub async fn until(mut self, last: &Value) -> Vec<Value> {
        let mut versions = Vec::new();
        while versions.last() != Some(last) {
            match self.0.try_next().await.unwrap() {
                Some(WatchEvent::Added(object) | WatchEvent::Modified(object)) => versions.push(object),
                other => panic!("the watch brought {other:?}"),
            }
        }
        versions
    }
}
