//! The kinds of data that the master keeps for each minion as plain bytes.
//!
//! Loading, committing, replicating, migrating, backing up, and deleting with the minion's key all
//! loop over [`DataKind::ALL`]. To add a kind, add a variant here. The compiler then asks for its
//! two other stored names: a table in sled, and a field in a backup's key entry.

use std::ops::{Index, IndexMut};

/// A map from minion ids to bytes, which the store does not look into.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DataKind {
    /// An encoded `v1::Value`.
    Grains,
    /// An encoded `v1::Mine`.
    Mine,
}

impl DataKind {
    /// In the order of the variants.
    pub const ALL: [Self; 2] = [Self::Grains, Self::Mine];

    /// The `kind` of its rows in PostgreSQL. It is stored, so it must never change.
    pub fn name(self) -> &'static str {
        match self {
            Self::Grains => "grains",
            Self::Mine => "mine",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }
}

/// One `T` for each [`DataKind`].
#[derive(Clone, Default)]
pub struct ByKind<T>([T; DataKind::ALL.len()]);

impl<T> ByKind<T> {
    pub fn from_fn(make: impl FnMut(DataKind) -> T) -> Self {
        Self(DataKind::ALL.map(make))
    }

    pub fn map<U>(self, convert: impl FnMut(T) -> U) -> ByKind<U> {
        ByKind(self.0.map(convert))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl<T> Index<DataKind> for ByKind<T> {
    type Output = T;

    fn index(&self, kind: DataKind) -> &T {
        &self.0[kind as usize]
    }
}

impl<T> IndexMut<DataKind> for ByKind<T> {
    fn index_mut(&mut self, kind: DataKind) -> &mut T {
        &mut self.0[kind as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_has_its_own_index_and_name() {
        let kinds = ByKind::from_fn(|kind| kind);
        for kind in DataKind::ALL {
            assert_eq!(kinds[kind], kind);
            assert_eq!(DataKind::named(kind.name()), Some(kind));
        }
    }
}
