//! Loopback ports that stay reserved while their server starts and restarts.

use std::{
    hash::{BuildHasher, RandomState},
    net::{Ipv4Addr, TcpListener, UdpSocket},
    ops::Range,
};

use anyhow::{Context, Result};

/// Below the kernel's ephemeral range, so no outgoing connection or bind to port 0 takes one.
const CANDIDATES: Range<u16> = 20_000..30_000;

pub struct Port {
    pub number: u16,
    /// The UDP port of the same number is a lock between sandboxes that ends with its holder.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Result<Self> {
        let skipped = RandomState::new().hash_one(()) as usize % CANDIDATES.len();
        let mut candidates = CANDIDATES.cycle().skip(skipped).take(CANDIDATES.len());
        candidates.find_map(Self::try_reserve).context("no free loopback port")
    }

    fn try_reserve(number: u16) -> Option<Self> {
        let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        Some(Self { number, _lock: lock })
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{}", self.number)
    }
}
