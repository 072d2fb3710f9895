//! Asks the API server about one object.
//!
//! Neither the reason nor the wording of a refusal tells an immutable field from a bad value. A
//! second dry run does: what a create would accept and an update refuses is a forbidden change.

use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::core::Status;
use serde::Deserialize;
use serde_json::{Value, json};

use super::outcome::{Conflict, Outcome, Values};
use crate::api::{Spec, StatefulSetChange, WorkloadKind};
use crate::engine::cluster::{Cluster, Failure, timed};
use crate::migration::manifest::Update;
use crate::object::json::{self, at, merge_patch};
use crate::object::managed_fields::MANAGER;
use crate::object::{Kind, Object, SELECTOR, derived_name, digest, escape};
use crate::release::{Manifest, rebase};
use crate::workload::stateful;

/// Narrowing a field down takes one dry run for each changed part.
const MOST_PARTS: usize = 64;

/// One objection of the server's.
#[derive(Clone, PartialEq)]
struct Cause {
    field: String,
    message: String,
}

struct Asker<'a> {
    cluster: &'a Cluster,
    collection: String,
    url: String,
}

fn causes(refusal: &Status) -> Vec<Cause> {
    let listed = refusal.details.iter().flat_map(|details| &details.causes);
    let causes: Vec<_> =
        listed.map(|cause| Cause { field: cause.field.clone(), message: cause.message.clone() }).collect();
    // An admission webhook may give no more than a message.
    if causes.is_empty() {
        vec![Cause { field: String::new(), message: refusal.message.clone() }]
    } else {
        causes
    }
}

/// `spec.ports[0].name` as a JSON pointer.
fn pointer(field: &str) -> String {
    field
        .split(['.', '[', ']'])
        .filter(|part| !part.is_empty())
        .fold(String::new(), |pointer, part| json::child(&pointer, part))
}

fn field(pointer: &str, object: &Value) -> String {
    let (mut field, mut walked) = (String::new(), String::new());
    for part in pointer.split('/').skip(1) {
        let name = part.replace("~1", "/").replace("~0", "~");
        field += &if at(object, &walked).is_array() { format!("[{name}]") } else { format!(".{name}") };
        walked = format!("{walked}/{part}");
    }
    field.strip_prefix('.').unwrap_or("(the object)").into()
}

fn changed_parts(pointer: &str, old: &Value, new: &Value) -> Vec<String> {
    let parts: Vec<_> = match (at(old, pointer), at(new, pointer)) {
        (Value::Object(a), Value::Object(b)) => a
            .keys()
            .chain(b.keys().filter(|k| !a.contains_key(*k)))
            .map(|k| json::child(pointer, k))
            .collect(),
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            (0..a.len()).map(|index| format!("{pointer}/{index}")).collect()
        }
        _ => Vec::new(),
    };
    parts.into_iter().filter(|part| at(old, part) != at(new, part)).collect()
}

