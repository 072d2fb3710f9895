//! What the operator needs to live in production: election, metrics, probes.

pub mod admin;
pub mod lease;
pub mod metrics;
