//! Lets equal objects share their memory. Many passes at once each list the same namespace, and as a JSON tree
//! an object takes ten times its text.
//!
//! This is no cache: it spares no read, and keeps no object alive.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use serde_json::Value;

use super::{Kind, Object};

#[derive(Clone, Default)]
pub struct Pool {
    hasher: RandomState,
    known: Arc<Mutex<HashMap<u64, Weak<Value>>>>,
}

impl Pool {
    /// The same object, in the memory of an equal one if that is still in use.
    pub fn share(&self, object: Object) -> Object {
        let hash = self.hasher.hash_one(&object.json);
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(json) = known.get(&hash).and_then(Weak::upgrade).filter(|json| *json == object.json) {
            return Object { json, ..object };
        }
        if known.len() == known.capacity() {
            known.retain(|_, json| json.strong_count() > 0);
            // Otherwise a table that stays nearly full would be swept for each object.
            let in_use = known.len();
            known.reserve(in_use);
        }
        known.insert(hash, Arc::downgrade(&object.json));
        object
    }
}

/// One object, for as long as somebody else holds it.
#[derive(Default)]
pub struct Loan(Mutex<Weak<Value>>);

impl Loan {
    pub fn get_or(&self, kind: Kind, make: impl FnOnce() -> Option<Object>) -> Option<Object> {
        let mut lent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let object = lent.upgrade().map(|json| Object { kind, json }).or_else(make)?;
        *lent = Arc::downgrade(&object.json);
        Some(object)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(name: &str) -> Object {
        Object::named(Kind::Service, name)
    }

    #[test]
    fn only_equal_objects_share_and_an_edit_reaches_no_other() {
        let pool = Pool::default();
        let [first, mut second, other] = ["web", "web", "api"].map(|name| pool.share(service(name)));
        assert!(Arc::ptr_eq(&first.json, &second.json));
        assert_eq!(other, service("api"));
        second.set_label("app", Some("site"));
        assert_eq!([first, pool.share(service("web"))], [service("web"), service("web")]);
        assert_eq!(pool.share(second).label("app"), Some("site"));
    }

    #[test]
    fn a_loan_is_made_once_and_ends_with_its_last_holder() {
        let loan = Loan::default();
        let held = loan.get_or(Kind::Service, || Some(service("web")));
        assert_eq!(loan.get_or(Kind::Service, || None), held);
        drop(held);
        assert_eq!(loan.get_or(Kind::Service, || None), None);
    }

    #[test]
    fn an_equal_hash_is_not_enough() {
        let (pool, other) = (Pool::default(), service("api"));
        let hash = pool.hasher.hash_one(service("web").json);
        pool.known.lock().unwrap().insert(hash, Arc::downgrade(&other.json));
        assert_eq!(pool.share(service("web")), service("web"));
    }

    #[test]
    fn what_nobody_holds_is_forgotten() {
        let pool = Pool::default();
        let held = pool.share(service("web"));
        (0..10_000).for_each(|n| drop(pool.share(service(&n.to_string()))));
        assert!(pool.known.lock().unwrap().len() < 10);
        assert!(Arc::ptr_eq(&held.json, &pool.share(service("web")).json));
    }
}
