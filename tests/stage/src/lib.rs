//! reselect in a sandbox. A [`Stage`] is a cluster with `config/install.yaml` applied, an
//! [`Operator`] is the built binary under the shipped service account, and a [`Scene`] is one
//! namespace in which a story plays. Helpers panic on failure, so that a test reads as its story.

mod admission;
mod case;
mod claims;
mod facts;
mod history;
pub mod manifests;
mod operator;
mod release;
mod scene;
mod stage;
mod traces;
mod versions;

use std::path::{Path, PathBuf};

pub use case::Case;
pub use facts::{Promise, selects};
pub use history::History;
pub use operator::{Operator, image_environment};
pub use release::Release;
pub use scene::{Scene, is_ready, is_settled};
pub use stage::{Stage, free_address};

/// The `reselect` that a tool was given as its first argument.
pub fn binary_argument() -> PathBuf {
    std::fs::canonicalize(std::env::args_os().nth(1).expect("name the reselect binary")).unwrap()
}

/// A file of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}
