//! A dependent waits for its pods.
//!
//! A selector is *pinned* to the pods that it has, and gets its *wish* once that is harmless. A user's
//! write pins one that would lose its pods ([`admit`]), and a migration one that no translation can carry
//! across ([`join`]) or that has lost them already ([`rescue`]). From then on [`tend`] keeps it on its pods
//! and ends it.
//!
//! While it waits, a budget or policy keeps its old selector, and a Service selects its pods' revision
//! hash. Both cover a new pod with no help from us. Where neither will do, it selects a label that we put
//! on the pods, and on new ones as they are created ([`newborn`]).

mod activity;
mod admit;
mod ending;
mod expiry;
mod join;
pub mod newborn;
mod planned;
mod record;
pub mod refusal;
mod rescue;
mod state;
mod tend;
#[cfg(test)]
mod tests;

pub(super) use self::activity::{are_all_moved_in, is_moved};
pub use self::admit::{Update, admit};
pub use self::ending::{until_as_written, until_unpinned};
pub use self::join::{Joining, Mover, join, leave};
pub use self::record::Record;
pub use self::rescue::{Stranded, rescue};
pub use self::state::{Clock, Pin, Timing, wishes};
pub use self::tend::{News, tend};

/// What a user can do about a pin that lasts.
pub const WAY_OUT: &str = "Give the workload those labels, revert the selector, or annotate the object with reselect.io/automatic=disabled to have it as written.";
