//! Accepts connections and settles the fate of each request.

use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;

use super::{Fault, Shared, faults::watched_resource, stream};

type Answer = Response<UnsyncBoxBody<Bytes, kube::Error>>;

pub(super) async fn serve(listener: TcpListener, tls: TlsAcceptor, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => if let Ok((socket, _)) = accepted {
                connections.spawn(converse(socket, tls.clone(), shared.clone()));
            },
            // Broken connections are this relay's purpose, so their errors are no news.
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn converse(socket: TcpStream, tls: TlsAcceptor, shared: Arc<Shared>) -> Result<()> {
    socket.set_nodelay(true)?;
    let socket = TokioIo::new(tls.accept(socket).await?);
    let service = service_fn(|request| answer(request, shared.clone()));
    Ok(http1::Builder::new().serve_connection(socket, service).await?)
}

/// An error makes hyper drop the connection with no answer.
async fn answer(request: Request<Incoming>, shared: Arc<Shared>) -> Result<Answer> {
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    head.headers.remove(header::HOST);
    head.headers.remove(header::TRANSFER_ENCODING);

    let (cut_off, fault) = {
        // Under one lock, so that no write slips past the one that cuts the link.
        let mut ledger = shared.ledger.lock().unwrap();
        let cut_off = shared.link.borrow().cut_off;
        let fault = if cut_off { None } else { ledger.enter(&head, &body) };
        if matches!(fault, Some((Fault::CutOffAfter, _))) {
            shared.link.send_modify(|link| link.cut_off = true);
        }
        (cut_off, fault)
    };
    if cut_off {
        return hang_until_restored(&shared).await;
    }

    let watched = watched_resource(&head).map(str::to_owned);
    let request = Request::from_parts(head, Body::from(body));
    let Some((fault, is_armed)) = fault else {
        return Ok(shared.upstream.send(request).await?.map(|body| match watched {
            Some(resource) => stream::lagging(body, resource, shared.link.subscribe()),
            None => body.boxed_unsync(),
        }));
    };
    let relay = shared.clone();
    // A task of its own, so that the write lands even if the client hangs up.
    tokio::spawn(async move {
        if !matches!(fault, Fault::Refuse(_) | Fault::Hang) {
            let _unheard = relay.upstream.send(request).await;
        }
        relay.fired.send_modify(|fired| *fired |= is_armed);
    })
    .await?;
    match fault {
        Fault::Refuse(code) => refusal(code),
        Fault::LoseAnswer => bail!("answer lost"),
        Fault::CutOffAfter => hang_until_restored(&shared).await,
        Fault::Hang => std::future::pending().await,
    }
}

async fn hang_until_restored(shared: &Shared) -> Result<Answer> {
    shared.link.subscribe().wait_for(|link| !link.cut_off).await?;
    bail!("cut off")
}

fn refusal(code: u16) -> Result<Answer> {
    let reason = match code {
        400 => "BadRequest",
        401 => "Unauthorized",
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        422 => "Invalid",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    let status = json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": "refused by the sandbox relay",
    });
    Ok(Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json")
        .body(Body::from(serde_json::to_vec(&status)?).boxed_unsync())?)
}
