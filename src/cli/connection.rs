//! Finding the cluster, as kubectl does.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use http::Uri;
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use super::change::dns_name;
use super::{Error, stores};
use crate::engine::cluster::Cluster;

/// A busy operator has over a hundred connections. By default each would keep 400 KiB once it has carried a long list.
const CONNECTION_BUFFER_BYTES: usize = 32 << 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The namespace; by default the context's
    #[arg(short, long, global = true, value_parser = dns_name)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file; by default KUBECONFIG, ~/.kube/config or the pod's service account
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    #[arg(skip)]
    pub overrides: Overrides,
}

/// What Helm's flags and variables put in place of the kubeconfig's settings.
#[derive(Default)]
pub struct Overrides {
    pub server: Option<Uri>,
    pub server_name: Option<String>,
    pub authority: Option<PathBuf>,
    pub skips_verification: bool,
    pub token: Option<String>,
    pub user: Option<String>,
    pub groups: Vec<String>,
}

impl Overrides {
    fn apply_to(&self, config: &mut Config) {
        if let Some(server) = &self.server {
            (config.cluster_url, config.tls_server_name) = (server.clone(), None);
        }
        if let Some(authority) = &self.authority {
            (config.root_cert, config.root_cert_file) = (None, Some(authority.clone()));
        }
        config.accept_invalid_certs =
            self.skips_verification || config.accept_invalid_certs && self.authority.is_none();
        config.tls_server_name = self.server_name.clone().or(config.tls_server_name.take());
        let login = &mut config.auth_info;
        if let Some(token) = &self.token {
            (login.token, login.auth_provider, login.exec) = (Some(token.clone().into()), None, None);
        }
        login.impersonate = self.user.clone().or(login.impersonate.take());
        if !self.groups.is_empty() {
            login.impersonate_groups = Some(self.groups.clone());
        }
    }
}

/// Unlike kube, kubectl exempts loopback from `HTTPS_PROXY`, and the subdomains of what `NO_PROXY` names.
fn is_behind_the_usual_proxy(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    !is_loopback && Matcher::from_env().intercept(server).is_some()
}

/// kube's own client has no setting for the buffers, and its requests wait 40 ms on each new connection.
fn direct_client(config: Config) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut connector = TimeoutConnector::new(config.rustls_https_connector_with_connector(tcp)?);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_write_timeout(config.write_timeout);
    let http = legacy::Builder::new(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(CONNECTION_BUFFER_BYTES)
        .build(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

impl Connection {
    /// Unlike kube, kubectl passes over a file of `KUBECONFIG` that is missing. Failing that, kube would turn to the
    /// cluster that it runs in, which may be another.
    fn file(&self) -> Result<Kubeconfig, KubeconfigError> {
        if let Some(path) = &self.kubeconfig {
            return Kubeconfig::read_from(path);
        }
        let usual = || Some(std::env::home_dir()?.join(".kube/config").into());
        let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()).or_else(usual);
        let mut present = listed.iter().flat_map(std::env::split_paths).filter(|path| path.exists());
        present.try_fold(Kubeconfig::default(), |all, path| all.merge(Kubeconfig::read_from(path)?))
    }

    async fn config(&self) -> Result<Config, Box<dyn std::error::Error>> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let file = self.file()?;
        let is_named = !file.clusters.is_empty() || self.context.is_some() || self.kubeconfig.is_some();
        let mut config = match &self.overrides.server {
            Some(server) if file.current_context.is_none() && self.context.is_none() => {
                Config::new(server.clone())
            }
            _ if is_named => Config::from_custom_kubeconfig(file.clone(), &options).await?,
            _ => Config::incluster()
                .map_err(|_| "KUBECONFIG or ~/.kube/config names no cluster, and this is no pod")?,
        };
        self.overrides.apply_to(&mut config);
        let usual_proxy = config.proxy_url.take().filter(|_| is_behind_the_usual_proxy(&config.cluster_url));
        config.proxy_url = self.own_proxy(&file).or(usual_proxy);
        Ok(config)
    }

    /// The cluster's `proxy-url`, which no variable overrules.
    fn own_proxy(&self, file: &Kubeconfig) -> Option<Uri> {
        let name = self.context.as_ref().or(file.current_context.as_ref())?;
        let context = file.contexts.iter().find(|context| context.name == *name)?.context.as_ref()?;
        let cluster = file.clusters.iter().find(|cluster| cluster.name == context.cluster)?;
        cluster.cluster.as_ref()?.proxy_url.as_ref()?.parse().ok()
    }

    /// For a command that starts no migration.
    pub async fn connect(&self) -> Result<Cluster, Error> {
        Ok(stores::at_work(self.reach().await?).await?)
    }

    pub async fn connect_for(&self, is_local: bool) -> Result<Cluster, Error> {
        Ok(stores::chosen(self.reach().await?, is_local).await?)
    }

    /// Sends no request.
    pub async fn reach(&self) -> Result<Cluster, Error> {
        let unusable = |e: &dyn std::error::Error| Error::Other(format!("no usable kubeconfig: {e}"));
        let mut config = self.config().await.map_err(|e| unusable(&*e))?;
        config.connect_timeout = Some(Duration::from_secs(10));
        // Only the planner knows whether a write is still right after a failure.
        config.default_retry = false;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let client =
            if config.proxy_url.is_some() { Client::try_from(config) } else { direct_client(config) };
        Ok(Cluster::new(&client.map_err(|e| unusable(&e))?, &namespace))
    }
}
