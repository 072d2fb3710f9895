//! The resources and the names that reselect writes into a cluster.

mod crd;
mod guard;
pub mod keys;
mod reason;
mod rule;
mod schema;
mod spec;
mod stateful;
mod status;

pub use crd::crd_yaml;
pub use guard::*;
pub use reason::Reason;
pub use rule::*;
pub use spec::*;
pub use stateful::*;
pub use status::*;