impl Asker<'_> {
    /// The server's own refusals come back whole, for their causes.
    async fn send(
        &self,
        method: Method,
        url: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Result<Value, Box<Status>>, Failure> {
        // Under our own field manager, the webhook of automatic mode leaves the request as it is.
        let query = if method == Method::GET {
            String::new()
        } else {
            format!("{}dryRun=All&fieldManager={MANAGER}", if url.contains('?') { '&' } else { '?' })
        };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{url}{query}"))
            .header("content-type", content_type)
            .body(body);
        timed(async {
            match self.cluster.client.request(request.map_err(kube::Error::HttpError)?).await {
                Err(kube::Error::Api(refusal))
                    if refusal.code != 401 && refusal.code != 429 && refusal.code < 500 =>
                {
                    match refusal.code {
                        403 if refusal.message.contains(" cannot ")
                            && refusal.message.contains("User \"") =>
                        {
                            Err(kube::Error::Api(refusal))
                        }
                        _ => Ok(Err(refusal)),
                    }
                }
                other => other.map(Ok),
            }
        })
        .await
    }

    /// What the server has against creating it, its name aside, and what it says of fields that it doesn't know.
    async fn create(&self, manifest: &Value) -> Result<(Option<Box<Status>>, Option<String>), Failure> {
        let attempt = async |url: &str| {
            let answer = self.send(Method::POST, url, "application/json", manifest).await?;
            Ok::<_, Failure>(answer.err().filter(|refusal| refusal.code != 409))
        };
        let refusal = attempt(&format!("{}?fieldValidation=Strict", self.collection)).await?;
        match refusal.as_ref().and_then(|refusal| refusal.message.split_once("strict decoding error: ")) {
            Some((_, fields)) => Ok((attempt(&self.collection).await?, Some(fields.into()))),
            None => Ok((refusal, None)),
        }
    }

    async fn update(&self, live: &Value, wanted: &Value) -> Result<Vec<Cause>, Failure> {
        let answer = self
            .send(Method::PATCH, &self.url, "application/merge-patch+json", &merge_patch(live, wanted))
            .await?;
        Ok(answer.err().filter(|refusal| refusal.code != 404).map_or(Vec::new(), |refusal| causes(&refusal)))
    }

    /// The smallest parts whose change alone draws this objection. A StatefulSet blames all of `spec`.
    async fn narrow(&self, cause: &Cause, live: &Value, wanted: &Value) -> Result<Vec<String>, Failure> {
        let mut start = pointer(&cause.field);
        while at(live, &start) == at(wanted, &start) && !start.is_empty() {
            start.truncate(start.rfind('/').unwrap_or_default());
        }
        let (mut open, mut found) = (vec![start], Vec::new());
        while let Some(whole) = open.pop() {
            let before = open.len();
            let parts = changed_parts(&whole, live, wanted);
            for part in parts.iter().rev().filter(|_| whole != SELECTOR && parts.len() <= MOST_PARTS) {
                let mut alone = live.clone();
                match (alone.pointer_mut(part), at(wanted, part).clone()) {
                    (Some(slot), value) if !value.is_null() => *slot = value,
                    (_, value) => json::set(&mut alone, part, value),
                }
                if self.update(live, &alone).await?.iter().any(|other| other.field == cause.field) {
                    open.push(part.clone());
                }
            }
            found.extend((open.len() == before).then_some(whole));
        }
        Ok(found)
    }
}

/// For one workload alone. The plan of the release improves on it.
fn cure(kind: WorkloadKind, namespace: &str, live: &Value, manifest: &Value) -> Option<Value> {
    let [old, new] = &[live, manifest].map(|json| Object::new(kind.into(), json.clone()));
    let (update, fields) = (Update { old, new }, StatefulSetChange::between(old, new).ok()?);
    let fields = fields.map(|fields| json!(fields).to_string()).unwrap_or_default();
    let name = derived_name(old.name(), &digest(&format!("{old}/{}{fields}", new.selector()), 5));
    let spec = update.spec(&Spec::of(kind, old.name()), &update.whole_change());
    Some(spec.resource(&name, Some(namespace)).into_json())
}

/// Unlike a quota or a missing reference, this would not pass once the rest of the release is there.
fn is_final(refusal: &Status) -> bool {
    [400, 422].contains(&refusal.code) || refusal.message.contains(" denied ")
}

