//! Handing a workload's pods and name over to its successors. Both strategies end with this.
//!
//! The source is *held*: deleted with its children orphaned, while our finalizer keeps the object
//! and so its name. Its controller then leaves the children alone, and they can be relabelled. The
//! finalizer is released and the successor created back to back, and it adopts them.

pub mod finish;
pub mod history;
pub mod hold;
pub mod ownership;
pub mod park;
mod successor;

pub use successor::{as_wished, renamed, successor};
