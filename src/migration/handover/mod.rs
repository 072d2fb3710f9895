//! Handing a workload's pods and name over to its successors. Both strategies end with this.
//!
//! The source is *held*: deleted with its children orphaned, while our finalizer keeps the object
//! and so its name. Its controller then leaves the children alone, and they can be relabelled. The
//! finalizer is removed and the successor created back to back, and it adopts them.

pub mod anchor;
pub mod canary;
pub mod deployment;
pub mod fit;
pub mod hold;
pub mod mutation;
pub mod ownership;
pub mod revisioned;
mod successor;
pub mod swap;

pub use self::hold::rebuilding;
pub use self::successor::{brought_up_to_date, successor};
