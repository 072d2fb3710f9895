//! A Kubernetes operator that changes a workload's immutable selector with no outage.
//!
//! This crate is a program, and its modules are not an API. `docs/internals/development.md` has a picture of
//! the layers, and `docs/internals/glossary.md` the words.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::string_slice))]

mod api;
mod audit;
mod cli;
mod controller;
mod dependents;
mod engine;
mod labels;
mod migration;
mod object;
mod release;
mod runtime;
#[cfg(test)]
#[path = "../tests/simulator/mod.rs"]
mod simulator;
#[cfg(test)]
mod testing;
mod webhook;
mod workload;

pub use cli::main;
