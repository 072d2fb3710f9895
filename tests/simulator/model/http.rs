//! The model behind a `kube::Client`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use futures::{StreamExt, stream};
use http::{Method, Request, Response};
use serde_json::{Value, json};
use stage::selects;

use super::store::RESOURCES;
use super::{Caller, Edit, NAMESPACE, Read, Refusal, Resource, Server, patch};

/// What goes wrong with one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    Refused(u16),
    /// It takes effect.
    AnswerLost,
    /// It takes effect, and its sender dies.
    Fatal,
    /// Its sender is dead.
    NeverSent,
}

/// From whether the request is a write, and a random number.
type Fate = dyn Fn(bool, u64) -> Option<Mishap> + Send + Sync;

fn label_selector(text: &str) -> Value {
    let mut is_in_a_list = false;
    let terms = text.split(|c| {
        is_in_a_list = (is_in_a_list || c == '(') && c != ')';
        c == ',' && !is_in_a_list
    });
    let read = |term: &str| {
        let (key, operator, values) =
            match (term.split_once(" in ("), term.split_once(" notin ("), term.split_once('=')) {
                (Some((key, list)), ..) => (key, "In", list),
                (_, Some((key, list)), _) => (key, "NotIn", list),
                (.., Some((key, value))) => (key, "In", value),
                _ => term.strip_prefix('!').map_or((term, "Exists", ""), |key| (key, "DoesNotExist", "")),
            };
        json!({"key": key, "operator": operator, "values": Vec::from_iter(values.trim_end_matches(')').split(','))})
    };
    json!({"matchExpressions": Vec::from_iter(terms.filter(|term| !term.is_empty()).map(read))})
}

fn watch(
    server: Arc<Server>,
    resource: Resource,
    is_asked_for: impl Fn(&Value) -> bool + Send + 'static,
    from: u64,
    feeds_a_mirror: bool,
) -> Body {
    let changes = stream::unfold(from, move |version| {
        let server = server.clone();
        async move {
            let change = server.change_after(version).await;
            let (lagging, lag) = *server.mirror_lag.lock().unwrap();
            if feeds_a_mirror
                && change.resource == resource
                && lagging.is_none_or(|one| one == resource)
                && !lag.is_zero()
            {
                tokio::time::sleep_until(change.time + lag).await;
            }
            Some((change, version + 1))
        }
    });
    let lines = changes.filter_map(move |change| {
        let has = |object: &Value| change.resource == resource && is_asked_for(object);
        let event = match (change.old.as_deref().is_some_and(has), has(&change.object) && !change.is_deletion)
        {
            (false, false) => None,
            (false, true) => Some("ADDED"),
            (true, true) => Some("MODIFIED"),
            (true, false) => Some("DELETED"),
        };
        let line = event.map(|event| format!("{{\"type\":\"{event}\",\"object\":{}}}\n", change.object));
        std::future::ready(line.map(Ok::<_, Infallible>))
    });
    Body::from_stream(lines)
}

fn discovery(api_version: &str) -> Value {
    let served = RESOURCES.into_iter().filter(|(_, version, _)| *version == api_version);
    let resource = |(name, _, kind)| json!({"name": name, "kind": kind, "namespaced": true, "singularName": "", "verbs": []});
    json!({"groupVersion": api_version, "resources": Vec::from_iter(served.map(resource))})
}