/// `gets_a_schema` says that the release has the CRD of its kind.
pub async fn examine(
    cluster: &Cluster,
    manifest: &Manifest,
    resource: &APIResource,
    gets_a_schema: bool,
    outcome: &mut Outcome,
) -> Result<(), Failure> {
    let [api_version, kind, name, own_namespace] =
        ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"].map(|p| manifest.text(p));
    let namespace = Some(if own_namespace.is_empty() { &cluster.namespace } else { own_namespace })
        .filter(|_| resource.namespaced);
    let scope = namespace.map(|namespace| format!("namespaces/{}/", escape(namespace))).unwrap_or_default();
    let collection = format!(
        "/{}/{api_version}/{scope}{}",
        if api_version.contains('/') { "apis" } else { "api" },
        resource.name
    );
    let asker = Asker { cluster, url: format!("{collection}/{}", escape(name)), collection };
    let fault = |message: &str| format!("{}: {kind} {name}: {message}", manifest.origin);

    if name.is_empty() {
        return Ok(());
    }
    if [name, own_namespace]
        .iter()
        .any(|segment| [".", ".."].contains(segment) || segment.contains(['/', '%']))
    {
        outcome.errors.push(fault("a name can't be '.' or '..' or hold '/' or '%'"));
        return Ok(());
    }
    // The server may quote the whole request, and with it a Secret's data.
    let secret = (api_version, kind) == ("v1", "Secret");
    let invalid_because = |Cause { field, message }: &Cause| match (field.as_str(), secret) {
        ("", true) => fault("the server refuses it"),
        ("", false) => fault(&format!("it is invalid: {message}")),
        (_, true) => fault(&format!("{field} is invalid")),
        (_, false) => fault(&format!("{field} is invalid: {message}")),
    };
    let live = match asker.send(Method::GET, &asker.url, "application/json", &Value::Null).await? {
        Ok(live) => Some(live),
        Err(refusal) if refusal.code == 404 => None,
        Err(refusal) => {
            outcome.errors.push(fault(&refusal.message));
            return Ok(());
        }
    };
    // Its kind is of no account to whoever reads its marks.
    outcome.live =
        live.as_ref().map(|live| Object::verbatim(Kind::Namespace, json!({"metadata": live["metadata"]})));
    let wanted = live.as_ref().map(|live| rebase::after_deploy(live, &manifest.json));
    if live.is_some() && wanted == live {
        return Ok(());
    }
    let objections = match live.as_ref().zip(wanted.as_ref()) {
        Some((live, wanted)) => asker.update(live, wanted).await?,
        None => Vec::new(),
    };
    let (refusal, unknown) = match asker.create(&manifest.json).await {
        // The right to update is enough for an update that passes.
        Err(Failure::Refused(_)) if live.is_some() && objections.is_empty() => return Ok(()),
        answer => answer?,
    };
    outcome.warnings.extend(unknown.filter(|_| !gets_a_schema).map(|fields| fault(&fields)));
    let always = refusal.as_deref().map(causes).unwrap_or_default();
    let (Some(live), Some(wanted)) = (live, wanted) else {
        let is_refused = refusal.is_some_and(|refusal| is_final(&refusal)) && !gets_a_schema;
        outcome.errors.extend(always.iter().filter(|_| is_refused).map(invalid_because));
        return Ok(());
    };
    // A refusal with no field, such as a value of the wrong type, is worded anew for each verb.
    let is_bad_input = |cause: &&Cause| {
        always.iter().any(|other| {
            other == *cause || other.field.is_empty() && ["", "patch"].contains(&cause.field.as_str())
        })
    };
    let (invalid, forbidden): (Vec<_>, Vec<_>) = objections.iter().partition(is_bad_input);
    for cause in invalid.into_iter().filter(|_| !gets_a_schema) {
        outcome.errors.push(invalid_because(
            always.iter().find(|other| *other == cause).or(always.first()).unwrap_or(cause),
        ));
    }
    let mut pointers = Vec::new();
    for cause in forbidden {
        pointers.extend(asker.narrow(cause, &live, &wanted).await?);
    }
    pointers.sort();
    pointers.dedup();
    let is_migrated = |pointer: &String| {
        let is_stateful =
            kind == "StatefulSet" && stateful::FIELDS.iter().any(|field| pointer.starts_with(field));
        pointer == SELECTOR || is_stateful
    };
    let workload = WorkloadKind::deserialize(at(&live, "/kind"))
        .ok()
        .filter(|_| api_version == "apps/v1" && !pointers.is_empty() && pointers.iter().all(is_migrated));
    outcome
        .cures
        .extend(workload.zip(namespace).and_then(|(kind, namespace)| cure(kind, namespace, &live, &wanted)));
    let migratable = !outcome.cures.is_empty();
    outcome.conflicts.extend(pointers.iter().map(|pointer| Conflict {
        api_version: api_version.into(),
        kind: kind.into(),
        namespace: namespace.map(Into::into),
        name: name.into(),
        origin: manifest.origin.clone(),
        field: field(pointer, &live),
        values:
            (!secret).then(|| Values { old: at(&live, pointer).clone(), new: at(&wanted, pointer).clone() }),
        migratable,
        blocker: None,
    }));
    Ok(())
}
