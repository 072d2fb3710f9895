//! Holds back the frames of a watch.

use bytes::Bytes;
use futures::stream;
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use kube::client::Body;
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

use super::Link;

/// Frames are read as they come and stamped, so a burst is late by one delay, not one for each.
pub(super) fn lagging(
    mut upstream: Body,
    resource: String,
    link: watch::Receiver<Link>,
) -> UnsyncBoxBody<Bytes, kube::Error> {
    let (sender, stamped) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        let read = async {
            while let Some(frame) = upstream.frame().await {
                let broken = frame.is_err();
                if sender.send((Instant::now(), frame)).is_err() || broken {
                    break;
                }
            }
        };
        tokio::select! {
            () = read => {}
            () = sender.closed() => {}
        }
    });

    let state = (stamped, resource, link);
    let frames = stream::unfold(state, |(mut stamped, resource, mut link)| async {
        let (arrival, frame) = stamped.recv().await?;
        until_due(arrival, &resource, &mut link).await.ok()?;
        Some((frame, (stamped, resource, link)))
    });
    StreamBody::new(frames).boxed_unsync()
}

async fn until_due(
    arrival: Instant,
    resource: &str,
    link: &mut watch::Receiver<Link>,
) -> Result<(), watch::error::RecvError> {
    loop {
        let delay = link.wait_for(|link| !link.cut_off).await?.watch_delays.get(resource).copied();
        let due = arrival + delay.unwrap_or_default();
        if due <= Instant::now() {
            return Ok(());
        }
        tokio::select! {
            () = sleep_until(due) => {}
            changed = link.changed() => changed?,
        }
    }
}