async fn serve(server: &Arc<Server>, head: &http::request::Parts, body: &[u8]) -> Result<Body, Refusal> {
    let query = BTreeMap::from_iter(form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes()));
    let parts = Vec::from_iter(head.uri.path().split('/').skip(1));
    let (api_version, rest) = match parts.as_slice() {
        ["api", version, rest @ ..] => (version.to_string(), rest),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return Ok("{}".into()),
    };
    let rest = match rest {
        ["namespaces", _, rest @ ..] if !rest.is_empty() => rest,
        [] => return Ok(discovery(&api_version).to_string().into()),
        rest => rest,
    };
    let mut body: Value = serde_json::from_slice(body).unwrap_or_default();
    let Some((resource, ..)) = RESOURCES.into_iter().find(|(resource, ..)| *resource == rest[0]) else {
        assert!(rest[0].ends_with("accessreviews"), "the model has no {}", head.uri);
        body["status"] = json!({"allowed": true});
        return Ok(body.to_string().into());
    };
    let caller =
        Caller { manager: "reselect", is_dry_run: query.contains_key("dryRun") || !body["dryRun"].is_null() };
    let header =
        |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let object = match (&head.method, &rest[1..]) {
        (&Method::GET, []) => {
            let selector = label_selector(query.get("labelSelector").map_or("", |text| text));
            let name = query
                .get("fieldSelector")
                .and_then(|text| text.strip_prefix("metadata.name="))
                .map(String::from);
            let is_asked_for = move |item: &Value| {
                selects(&selector, item.labels()) && name.as_ref().is_none_or(|name| item.name() == name)
            };
            if query.contains_key("watch") {
                return Ok(watch(
                    server.clone(),
                    resource,
                    is_asked_for,
                    query["resourceVersion"].parse().unwrap(),
                    !header("accept").contains("PartialObjectMetadata")
                        && !query.contains_key("fieldSelector"),
                ));
            }
            let mut items = server.list(resource);
            items.retain(|item| is_asked_for(item));
            let items = serde_json::to_string(&items).unwrap();
            return Ok(format!(
                r#"{{"metadata":{{"resourceVersion":"{}"}},"items":{items}}}"#,
                server.version()
            )
            .into());
        }
        (&Method::GET, [name]) => {
            server.get(resource, name).ok_or_else(|| Refusal::not_found(resource, name))?
        }
        (&Method::POST, []) => server.create(caller, body).await?,
        (&Method::DELETE, [name]) => match server.delete(caller, resource, name, &body).await? {
            object if object.is_deleting() || ["pods", "services"].contains(&resource) => object,
            _ => json!({"kind": "Status", "metadata": {}, "status": "Success"}).into(),
        },
        (&Method::PATCH, [name, part @ ..]) => {
            let apply = if header("content-type").contains("strategic") {
                patch::strategic
            } else {
                json_patch::merge
            };
            let edit = if part.is_empty() { Edit::Object } else { Edit::Status };
            server.update(caller, (resource, name, edit), |object| apply(object, &body)).await?
        }
        _ => panic!("the model has no {} {}", head.method, head.uri),
    };
    Ok(serde_json::to_vec(&object).unwrap().into())
}

fn failure(Refusal { code, message, .. }: Refusal) -> Response<Body> {
    let field = message.split_once(": ").filter(|_| code == 422).map(|(field, _)| field);
    let details = field.map(|field| json!({"causes": [{"field": field, "message": message}]}));
    let status =
        json!({"kind": "Status", "status": "Failure", "code": code, "message": message, "details": details});
    Response::builder().status(code).body(status.to_string().into()).unwrap()
}

/// A client of reselect's. Watches meet no mishap, because kube retries those at random times.
pub fn connect(server: &Arc<Server>, fate: Arc<Fate>) -> kube::Client {
    let server = server.clone();
    let service = tower::service_fn(move |request: Request<kube::client::Body>| {
        let (server, fate) = (server.clone(), fate.clone());
        async move {
            let (head, body) = request.into_parts();
            let (body, uri) = (body.collect_bytes().await.unwrap(), head.uri.to_string());
            // An Event has the real time in its name.
            if uri.contains("/events") {
                return Ok(failure(Refusal::new(403, "the model keeps no Events")));
            }
            *server.requests.lock().unwrap() += 1;
            let chance = server.turns.wait((head.method.as_str(), &uri, &body)).await;
            let is_a_watchers = uri.contains("watch=") || uri.contains("limit=500");
            let is_write = head.method != Method::GET && !uri.contains("dryRun");
            Ok::<_, Infallible>(match fate(is_write, chance) {
                Some(Mishap::NeverSent) => std::future::pending().await,
                Some(Mishap::Fatal) => {
                    tokio::spawn(async move { serve(&server, &head, &body).await.ok() });
                    std::future::pending().await
                }
                Some(Mishap::Refused(code)) if !is_a_watchers => {
                    failure(Refusal::new(code, "the server is busy"))
                }
                Some(Mishap::AnswerLost) if !is_a_watchers => {
                    serve(&server, &head, &body).await.ok();
                    failure(Refusal::new(504, "the answer was lost"))
                }
                _ => serve(&server, &head, &body).await.map_or_else(failure, Response::new),
            })
        }
    });
    kube::Client::new(service, NAMESPACE)
}
