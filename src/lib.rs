//! A Kubernetes operator that changes a workload's immutable selector with no outage.
//!
//! This crate is a program, and its modules are not an API. Data flows one way: `cluster` observes,
//! `plan` decides, `cluster` executes and `controller` reports.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::string_slice))]

mod api;
mod cli;
mod cluster;
mod controller;
mod labels;
mod object;
mod plan;
mod runtime;
#[cfg(test)]
mod testing;
mod webhook;
mod workload;

pub use cli::main;
