//! A ReplicaSet, or a dry run's answer, with the bulk of its pod spec kept as text. As a tree that takes twenty times the
//! memory, and a Deployment has a ReplicaSet for each revision. No step looks into it but to compare or copy it whole.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::POD_SPEC;
use crate::object::{json, managed_fields};

const BULK: [&str; 3] = ["containers", "initContainers", "volumes"];
const FOLDED: &str = "reselect.io/folded";

/// It has no field managers either.
#[derive(Deserialize)]
#[serde(from = "Value")]
pub struct Folded(pub Value);

impl From<Value> for Folded {
    fn from(mut set: Value) -> Self {
        json::set(&mut set, managed_fields::POINTER, Value::Null);
        if let Some(Value::Object(spec)) = set.pointer_mut(POD_SPEC) {
            let bulk = Map::from_iter(BULK.iter().filter_map(|key| spec.remove_entry(*key)));
            spec.insert(FOLDED.into(), Value::from(bulk).to_string().into());
        }
        Self(set)
    }
}

/// Restores the pod spec at this place, if it is folded.
pub fn unfold(json: &mut Value, pointer: &str) {
    if let Some(Value::Object(spec)) = json.pointer_mut(pointer) {
        let bulk =
            spec.remove(FOLDED).and_then(|text| serde_json::from_str::<Map<_, _>>(text.as_str()?).ok());
        spec.extend(bulk.into_iter().flatten());
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn unfolding_gives_back_every_field() {
        let spec =
            json!({"containers": [{"name": "a", "future": 1.5}], "volumes": [], "priorityClassName": "high"});
        let set = json!({"spec": {"template": {"spec": spec}}});
        let Folded(mut folded) = set.clone().into();
        assert_eq!(json::at(&folded, POD_SPEC).as_object().unwrap().len(), 2);
        unfold(&mut folded, POD_SPEC);
        assert_eq!(folded, set);
    }
}
