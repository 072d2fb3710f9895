//! Selectors whose keys are not spelled as the pods spell them, such as Cilium's `k8s:app`.

use super::reach::NAMESPACE_NAME;
use crate::api::KeySyntax;
use crate::labels::Selector;

fn rekeyed(selector: &Selector, key: impl Fn(&String) -> Option<String>) -> Selector {
    let labels = selector.match_labels.iter().filter_map(|(old, value)| Some((key(old)?, value.clone())));
    let expressions = selector.match_expressions.iter().cloned().filter_map(|mut term| {
        term.key = key(&term.key)?;
        Some(term)
    });
    Selector { match_labels: labels.collect(), match_expressions: expressions.collect() }
}

impl KeySyntax {
    /// The prefix, and the rest.
    fn split<'a>(&self, key: &'a str) -> (&'a str, &'a str) {
        let length = self.prefixes.iter().find(|prefix| key.starts_with(*prefix)).map_or(0, String::len);
        key.split_at_checked(length).unwrap_or(("", key))
    }

    fn namespace_key(&self, written: &str) -> Option<String> {
        let (_, key) = self.split(written);
        let label = self.namespace_labels.as_deref().and_then(|start| key.strip_prefix(start));
        label.or((self.namespace.as_deref() == Some(key)).then_some(NAMESPACE_NAME)).map(String::from)
    }

    fn pod_key(&self, written: &str) -> Option<String> {
        let (_, key) = self.split(written);
        let is_foreign =
            self.namespace_key(written).is_some() || self.foreign.iter().any(|start| key.starts_with(start));
        (!is_foreign).then(|| key.into())
    }

    pub(super) fn of_pods(&self, written: &Selector) -> Selector {
        rekeyed(written, |key| self.pod_key(key))
    }

    /// What it asks for that no label of a pod or a namespace tells.
    pub(super) fn foreign_terms(&self, written: &Selector) -> Selector {
        written.only(|key| self.pod_key(key).is_none() && self.namespace_key(key).is_none())
    }

    pub(super) fn of_namespaces(&self, written: &Selector) -> Selector {
        rekeyed(written, |key| self.namespace_key(key))
    }

    /// What was written, with these terms on pods in place of its own. A new key is spelled like one that goes.
    pub(super) fn rewrite(&self, written: &Selector, pods: &Selector) -> Selector {
        let old: Vec<_> =
            written.keys().filter(|key| self.pod_key(key).is_some()).map(|key| self.split(key)).collect();
        let gone = old.iter().find(|(_, key)| pods.keys().all(|kept| kept != key));
        let prefix = |key: &String| {
            old.iter().find(|(_, old)| old == key).or(gone).or(old.first()).map_or("", |(p, _)| p)
        };
        let spelled = rekeyed(pods, |key| Some(format!("{}{key}", prefix(key))));
        written.only(|key| self.pod_key(key).is_none()).completed_by(&spelled)
    }
}
