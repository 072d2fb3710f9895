//! Many objects at once: what a release changes, what it would harm, and the migrations that it needs. It does
//! no I/O, and serves `plan -f`, `migrate -f`, `undo` and `check`.
//!
//! The release is laid over what is there ([`overlay`]). That tells which workloads stay, come, go or are renamed
//! ([`lineup`]), and so the fate of each group of pods ([`cohorts`]). Each selector is followed through the stages
//! ([`passage`]), which decides the labels that the pods need meanwhile ([`relabelling`]).

mod brought;
mod cohorts;
pub mod cron_jobs;
pub mod emptied;
mod fixed;
mod judge;
mod lineup;
mod named;
pub mod offline;
mod overlay;
mod passage;
mod reading;
pub mod rebase;
mod relabelling;
pub mod revisions;
#[cfg(test)]
mod tests;
pub mod undo;
mod verdict;

pub use judge::{Options, judge, preflight};
pub use named::{Named, shell_word};
pub use overlay::{Manifest, Manifests};
pub use reading::{Mended, mend};
pub use verdict::{Dependent, HARMED, IMMUTABLE, Obstacle, Pods, REFUSED, SHARDS_LEFT, Verdict, Workload};
