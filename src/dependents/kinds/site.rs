//! Reading and writing the selector fields of a dependent, by its kind's rule.

use serde::Deserialize;
use serde_json::{Value, json};

use super::reach::{NAMESPACE_NAME, beside, namespaces, service_of};
use super::rule::DependentKind;
use crate::api::{Format, Reach, Rule, SelectorField, keys};
use crate::engine::{Progress, View};
use crate::labels::{Form, Labels, Operator, Requirement, Selector};
use crate::object::path::{Path, Place};
use crate::object::{Kind, Object, SELECTOR, json};

/// One selector field of a dependent.
#[derive(Clone)]
pub struct Site {
    pub pointer: String,
    pub form: Form,
    /// What is in force, without a tag. For an expression, everything.
    pub selector: Selector,
    /// A text in some other language, of which only the words are read.
    pub expression: Option<String>,
    /// The number of the pin's entry, if the selector is tagged with one.
    pub tag: Option<u32>,
    /// The `matchLabels` of a tagged selector. We write none there, so a user's merge patch has.
    pub merged: Labels,
    /// For a peer, the selectors that do the same job, so that a pod matching any of them loses nothing.
    pub alternatives: Vec<Selector>,
    /// It also applies to pods in other namespaces, or to hosts outside the cluster, which an edit would affect.
    pub shared: bool,
    /// It would be shared if another namespace had pods with its labels.
    pub may_be_shared: bool,
    /// The Service among whose pods it picks.
    pub within: Option<String>,
    /// What it gives the pods, if the dependent has several sites.
    pub grants: Grant,
    /// Where the object says that.
    grants_at: Option<String>,
    namespaces: Selector,
    /// The items of all lists but the last.
    group: Vec<usize>,
}

#[derive(Clone, Default, PartialEq)]
pub struct Grant {
    /// Which of the rule's fields it is.
    field: usize,
    /// Such as ports. None stands for all.
    what: Vec<Value>,
    /// Such as a service account. With these it may have fewer pods than its selector says, and stands in for no other peer.
    foreign_terms: Selector,
}

impl Grant {
    pub fn overlaps(&self, other: &Self) -> bool {
        let all = self.what.is_empty() || other.what.is_empty();
        (self.field, &self.foreign_terms) == (other.field, &other.foreign_terms)
            && (all || self.what.iter().any(|port| other.what.contains(port)))
    }

    /// What both give, if this one gives more than the earlier.
    fn without_gains(&self, earlier: &Self) -> Option<Vec<Value>> {
        let both = earlier.what.iter().filter(|port| self.what.is_empty() || self.what.contains(port));
        let gains = self.what.is_empty() || self.what.iter().any(|port| !earlier.what.contains(port));
        (gains && !earlier.what.is_empty()).then(|| both.cloned().collect())
    }
}

impl Site {
    pub fn is_peer(&self) -> bool {
        !self.alternatives.is_empty()
    }

    pub fn grants_more_than(&self, other: &Self) -> bool {
        self.is_peer() && self.grants.without_gains(&other.grants).is_some()
    }

    /// For a peer, the list that its rule is in, and the rule's place there.
    fn rule(&self) -> Option<(&str, usize)> {
        let (rule, _) = self.grants_at.as_ref().filter(|_| self.is_peer())?.rsplit_once('/')?;
        rule.rsplit_once('/').and_then(|(list, place)| Some((list, place.parse().ok()?)))
    }

    /// If this peer's rule grants more than the earlier one's, appends a copy of it that has this peer alone and
    /// grants no more. Returns where the peer is in the copy.
    pub fn add_spare_rule(&self, object: &mut Object, earlier: &Self) -> Option<String> {
        let (what, (list, place)) = (self.grants.without_gains(&earlier.grants)?, self.rule()?);
        let rule = format!("{list}/{place}");
        let mut steps = self.pointer.strip_prefix(&rule)?.splitn(4, '/').skip(1);
        let (peers, peer, rest) = (steps.next()?, steps.next()?, steps.next().map(|rest| format!("/{rest}")));
        let mut spare = object.at(&rule).clone();
        json::set(&mut spare, &format!("/{peers}"), json!([object.at(&format!("{rule}/{peers}/{peer}"))]));
        json::set(&mut spare, self.grants_at.as_ref()?.strip_prefix(&rule)?, what);
        let rules = object.json_mut().pointer_mut(list)?.as_array_mut()?;
        rules.push(spare);
        Some(format!("{list}/{}/{peers}/0{}", rules.len() - 1, rest.unwrap_or_default()))
    }

