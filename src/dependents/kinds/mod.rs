//! The kinds of dependent. Each is a rule: in the catalogue, or in a DependentRule.

mod copies;
pub mod installed;
mod keys;
pub mod pairing;
mod reach;
mod reference;
mod rule;
mod site;
#[cfg(test)]
pub mod tests;

pub use self::copies::is_seen_by_the_network;
pub use self::reach::NAMESPACE_NAME;
pub use self::reference::Scaler;
pub use self::rule::DependentKind;
pub use self::site::{Site, local_sites, selector_fields, selector_of, site_at, sites, write_selector};
pub(super) use self::site::{every_site, scope};
