//! The real operator, webhook and plan against a model of Kubernetes, in one process, in virtual time, from one seed.
//!
//! A seed gives a story ([`draw`]), which is played ([`play`]) and held against the laws ([`laws`]). It is part of
//! the library's unit tests, because it needs the crate's insides.

mod budgets;
mod campaign;
mod dice;
mod draw;
mod economy;
mod facts;
mod found;
mod laws;
mod manifests;
mod mirrors;
mod model;
mod operator;
mod play;
mod races;
mod relabels;
mod sabotage;
mod story;
mod sweeps;
mod twins;
mod user;

/// With the system's, a third of a run's time goes to allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
