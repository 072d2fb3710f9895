//! Every version of an object, for judging what held at each moment.

use futures::{StreamExt, TryStreamExt};
use kube::core::WatchEvent;
use serde_json::Value;

use crate::Scene;

impl Scene {
    /// From `first` to `last`, in order. The object is the only one of its kind in the namespace.
    pub async fn versions(&self, plural: &str, first: &Value, last: &Value) -> Vec<Value> {
        let [api_version, since] =
            [&first["apiVersion"], &first["metadata"]["resourceVersion"]].map(|text| text.as_str().unwrap());
        let path = format!(
            "/apis/{api_version}/namespaces/{}/{plural}?watch=true&resourceVersion={since}",
            self.namespace
        );
        let request = http::Request::get(path).body(Vec::new()).unwrap();
        let mut events = self.stage.client().request_events(request).await.unwrap().boxed();
        let mut versions = vec![first.clone()];
        while versions.last() != Some(last) {
            match events.try_next().await.unwrap() {
                Some(WatchEvent::Modified(object)) => versions.push(object),
                other => panic!("the watch brought {other:?}"),
            }
        }
        versions
    }
}
