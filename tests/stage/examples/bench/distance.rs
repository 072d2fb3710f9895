//! An API server that is some way off, as a managed cluster's is.

use std::path::{Path, PathBuf};
use std::time::Duration;

use kube::config::Kubeconfig;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep_until};

/// Delays each byte alike, so that it limits no throughput.
async fn carry(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) {
    let (sender, mut underway) = tokio::sync::mpsc::unbounded_channel();
    let read = async move {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            if sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_err() {
                break;
            }
        }
    };
    let write = async move {
        while let Some((due, bytes)) = underway.recv().await {
            sleep_until(due).await;
            if to.write_all(&bytes).await.is_err() {
                break;
            }
        }
    };
    tokio::join!(read, write);
}

/// A copy of the kubeconfig with which each round trip takes that much longer.
pub async fn kubeconfig(near: &Path, round_trip: Duration) -> PathBuf {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config = Kubeconfig::read_from(near).unwrap();
    let cluster = config.clusters[0].cluster.as_mut().unwrap();
    let url = cluster.server.replace(format!("https://{}", listener.local_addr().unwrap())).unwrap();
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let Ok(server) = TcpStream::connect(url.trim_start_matches("https://")).await else { break };
            let [client, server] = [client, server].map(|stream| {
                stream.set_nodelay(true).unwrap();
                stream.into_split()
            });
            tokio::spawn(carry(client.0, server.1, round_trip / 2));
            tokio::spawn(carry(server.0, client.1, round_trip / 2));
        }
    });
    let far = near.with_extension("far");
    std::fs::write(&far, serde_json::to_string(&config).unwrap()).unwrap();
    far
}
