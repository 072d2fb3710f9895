//! Small objects, and waits for the states they lead to.

use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, Config, config::Kubeconfig};
use sandbox::{Cluster, Relay, eventually};
use serde_json::{Value, json};

pub fn workload(kind: &str, name: &str, replicas: Option<u32>) -> Value {
    let mut workload = json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "main", "image": "example"}]},
            },
        },
    });
    if let Some(replicas) = replicas {
        workload["spec"]["replicas"] = replicas.into();
    }
    workload
}

pub fn service(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name},
        "spec": {"selector": {"app": name}, "ports": [{"port": 80}]},
    })
}

pub fn config_map(name: &str) -> ConfigMap {
    let mut config_map = ConfigMap::default();
    config_map.metadata.name = Some(name.into());
    config_map
}

pub async fn client_of(relay: &Relay) -> Result<Client> {
    let kubeconfig = Kubeconfig::read_from(relay.kubeconfig())?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    config.proxy_url = None;
    Ok(config.try_into()?)
}

pub async fn pods_reach(
    cluster: &Cluster,
    namespace: &str,
    total: usize,
    ready: usize,
) -> Result<Vec<Value>> {
    eventually(&format!("{ready} of {total} pods to be ready in {namespace}"), async || {
        let pods = cluster.list(namespace, "Pod").await?;
        let conditions = pods.iter().flat_map(|pod| items(&pod["status"]["conditions"]));
        let found = conditions.filter(|c| c["type"] == "Ready" && c["status"] == "True").count();
        Ok((pods.len() == total && found == ready).then_some(pods))
    })
    .await
}

pub async fn endpoints_reach(cluster: &Cluster, namespace: &str, ready: usize) -> Result<()> {
    eventually(&format!("{ready} ready endpoints in {namespace}"), async || {
        let slices = cluster.list(namespace, "EndpointSlice").await?;
        let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
        let found = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true).count();
        Ok((found == ready).then_some(()))
    })
    .await
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
