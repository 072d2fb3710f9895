//! Finding the cluster, as kubectl does.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};

use super::Error;
use super::change::{dns_name, workload};
use crate::api::Status;
use crate::engine::cluster::{Cluster, Failure};
use crate::labels::Selector;
use crate::object::{Kind, Object};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The namespace; by default the context's
    #[arg(short, long, global = true, value_parser = dns_name)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file; by default KUBECONFIG, ~/.kube/config or the pod's service account
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

/// Unlike kube, kubectl exempts loopback from `HTTPS_PROXY`, and the subdomains of what `NO_PROXY` names.
fn is_behind_the_usual_proxy(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    !is_loopback && Matcher::from_env().intercept(server).is_some()
}

impl Connection {
    async fn config(&self) -> Result<Config, Box<dyn std::error::Error>> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        };
        let usual_proxy = config.proxy_url.take().filter(|_| is_behind_the_usual_proxy(&config.cluster_url));
        config.proxy_url = self.own_proxy().or(usual_proxy);
        Ok(config)
    }

    /// The cluster's `proxy-url`, which no variable overrules.
    fn own_proxy(&self) -> Option<Uri> {
        let file = self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).ok()?;
        let name = self.context.as_ref().or(file.current_context.as_ref())?;
        let context = file.contexts.iter().find(|context| context.name == *name)?.context.as_ref()?;
        let cluster = file.clusters.iter().find(|cluster| cluster.name == context.cluster)?;
        cluster.cluster.as_ref()?.proxy_url.as_ref()?.parse().ok()
    }

    pub async fn connect(&self) -> Result<Cluster, Error> {
        let unusable = |e: &dyn std::error::Error| Error::Other(format!("no usable kubeconfig: {e}"));
        let mut config = self.config().await.map_err(|e| unusable(&*e))?;
        config.connect_timeout = Some(Duration::from_secs(10));
        // Only the planner knows whether a write is still right after a failure.
        config.default_retry = false;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        Ok(Cluster::new(&Client::try_from(config).map_err(|e| unusable(&e))?, &namespace))
    }
}

/// The migrations of the cluster's namespace, or of all.
pub async fn migrations(cluster: &Cluster, everywhere: bool) -> Result<Vec<Object>, Error> {
    let namespace = (!everywhere).then_some(cluster.namespace.as_str());
    match cluster.list(Kind::SelectorMigration, namespace, &Selector::everything()).await {
        Err(Failure::Stale(refusal)) if refusal.code == 404 => Err(Error::Other(
            "this cluster has no SelectorMigration CRD; install reselect, or run `reselect crd | kubectl apply -f -` and use --local".into(),
        )),
        listed => Ok(listed?),
    }
}

/// By name, or else the workload's most relevant: running, then waiting, then the latest.
pub fn pick(all: Vec<Object>, wanted: &str, namespace: &str) -> Result<Object, Error> {
    let name = wanted.strip_prefix("selmig/").or(wanted.strip_prefix("selectormigration/")).unwrap_or(wanted);
    let reference = workload(wanted).ok().map(|reference| json!(reference));
    let is_a_source = |m: &Object, reference: &Value| {
        let is_merged = m.items("/spec/mergeFrom").contains(&reference["name"])
            && reference["kind"] == Kind::Deployment.name();
        is_merged || m.at("/spec/workloadRef") == reference
    };
    let candidates =
        all.into_iter().filter(|m| m.name() == name || reference.as_ref().is_some_and(|r| is_a_source(m, r)));
    let rank = |m: &Object| {
        let status = Status::from(m);
        (
            m.name() == name,
            status.step.is_some(),
            !status.is_finished(),
            m.text("/metadata/creationTimestamp").to_string(),
        )
    };
    candidates
        .max_by_key(rank)
        .ok_or_else(|| Error::Other(format!("no SelectorMigration for {wanted:?} in namespace {namespace}")))
}