    pub fn remove_rule(&self, object: &mut Object) {
        let Some((list, place)) = self.rule() else { return };
        let rules = object.json_mut().pointer_mut(list).and_then(Value::as_array_mut);
        rules.filter(|rules| place < rules.len()).map(|rules| rules.remove(place));
    }

    /// Whether writing one of these in it could concern anything but this namespace's pods.
    pub fn reaches_further(&self, view: &View, namespace: &str, selectors: &[&Selector]) -> Progress<bool> {
        if self.shared || self.within.is_some() && scope(view, self.within.as_deref())?.is_empty() {
            return Ok(true);
        }
        for selector in selectors.iter().filter(|_| self.may_be_shared) {
            let pods = view.pods_everywhere((*selector).clone())?;
            if pods.is_none_or(|pods| pods.iter().any(|pod| pod.is_live && pod.namespace != namespace)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether its expression names a key in which these differ.
    pub fn names_a_change(&self, before: &Labels, after: &Labels) -> bool {
        // Every other piece is a quoted value.
        let code = self.expression.iter().flat_map(|text| text.split(['\'', '"']).step_by(2));
        let mut words =
            code.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && !"-_./".contains(c)));
        words.any(|key| before.get(key) != after.get(key))
    }
}

/// The selector as it is spelled. A peer that names only namespaces has all their pods.
fn written(object: &Object, field: &SelectorField, place: &Place) -> Option<Selector> {
    let value = object.at(&place.pointer);
    let names_namespaces = field.alternatives && !beside(object, place, &field.namespace_selector).is_null();
    match field.format {
        Format::LabelSelector if value.is_null() && names_namespaces => Some(Selector::everything()),
        Format::LabelSelector => Selector::read(value),
        Format::Map => Labels::deserialize(value).ok().filter(|labels| !labels.is_empty()).map(Into::into),
        Format::Expression => value.is_string().then(Selector::everything),
    }
}

fn places<'r>(object: &Value, rule: &'r Rule) -> Vec<(usize, &'r SelectorField, Place)> {
    let fields =
        rule.selectors.iter().enumerate().filter_map(|(n, f)| Some((n, f, f.path.parse::<Path>().ok()?)));
    fields.flat_map(|(n, field, path)| path.places(object).into_iter().map(move |p| (n, field, p))).collect()
}

/// The pointer and format of each selector field, whether or not it can be read.
pub fn selector_fields(manifest: &Value, rule: &Rule) -> Vec<(String, Format)> {
    places(manifest, rule).into_iter().map(|(_, field, place)| (place.pointer, field.format)).collect()
}

fn all_sites(object: &Object, rule: &Rule) -> Vec<Site> {
    // Kubernetes ignores the selector of an ExternalName Service.
    if object.kind == Kind::Service && object.text("/spec/type") == "ExternalName" {
        return Vec::new();
    }
    let syntax = rule.keys.clone().unwrap_or_default();
    let read = |(number, field, place): (usize, &SelectorField, Place)| {
        let written = written(object, field, &place)?;
        let (mut selector, mut merged) = (syntax.of_pods(&written), Labels::new());
        let tags = selector.match_expressions.iter().filter(|term| term.key == keys::PIN);
        let tag = tags.flat_map(|term| &term.values).find_map(|n| n.parse().ok());
        if tag.is_some() {
            merged = std::mem::take(&mut selector.match_labels);
            selector = selector.without(keys::PIN).as_labels();
        }
        let namespaces = namespaces(object, field, &place, syntax.of_namespaces(&written)).as_labels();
        let is_wide = !namespaces.match_labels.contains_key(NAMESPACE_NAME);
        let what = match beside(object, &place, &field.grants) {
            Value::Array(list) => list.clone(),
            one => Vec::from_iter((!one.is_null()).then(|| one.clone())),
        };
        let host = beside(object, &place, &field.host).as_str();
        let within = host.and_then(service_of).map(|(name, _)| name.to_string());
        Some(Site {
            form: if field.format == Format::Map { Form::Map } else { Form::Full },
            expression: object.at(&place.pointer).as_str().map(String::from),
            alternatives: Vec::from_iter(field.alternatives.then(|| selector.clone())),
            shared: is_wide && field.reach != Reach::Callers || host.is_some() && within.is_none(),
            may_be_shared: is_wide && field.reach == Reach::Callers,
            within,
            grants: Grant { field: number, what, foreign_terms: syntax.foreign_terms(&written) },
            grants_at: field.grants.as_ref().and_then(|text| text.parse::<Path>().ok()?.beside(&place)),
            group: place.indices.split_last().map(|(_, outer)| outer.into()).unwrap_or_default(),
            pointer: place.pointer,
            selector,
            tag,
            merged,
            namespaces,
        })
    };
    places(object.json(), rule).into_iter().filter_map(read).collect()
}

