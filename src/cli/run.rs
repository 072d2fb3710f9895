//! `reselect run`: the operator.

use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use kube::Api;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use super::{Connection, Error, Exit, change};
use crate::controller::Operator;
use crate::dependents::pin::Timing;
use crate::engine::cluster::{Cache, Fence};
use crate::engine::keep_directory_fresh;
use crate::labels::Labels;
use crate::runtime::admin;
use crate::runtime::lease::Election;
use crate::runtime::metrics::Metrics;
use crate::webhook::Webhook;
use crate::webhook::certificate::Certificates;
use crate::webhook::deadline::Deadlines;

/// How long the webhook goes on answering after SIGTERM, while its endpoint is withdrawn.
const DRAIN: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  reselect run                                   # all namespaces, from KUBECONFIG or in a pod
  reselect run --namespace shop --admin-listen 127.0.0.1:8080

Without --namespace it watches all namespaces. RUST_LOG sets the log level.")]
pub struct Args {
    /// Serve /healthz, /readyz and /metrics here
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<SocketAddr>,
    /// Elect a leader through a Lease in this namespace
    #[arg(long, value_name = "NS")]
    leader_election_namespace: Option<String>,
    /// Serve the webhook of automatic mode here
    #[arg(long, value_name = "ADDR")]
    webhook_listen: Option<SocketAddr>,
    /// Outside a cluster: point the webhook configuration at this https URL
    #[arg(long, value_name = "URL", requires = "webhook_listen", value_parser = https)]
    webhook_url: Option<http::Uri>,
    /// The MutatingWebhookConfiguration that gets the certificate
    #[arg(long, value_name = "NAME", default_value = "reselect")]
    webhook_configuration: String,
    /// How long the webhook waits for a migration before it tells the client to retry
    #[arg(long, value_name = "SECONDS", default_value_t = 26, value_parser = clap::value_parser!(u64).range(1..=27))]
    webhook_wait_seconds: u64,
    /// How long a certificate is valid; it is renewed at half that
    #[arg(long, value_name = "SECONDS", default_value_t = 7 * 86_400, value_parser = clap::value_parser!(u64).range(10..=365 * 86_400))]
    webhook_certificate_seconds: u64,
    /// How long a Service, budget or policy waits for its pods when no workload follows
    #[arg(long, value_name = "SECONDS", default_value_t = Timing::DEFAULT.pin.as_secs(), value_parser = clap::value_parser!(u64).range(1..=3600))]
    service_hold_seconds: u64,
    /// How long the network plugin gets to see a pod's label before a NetworkPolicy relies on it
    #[arg(long, env = "RESELECT_NETWORK_DELAY_SECONDS", value_name = "SECONDS", default_value_t = Timing::DEFAULT.network.as_secs(), value_parser = clap::value_parser!(u64).range(0..=600))]
    network_delay_seconds: u64,
    /// Labels for the probe Services of automatic mode, where the cluster demands some
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = change::labels)]
    temporary_labels: Option<Labels>,
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn https(text: &str) -> Result<http::Uri, String> {
    let url: http::Uri = text.parse().map_err(|e| format!("{e}"))?;
    if url.scheme_str() == Some("https") {
        Ok(url)
    } else {
        Err("the API server calls only https URLs".into())
    }
}

fn start_logging(format: &LogFormat) {
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| EnvFilter::new("warn,reselect=info,kube_client=off"));
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_target(false);
    match format {
        LogFormat::Text => logs.with_ansi(super::output::wants_colour(&std::io::stderr())).init(),
        LogFormat::Json => logs.json().init(),
    }
}

/// Different for each process, even one that restarts in the same pod.
pub fn identity() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "reselect".into());
    let unique =
        crate::object::digest(&format!("{}/{:?}", std::process::id(), std::time::SystemTime::now()), 8);
    format!("{host}_{unique}")
}

fn bind(address: SocketAddr) -> Result<std::net::TcpListener, Error> {
    let listener = std::net::TcpListener::bind(address)
        .and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    listener.map_err(|e| Error::Other(format!("can't listen on {address}: {e}")))
}

