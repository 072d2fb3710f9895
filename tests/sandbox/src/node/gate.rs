//! Lets a test decide when pods may become Ready.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

/// For each held namespace, how many more pods may pass.
#[derive(Clone, Default)]
pub struct ReadinessGate(Arc<Mutex<HashMap<String, usize>>>);

impl ReadinessGate {
    pub fn hold(&self, namespace: &str, held: bool) {
        let mut passes = self.0.lock().unwrap();
        if held {
            passes.insert(namespace.into(), 0);
        } else {
            passes.remove(namespace);
        }
    }

    pub fn allow(&self, namespace: &str, count: usize) {
        if let Some(left) = self.0.lock().unwrap().get_mut(namespace) {
            *left = left.saturating_add(count);
        }
    }

    pub fn try_pass(&self, namespace: &str) -> bool {
        match self.0.lock().unwrap().get_mut(namespace) {
            None => true,
            Some(0) => false,
            Some(left) => {
                *left -= 1;
                true
            }
        }
    }
}
