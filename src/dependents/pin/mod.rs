//! A dependent waits for its pods.
//!
//! A selector is *pinned* to the pods that it has, and gets its *wish* once that is harmless. A user's write pins
//! one that would lose its pods ([`admit`]), and a migration one that no translation can carry across or that has
//! lost them already ([`join`]). From then on [`facts`] looks at the cluster, [`next`] decides, and [`tend`] acts.

mod activity;
mod admit;
pub mod brake;
mod earlier;
mod ending;
mod entry;
mod expiry;
mod facts;
pub mod hooks;
mod join;
mod meaning;
mod newborn;
mod next;
mod plan;
mod record;
pub mod refusal;
mod state;
mod tend;
#[cfg(test)]
mod tests;

pub(super) use self::activity::{are_all_moved_in, is_moved};
pub use self::admit::{Update, admit, without_stale_pin};
pub use self::ending::{until_as_written, until_pins_have_landed, until_unpinned};
pub use self::entry::{Carrier, Clock, Entry, Goal, Timing, Writer};
pub use self::join::{Joining, Mover, Stranded, join, leave, rescue};
pub use self::newborn::labels_for;
pub use self::record::Record;
pub use self::state::{Pin, wishes};
pub(super) use self::tend::until_selector_seen;
pub use self::tend::{News, tend};

/// What a user can do about a pin that lasts.
pub const WAY_OUT: &str = "Give the workload those labels, revert the selector, or annotate the object with reselect.io/automatic=disabled to have it as written.";