pub async fn run(args: Args, connection: &Connection) -> Result<Exit, Error> {
    start_logging(&args.log_format);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let client = connection.reach().await?.client;
    let (metrics, ready) = (Arc::new(Metrics::default()), Arc::new(AtomicBool::new(false)));
    let operator = Operator {
        client,
        store: Default::default(),
        namespace: connection.namespace.clone(),
        fence: Fence::default(),
        cache: Cache::with_mirrors(connection.reach().await?.client),
        pool: Default::default(),
        metrics,
        timing: Timing {
            pin: Duration::from_secs(args.service_hold_seconds),
            network: Duration::from_secs(args.network_delay_seconds),
        },
        webhook_configuration: args.webhook_listen.map(|_| args.webhook_configuration.clone()),
        runner: None,
    };
    let election = args.leader_election_namespace.as_ref().map(|namespace| Election {
        api: Api::namespaced(operator.client.clone(), namespace),
        identity: identity(),
        fence: operator.fence.clone(),
    });

    let admin = async {
        let Some(address) = args.admin_listen else { return pending().await };
        let listener = tokio::net::TcpListener::from_std(bind(address)?)?;
        Ok::<_, Error>(axum::serve(listener, admin::router(operator.metrics.clone(), ready.clone())).await?)
    };
    let mut listeners =
        std::pin::pin!(async { tokio::try_join!(admin, serve_webhook(&args, &operator, &ready)) });
    tracing::info!(version = env!("CARGO_PKG_VERSION"), namespace = operator.namespace, "started");
    let cluster = operator.cluster("");
    let failed = tokio::select! {
        () = keep_directory_fresh(&cluster) => None,
        result = &mut listeners => result.err(),
        () = lead(&operator, election.as_ref()) => None,
        _ = terminate.recv() => None,
        _ = interrupt.recv() => None,
    };
    // Every step can be repeated, so there is nothing to finish first.
    ready.store(false, Ordering::Relaxed);
    if let Some(election) = &election {
        election.resign().await;
    }
    if failed.is_none() && args.webhook_listen.is_some() {
        tokio::time::timeout(DRAIN, listeners).await.ok();
    }
    failed.map_or(Ok(Exit::Success), Err)
}

async fn lead(operator: &Operator, election: Option<&Election>) {
    let Some(election) = election else {
        operator.metrics.set_leading(true);
        return operator.run().await;
    };
    loop {
        let deadline = election.acquire().await;
        tracing::info!(identity = election.identity, "became the leader");
        operator.metrics.set_leading(true);
        tokio::select! {
            () = operator.run() => return,
            () = election.keep(deadline) => tracing::warn!("lost the lease; standing by"),
        }
        operator.metrics.set_leading(false);
    }
}

async fn serve_webhook(args: &Args, operator: &Operator, ready: &AtomicBool) -> Result<Infallible, Error> {
    let Some(address) = args.webhook_listen else {
        ready.store(true, Ordering::Relaxed);
        return pending().await;
    };
    let listener = bind(address)?;
    let certificates = Certificates {
        api: Api::all(operator.client.clone()),
        name: args.webhook_configuration.clone(),
        url: args.webhook_url.clone(),
        lifetime: Duration::from_secs(args.webhook_certificate_seconds),
        path: Default::default(),
        metrics: operator.metrics.clone(),
    };
    let webhook = Webhook {
        client: operator.client.clone(),
        namespace: operator.namespace.clone(),
        cache: operator.cache.clone(),
        pool: operator.pool.clone(),
        metrics: operator.metrics.clone(),
        deadlines: Deadlines::new(Duration::from_secs(args.webhook_wait_seconds)),
        timing: operator.timing,
        temporary_labels: args.temporary_labels.clone().unwrap_or_default(),
        configuration: args.webhook_configuration.clone(),
        path: certificates.path.subscribe(),
    };
    let (tls, issued) = certificates.first().await?;
    let server =
        axum_server::from_tcp_rustls(listener, tls.clone())?.serve(webhook.router().into_make_service());
    ready.store(true, Ordering::Relaxed);
    tracing::info!(%address, "serving the webhook");
    tokio::select! {
        result = server => Err(result.err().map_or(Error::Other("the webhook stopped".into()), Into::into)),
        result = certificates.maintain(&tls, issued) => Ok(result?),
    }
}
