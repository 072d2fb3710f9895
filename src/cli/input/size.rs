//! Measures a document without building it, so that input past a limit costs no memory.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

pub const MOST_BYTES: usize = 64 << 20;
pub const DEEPEST: usize = 100;
pub const MOST_NODES: usize = 1_000_000;
/// In memory, even a map of one entry takes over 600 bytes.
pub const MOST_MAPS: usize = 150_000;
pub const MOST_OBJECTS: usize = 50_000;

/// Aliases count as often as they are used.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Size {
    nodes: usize,
    maps: usize,
    text: usize,
    depth: usize,
}

impl Size {
    const SCALAR: Self = Self { nodes: 1, maps: 0, text: 0, depth: 0 };

    /// Both side by side, or the limit that they are over.
    pub fn and(self, other: Self) -> Result<Self, String> {
        let sum = Self {
            nodes: self.nodes + other.nodes,
            maps: self.maps + other.maps,
            text: self.text + other.text,
            depth: self.depth.max(other.depth),
        };
        let limits = [
            (sum.nodes, MOST_NODES, "nodes"),
            (sum.maps, MOST_MAPS, "maps"),
            (sum.text, MOST_BYTES, "bytes of text"),
            (sum.depth, DEEPEST, "levels of nesting"),
        ];
        let passed = limits.into_iter().find(|(found, most, _)| found > most);
        passed.map_or(Ok(sum), |(_, most, what)| Err(over(most, what)))
    }

    fn holding<E: Error>(self, child: Self) -> Result<Self, E> {
        self.and(Self { depth: child.depth + 1, ..child }).map_err(E::custom)
    }
}

pub fn over(most: usize, what: &str) -> String {
    format!("the input is over the limit of {most} {what}")
}

struct Measure;

macro_rules! scalars {
    ($($method:ident($($kind:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $kind)?) -> Result<Size, E> {
            Ok(Size::SCALAR)
        })*
    };
}

impl<'de> Visitor<'de> for Measure {
    type Value = Size;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_unit(), visit_none());

    fn visit_str<E>(self, text: &str) -> Result<Size, E> {
        Ok(Size { text: text.len(), ..Size::SCALAR })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Size, A::Error> {
        let mut size = Size::SCALAR;
        while let Some(item) = items.next_element()? {
            size = size.holding(item)?;
        }
        Ok(size)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Size, A::Error> {
        let mut size = Size { maps: 1, ..Size::SCALAR };
        while let Some((key, value)) = entries.next_entry()? {
            size = size.holding::<A::Error>(key)?.holding(value)?;
        }
        Ok(size)
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Measure)
    }
}
