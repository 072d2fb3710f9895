//! Automatic mode. A mutating webhook runs before validation, so it sees a selector change that is
//! about to be refused. It has the controller migrate the workload, and answers only afterwards.

pub mod certificate;
pub mod deadline;
mod dependent;
mod migrate;
mod workload;
mod writer;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::authentication::v1::UserInfo;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::Instant;
use tracing::Instrument;

use self::deadline::OVERTIME;
use crate::api::{WorkloadKind, keys};
use crate::dependents::kinds::{DependentKind, installed};
use crate::dependents::pin::{Clock, Timing, brake};
use crate::engine::cluster::{Cache, Cluster, Failure};
use crate::engine::{Driver, Progress, Unfinished, View, clock};
use crate::labels::Labels;
use crate::object::managed_fields::MANAGER;
use crate::object::{Kind, Object, Pool, RESOURCE_VERSION, digest, folded};
use crate::runtime::metrics::Metrics;

/// A review has an object twice, and the API server takes objects of up to 3 MiB.
const LARGEST_REVIEW: usize = 8 << 20;

pub struct Webhook {
    pub client: kube::Client,
    pub namespace: Option<String>,
    pub cache: Cache,
    pub pool: Pool,
    pub metrics: Arc<Metrics>,
    pub deadlines: deadline::Deadlines,
    pub timing: Timing,
    pub temporary_labels: Labels,
    /// The name of our MutatingWebhookConfiguration.
    pub configuration: String,
    /// A caller who doesn't know this path is not the API server.
    pub path: tokio::sync::watch::Receiver<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    request: Request,
}

/// kube's admission types parse the objects, and these have to stay raw.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Request {
    uid: String,
    kind: Value,
    namespace: String,
    name: String,
    user_info: UserInfo,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
    dry_run: bool,
    options: Value,
}

/// One request that concerns us.
struct Review<'a> {
    webhook: &'a Webhook,
    cluster: Cluster,
    user: &'a UserInfo,
    field_manager: &'a str,
    dry_run: bool,
    deadline: Instant,
    new: Object,
}

/// Lets the request through, as this object.
struct Admitted {
    object: Object,
    warning: Option<String>,
}

/// Flux's `force` deletes an object whose dry run gets 409 or 422, or words about an immutable field. So
/// a denial has neither those codes nor those words.
#[derive(Debug)]
struct Denied {
    retry: Retry,
    message: String,
}

#[derive(Debug, PartialEq)]
enum Retry {
    Never,
    /// The client has to work out its request again, as the object will be another.
    Anew,
    /// The same request will pass.
    AsItIs,
}

type Verdict = Result<Admitted, Denied>;

impl Denied {
    fn for_now(message: String) -> Self {
        Self { retry: Retry::Anew, message }
    }

    fn for_a_moment(message: String) -> Self {
        Self { retry: Retry::AsItIs, message }
    }

    fn for_good(message: String) -> Self {
        Self { retry: Retry::Never, message }
    }

    fn status(&self) -> Value {
        let message = self.message.replace("immutable", "unchangeable");
        if self.retry == Retry::Never {
            return json!({"code": 403, "reason": "Forbidden", "message": message});
        }
        // With this, kubectl and Helm try ten more times by themselves.
        let details = (self.retry == Retry::AsItIs)
            .then(|| json!({"retryAfterSeconds": deadline::RETRY_AFTER.as_secs()}));
        json!({"code": 503, "reason": "ServiceUnavailable", "message": message, "details": details})
    }
}

impl From<Failure> for Denied {
    fn from(failure: Failure) -> Self {
        Unfinished::from(failure).into()
    }
}

impl From<Unfinished> for Denied {
    fn from(why: Unfinished) -> Self {
        match why {
            Unfinished::Blocked(_) => {
                Self::for_good(format!("the selector change could not be prepared: {why}"))
            }
            _ => Self::for_a_moment(format!("the selector change could not be prepared ({why}); try again")),
        }
    }
}

impl Review<'_> {
    fn clock(&self) -> Clock {
        Clock { now: clock::now(), timing: self.webhook.timing }
    }

    async fn drive<T>(&self, step: impl Fn(&View) -> Progress<T>) -> Result<T, Unfinished> {
        Driver::new(&self.cluster).finish(self.deadline, step).await
    }

    async fn drive_on_mirrors<T>(&self, step: impl Fn(&View) -> Progress<T>) -> Result<T, Unfinished> {
        Driver::new(&self.cluster).mirrored().finish(self.deadline, step).await
    }

    /// Flux's helm-controller counts too.
    fn is_from_helm(&self) -> bool {
        self.field_manager.starts_with("helm")
    }

    fn unchanged(&self) -> Verdict {
        Ok(Admitted { object: self.new.clone(), warning: None })
    }
}

impl Webhook {
    pub fn router(self) -> Router {
        Router::new()
            .fallback(post(answer))
            .layer(DefaultBodyLimit::max(LARGEST_REVIEW))
            .with_state(Arc::new(self))
    }

    fn cluster(&self, namespace: &str) -> Cluster {
        Cluster {
            cache: self.cache.clone(),
            pool: self.pool.clone(),
            ..Cluster::new(&self.client, namespace)
        }
    }