/// The object's selectors that apply to pods in this Namespace.
pub fn sites(object: &Object, rule: &Rule, namespace: &Object) -> Vec<Site> {
    let (mut reaching, labels) = (all_sites(object, rule), namespace.labels());
    reaching.retain(|site| site.namespaces.matches(&labels));
    let mut sites: Vec<Site> = Vec::new();
    for site in &reaching {
        // Two rules for one kind may name the same field.
        if let Some(same) = sites.iter_mut().find(|known| known.pointer == site.pointer) {
            same.shared |= site.shared;
            continue;
        }
        let peers = reaching
            .iter()
            .filter(|peer| (peer.grants.field, &peer.group) == (site.grants.field, &site.group))
            .filter(|peer| peer.grants.foreign_terms.is_empty() || peer.pointer == site.pointer);
        sites.push(Site {
            alternatives: peers.flat_map(|peer| peer.alternatives.clone()).collect(),
            ..site.clone()
        });
    }
    sites
}

/// Whichever namespaces they apply to.
pub fn every_site(object: &Object) -> Vec<Site> {
    DependentKind::of(object.kind).map(|kind| all_sites(object, &kind.rule)).unwrap_or_default()
}

pub fn site_at(object: &Object, pointer: &str) -> Option<Site> {
    every_site(object).into_iter().find(|site| site.pointer == pointer)
}

/// The sites by which an object picks pods of its own namespace.
pub fn local_sites(object: &Object) -> Vec<Site> {
    let mut namespace = Object::named(Kind::Namespace, object.namespace());
    namespace.set_label(NAMESPACE_NAME, Some(object.namespace()));
    DependentKind::of(object.kind).map(|kind| sites(object, &kind.rule, &namespace)).unwrap_or_default()
}

pub fn selector_of(service: &Object) -> Labels {
    Labels::deserialize(service.at(SELECTOR)).unwrap_or_default()
}

/// The pods among which a site picks.
pub fn scope(view: &View, within: Option<&str>) -> Progress<Selector> {
    let service = within.map(|name| view.get(Kind::Service, name)).transpose()?.flatten();
    Ok(service.map(selector_of).unwrap_or_default().into())
}

/// Writes a selector in the form and the spelling that the field takes.
///
/// A tagged one selects the same pods and shares no `matchLabels` with any manifest. So a later write of
/// the user's, a revert included, shows as a change and arrives whole. A plain map can't carry a tag.
pub fn write_selector(object: &mut Object, pointer: &str, selector: &Selector, tag: Option<u32>) {
    let Some(kind) = DependentKind::of(object.kind) else { return };
    let Some((_, field, place)) =
        places(object.json(), &kind.rule).into_iter().find(|(.., place)| place.pointer == pointer)
    else {
        return;
    };
    let mut pods = selector.clone();
    if let Some(tag) = tag.filter(|_| field.format != Format::Map) {
        pods = selector.as_expressions();
        pods.match_expressions.push(Requirement::new(keys::PIN, Operator::NotIn, [tag.to_string()]));
    }
    let before = written(object, field, &place).unwrap_or_default();
    let after = kind.rule.keys.clone().unwrap_or_default().rewrite(&before, &pods);
    match field.format {
        Format::Map => object.set(pointer, json!(after.match_labels)),
        Format::LabelSelector => object.set(pointer, json!(after)),
        Format::Expression => {}
    }
}
