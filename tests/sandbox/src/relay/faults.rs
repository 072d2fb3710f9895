//! Which requests count as writes or reads, and which of them is to go wrong.

use http::{Method, request::Parts};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The request is not forwarded, and is answered with a Status of this code.
    Refuse(u16),
    /// The request is forwarded, and then its connection is dropped.
    LoseAnswer,
    /// The request is forwarded, and neither it nor any later request is answered until
    /// [`Relay::restore`](super::Relay::restore).
    CutOffAfter,
    /// The request is neither forwarded nor answered.
    Hang,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Relayed {
    pub method: String,
    pub path: String,
    pub query: String,
    pub body: String,
}

type Trigger = Box<dyn FnMut(&Relayed) -> bool + Send>;
type Background = Box<dyn FnMut(&Relayed) -> Option<Fault> + Send>;

#[derive(Default)]
pub struct Ledger {
    pub writes: Vec<Relayed>,
    pub unrecorded: bool,
    armed: Option<(Trigger, Fault)>,
    /// Whether the fault stays armed after it has happened.
    pub repeats: bool,
    pub background: Option<Background>,
    /// Hears the reads and dry runs.
    pub reader: Option<Background>,
}

impl Ledger {
    pub fn arm(&mut self, trigger: Trigger, fault: Fault) {
        (self.armed, self.repeats) = (Some((trigger, fault)), false);
    }

    /// Records the request if it is a write. Returns the fault that it sets off, and whether that
    /// is the armed one.
    pub fn enter(&mut self, head: &Parts, body: &[u8]) -> Option<(Fault, bool)> {
        if self.unrecorded
            || watched_resource(head).is_some()
            || matches!(resource(head), Some("events" | "leases"))
        {
            return None;
        }
        let request = Relayed {
            method: head.method.to_string(),
            path: head.uri.path().into(),
            query: head.uri.query().unwrap_or_default().into(),
            body: String::from_utf8_lossy(body).into(),
        };
        if head.method == Method::GET || is_dry_run(head, body) {
            return Some((self.reader.as_mut()?(&request)?, false));
        }
        let sprung = self.armed.as_mut().and_then(|(trigger, fault)| trigger(&request).then_some(*fault));
        self.armed.take_if(|_| sprung.is_some() && !self.repeats);
        let background = || Some((self.background.as_mut()?(&request)?, false));
        let fault = sprung.map(|fault| (fault, true)).or_else(background);
        self.writes.push(request);
        fault
    }
}

fn is_dry_run(head: &Parts, body: &[u8]) -> bool {
    // A deletion carries its options in the body.
    let in_body = || {
        serde_json::from_slice::<serde_json::Value>(body).is_ok_and(|options| options["dryRun"][0] == "All")
    };
    has_parameter(head, "dryRun=All") || (head.method == Method::DELETE && in_body())
}

pub fn watched_resource(head: &Parts) -> Option<&str> {
    resource(head).filter(|_| has_parameter(head, "watch=true") || has_parameter(head, "watch=1"))
}

fn has_parameter(head: &Parts, pair: &str) -> bool {
    head.uri.query().is_some_and(|query| query.split('&').any(|given| given == pair))
}

fn resource(head: &Parts) -> Option<&str> {
    let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
    let (["api", _, rest @ ..] | ["apis", _, _, rest @ ..]) = segments.as_slice() else {
        return None;
    };
    match rest {
        ["namespaces", _, resource, ..] | [resource, ..] => Some(resource),
        [] => None,
    }
}