    /// `None` if it is none of ours.
    async fn kind_of(&self, request: &Request) -> Result<Option<Kind>, Failure> {
        let [group, name] = ["group", "kind"].map(|part| request.kind[part].as_str().unwrap_or_default());
        if let Some(kind) = Kind::named(group, name) {
            return Ok(Some(kind));
        }
        let directory = self.cluster(&request.namespace).directory().await?;
        let mut pinnable =
            installed::kinds(&directory).into_iter().filter(DependentKind::can_be_pinned).map(|k| k.kind);
        Ok(pinnable.find(|kind| kind.group() == group && kind.name() == name))
    }

    /// `None` if the request is none of our business.
    async fn judge(&self, request: &Request) -> Option<Result<(Object, Admitted), Denied>> {
        let kind = match self.kind_of(request).await.transpose()? {
            Ok(kind) => kind,
            Err(failure) => return Some(Err(failure.into())),
        };
        let workload = WorkloadKind::deserialize(&json!(kind)).ok();
        let parse = |text: &Option<Box<RawValue>>| {
            let text = text.as_ref()?.get();
            let json = if kind.is_folded() { folded::parse(text) } else { serde_json::from_str(text) };
            Some(Object::verbatim(kind, json.ok()?))
        };
        let (new, old) = (parse(&request.object)?, parse(&request.old_object));
        // Posing as us gains a client nothing but Kubernetes' ordinary behaviour.
        let exempt = request.options["fieldManager"] == MANAGER
            || new.is_opted_out() && kind != Kind::Pod
            || self.namespace.as_ref().is_some_and(|namespace| *namespace != request.namespace);
        if exempt {
            return None;
        }
        let update =
            json!([request.kind, request.namespace, request.name, request.user_info.username]).to_string();
        let deadline = self.deadlines.begin(&update, Instant::now());
        let review = Review {
            webhook: self,
            cluster: self.cluster(&request.namespace),
            user: &request.user_info,
            field_manager: request.options["fieldManager"].as_str().unwrap_or_default(),
            dry_run: request.dry_run,
            deadline: deadline.at,
            new,
        };
        old.iter().for_each(|old| review.cluster.note_version(kind, old.text(RESOURCE_VERSION)));
        let verdict = async {
            match (workload, &old) {
                (Some(kind), Some(old)) => workload::update(&review, kind, old).await,
                (Some(kind), None) => workload::create(&review, kind).await,
                (None, Some(old)) => dependent::update(&review, old).await,
                (None, None) if kind == Kind::Pod => dependent::create_pod(&review).await,
                (None, None) if kind == Kind::SelectorMigration => writer::create(&review).await,
                (None, None) => dependent::create(&review).await,
            }
        };
        let late = |_| match kind {
            Kind::Pod | Kind::SelectorMigration => review.unchanged(),
            _ => Err(Denied::for_a_moment(
                "the API server was too slow to prepare the selector change; try again".into(),
            )),
        };
        let verdict = tokio::time::timeout_at(deadline.at + OVERTIME, verdict).await.unwrap_or_else(late);
        // Either way the API server may call again for the same request.
        if verdict
            .as_ref()
            .map_or(true, |admitted| admitted.object.annotation(keys::RETRY) == Some(workload::OUTWAITED))
        {
            self.deadlines.expect_second_call(update, deadline, Instant::now());
        }
        Some(verdict.map(|admitted| (review.new, admitted)))
    }
}

async fn answer(
    State(webhook): State<Arc<Webhook>>,
    uri: http::Uri,
    Json(Envelope { request }): Json<Envelope>,
) -> Result<Json<Value>, http::StatusCode> {
    // Being there is all that this entry asks, and tells a stranger nothing.
    if uri.path().ends_with(brake::PATH) {
        return Ok(reviewed(json!({"uid": request.uid, "allowed": true})));
    }
    // Comparing digests takes a time that says nothing about the path.
    if digest(uri.path(), 64) != digest(&webhook.path.borrow(), 64) {
        return Err(http::StatusCode::NOT_FOUND);
    }
    let span = tracing::info_span!("admit", namespace = request.namespace, name = request.name);
    let (outcome, response) = match webhook.judge(&request).instrument(span.clone()).await {
        None => ("ignored", json!({"uid": request.uid, "allowed": true})),
        Some(Ok((asked, Admitted { object, warning }))) => {
            let patch = BASE64_STANDARD.encode(json_patch::diff(asked.json(), object.json()).to_string());
            let warnings = Vec::from_iter(warning);
            let response = json!({"uid": request.uid, "allowed": true, "patchType": "JSONPatch", "patch": patch, "warnings": warnings});
            (if object == asked { "unchanged" } else { "changed" }, response)
        }
        Some(Err(denied)) => {
            span.in_scope(|| tracing::info!("denied: {}", denied.message));
            ("denied", json!({"uid": request.uid, "allowed": false, "status": denied.status()}))
        }
    };
    webhook.metrics.count_admission(outcome);
    Ok(reviewed(response))
}

fn reviewed(response: Value) -> Json<Value> {
    Json(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
}
