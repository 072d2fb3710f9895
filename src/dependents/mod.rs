//! Objects that select the pods: where their selectors are ([`kinds`]), which would lose the pods
//! ([`survey`]), and how they keep them meanwhile ([`bridge`], [`pin`]).

pub mod bridge;
pub mod edits;
pub mod evidence;
pub mod kinds;
pub mod makers;
pub mod pin;
pub mod search;
mod survey;

pub use survey::{Origin, Relabelling, Survey, survey};
