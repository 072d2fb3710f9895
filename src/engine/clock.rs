//! The time of day. The simulator puts its own in place.

use k8s_openapi::jiff::Timestamp;

#[cfg(not(test))]
pub fn now() -> Timestamp {
    Timestamp::now()
}

#[cfg(test)]
pub use self::tests::{Virtual, now};

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use tokio::time::Instant;

    use super::Timestamp;

    thread_local!(static START: Cell<Option<(Timestamp, Instant)>> = const { Cell::new(None) });

    /// While it lives, the thread's time of day goes by tokio's clock.
    pub struct Virtual;

    impl From<Timestamp> for Virtual {
        fn from(start: Timestamp) -> Self {
            START.set(Some((start, Instant::now())));
            Self
        }
    }

    impl Drop for Virtual {
        fn drop(&mut self) {
            START.set(None);
        }
    }

    pub fn now() -> Timestamp {
        START.get().map_or_else(Timestamp::now, |(start, instant)| start + instant.elapsed())
    }
}
