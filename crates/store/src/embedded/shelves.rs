//! A table whose keys rise with time, and whose older records lie on shelves: files that never
//! change, each with a range of keys.
//!
//! sled reads all of its file when it opens, and keeps a part of it in memory. With the past on
//! shelves it stays small however much is stored. A record that changes goes back to sled, and
//! one that is deleted is only marked, until all of its shelf are.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::num::NonZero;
use std::sync::Arc;

use itertools::Itertools;
use lru::LruCache;
use prost::Message;

use super::disk::{Disk, Draft, Numbered};
use super::tables::{Table, put};
use crate::{Result, Rows, unless_damaged};

/// A shelf is full with this many records, or sooner by its bytes.
const MOST_RECORDS: usize = 1024;
const INDEXES_KEPT: NonZero<usize> = NonZero::new(4).expect("it is not zero");

/// What sled has of a shelf, under its last key and the byte 0xff.
#[derive(Clone, PartialEq, Message)]
struct Label {
    #[prost(uint64, tag = "1")]
    file: u64,
    /// The records come first in the file, and then the [`Index`].
    #[prost(uint64, tag = "2")]
    index_at: u64,
    #[prost(uint32, tag = "3")]
    index_length: u32,
    #[prost(fixed32, tag = "4")]
    index_sum: u32,
    /// A bit for each record that is no longer here.
    #[prost(bytes = "vec", tag = "5")]
    gone: Vec<u8>,
}

impl Label {
    fn has(&self, place: usize) -> bool {
        self.gone.get(place / 8).is_none_or(|byte| byte & 1 << (place % 8) == 0)
    }
}

#[derive(PartialEq, Message)]
struct Index {
    /// By key.
    #[prost(message, repeated, tag = "1")]
    items: Vec<Item>,
}

#[derive(PartialEq, Message)]
struct Item {
    #[prost(bytes = "bytes", tag = "1")]
    key: bytes::Bytes,
    #[prost(uint64, tag = "2")]
    at: u64,
    #[prost(uint32, tag = "3")]
    length: u32,
    /// CRC-32.
    #[prost(fixed32, tag = "4")]
    sum: u32,
    #[prost(fixed32, tag = "5")]
    tag: u32,
}

/// It holds no descriptor.
struct Shelf {
    file: u64,
    items: Vec<Item>,
}

impl Shelf {
    fn read<M: Message + Default>(file: &Numbered, at: u64, length: u32, sum: u32) -> Result<M> {
        let bytes = Some(file.read(at, length as usize)?).filter(|it| crc32fast::hash(it) == sum);
        bytes.and_then(|it| M::decode(bytes::Bytes::from(it)).ok()).ok_or_else(|| file.damaged())
    }

    fn row<M: Message + Default>(&self, disk: &Disk, place: usize) -> Result<Row<M>> {
        let Item { key, at, length, sum, .. } = &self.items[place];
        Ok((key.to_vec(), Self::read(&disk.open_file(self.file)?, *at, *length, *sum)?))
    }

    fn place_of(&self, key: &[u8]) -> Result<usize, usize> {
        self.items.binary_search_by(|item| item.key[..].cmp(key))
    }
}

pub type Row<M> = (Vec<u8>, M);

/// A Bloom filter of one shelf's tags, with 16 bits for each.
#[derive(Clone, PartialEq, Message)]
struct Filter(#[prost(bytes = "vec", tag = "1")] Vec<u8>);

impl Filter {
    fn bits(&self, tag: u32) -> impl Iterator<Item = (usize, u8)> + use<> {
        let (size, mixed) = (8 * self.0.len() as u64, u64::from(tag) + 1);
        (0..8).scan(mixed, move |mixed, _| {
            *mixed = (*mixed ^ *mixed >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let bit = ((*mixed >> 32) * size) >> 32;
            Some((bit as usize / 8, 1 << (bit % 8)))
        })
    }

    fn of(tags: &[u32]) -> Self {
        let mut filter = Self(vec![0; 2 * tags.len()]);
        for tag in tags {
            filter.bits(*tag).for_each(|(byte, mask)| filter.0[byte] |= mask);
        }
        filter
    }

    fn may_have(&self, tag: u32) -> bool {
        self.bits(tag).all(|(at, mask)| self.0.get(at).is_some_and(|byte| byte & mask != 0))
    }
}

/// All keys have the same length.
pub struct Shelved<M> {
    table: Table,
    /// What fills a shelf. Other work waits while one is written.
    most_bytes: usize,
    /// By the key of their label.
    filters: BTreeMap<Vec<u8>, Filter>,
    indexes: RefCell<LruCache<u64, Arc<Shelf>>>,
    /// Records and bytes that are new since the last look at what could be shelved.
    added: (usize, usize),
    record: PhantomData<M>,
}

impl<M: Message + Default + 'static> Shelved<M> {
    pub fn open(table: Table, most_bytes: usize, disk: &Disk) -> Result<Self> {
        let filters = disk.tables.scan(Table::Filters.key(&[&[table as u8]]), None, None);
        let (filters, indexes) = (filters.try_collect()?, LruCache::new(INDEXES_KEPT).into());
        Ok(Self {
            table,
            most_bytes,
            filters,
            indexes,
            added: (MOST_RECORDS, 0),
            record: PhantomData,
        })
    }

    fn key_in(&self, table: Table, suffix: &[u8]) -> Vec<u8> {
        table.key(&[&[self.table as u8], &suffix])
    }

    fn labels<'a>(
        &self,
        disk: &'a Disk,
        after: Option<&[u8]>,
        before: Option<&[u8]>,
    ) -> impl DoubleEndedIterator<Item = Result<Row<Label>>> + use<'a, M> {
        disk.tables.scan(self.key_in(Table::Shelves, &[]), after, before)
    }

    fn shelf(&self, disk: &Disk, label: &Label) -> Result<Arc<Shelf>> {
        let open = || {
            let file = disk.open_file(label.file)?;
            let Index { items } =
                Shelf::read(&file, label.index_at, label.index_length, label.index_sum)?;
            Ok(Arc::new(Shelf { file: label.file, items }))
        };
        self.indexes.borrow_mut().try_get_or_insert(label.file, open).cloned()
    }

    /// The label of the shelf that has the key, and its place there.
    fn locate(&self, disk: &Disk, key: &[u8]) -> Result<Option<(Row<Label>, usize)>> {
        let Some((name, label)) = self.labels(disk, Some(key), None).next().transpose()? else {
            return Ok(None);
        };
        let place = self.shelf(disk, &label)?.place_of(key).ok();
        Ok(place.filter(|place| label.has(*place)).map(|place| ((name, label), place)))
    }

    pub fn get(&self, disk: &Disk, key: &[u8]) -> Result<Option<M>> {
        if let Some(record) = disk.tables.get(&self.table.key(&[&key]))? {
            return Ok(Some(record));
        }
        let found = self.locate(disk, key)?;
        found
            .map(|((_, label), place)| Ok(self.shelf(disk, &label)?.row(disk, place)?.1))
            .transpose()
    }

    /// The records on shelves that were put there with this tag.
    pub fn tagged(&self, disk: &Disk, tag: u32) -> Result<Vec<Row<M>>> {
        let mut rows = Vec::new();
        for (name, _) in self.filters.iter().filter(|(_, filter)| filter.may_have(tag)) {
            let Some(label) = disk.tables.get(&self.key_in(Table::Shelves, name))? else {
                continue;
            };
            let shelf = self.shelf(disk, &label)?;
            for place in shelf.items.iter().positions(|item| item.tag == tag) {
                rows.extend(label.has(place).then(|| shelf.row(disk, place)).transpose()?);
            }
        }
        Ok(rows)
    }

    /// Those past a key, or all, by key or against it. Those on a damaged shelf are left out.
    pub fn rows<'a>(
        &'a self,
        disk: &'a Disk,
        past: Option<&[u8]>,
        rising: bool,
    ) -> Rows<'a, Row<M>> {
        let (prefix, limit) = (self.table.key(&[]), past.map(<[u8]>::to_vec));
        let (in_sled, labels): (Rows<Row<M>>, Rows<Row<Label>>) = if rising {
            (
                Box::new(disk.tables.scan(prefix, past, None)),
                Box::new(self.labels(disk, past, None)),
            )
        } else {
            let around = past.and_then(|_| self.labels(disk, past, None).next());
            let labels = around.into_iter().chain(self.labels(disk, None, past).rev());
            (Box::new(disk.tables.scan(prefix, None, past).rev()), Box::new(labels))
        };
        let of_shelf = move |label: Result<Row<Label>>| -> Result<Rows<Row<M>>> {
            let (_, label) = label?;
            let shelf = self.shelf(disk, &label)?;
            let places = match limit.as_ref().map(|key| shelf.place_of(key)) {
                None => 0..shelf.items.len(),
                Some(Ok(place)) if rising => place + 1..shelf.items.len(),
                Some(Err(place)) if rising => place..shelf.items.len(),
                Some(Ok(place) | Err(place)) => 0..place,
            };
            let rows =
                places.filter(move |place| label.has(*place)).map(move |at| shelf.row(disk, at));
            Ok(if rising { Box::new(rows) } else { Box::new(rows.rev()) })
        };
        let shelved = labels
            .map(of_shelf)
            .flat_map(|rows| rows.unwrap_or_else(|error| Box::new([Err(error)].into_iter())))
            .filter_map(|row| unless_damaged(row.map(Some)).transpose());
        Box::new(in_sled.merge_by(shelved, move |ours, theirs| match (ours, theirs) {
            (Ok((ours, _)), Ok((theirs, _))) => (ours < theirs) == rising,
            (ours, _) => ours.is_err(),
        }))
    }

    /// For a key that is not in the table, or that this draft [removes](Self::remove).
    pub fn put(&mut self, draft: &mut Draft, key: &[u8], record: &M) {
        self.added = (self.added.0 + 1, self.added.1 + record.encoded_len());
        put(&mut draft.batch, self.table.key(&[&key]), record);
    }

    /// At most once for each draft. Returns the keys that were on a shelf.
    pub fn remove<K: AsRef<[u8]>>(
        &mut self,
        disk: &Disk,
        draft: &mut Draft,
        keys: impl Iterator<Item = K>,
    ) -> Result<Vec<K>> {
        let (mut labels, mut shelved) = (BTreeMap::new(), Vec::new());
        for key in keys {
            if disk.tables.delete(&mut draft.batch, &self.table.key(&[&key]))? {
                continue;
            }
            match self.locate(disk, key.as_ref()) {
                Ok(Some(((name, label), place))) => {
                    let label: &mut Label = labels.entry(name).or_insert(label);
                    label.gone.resize(label.gone.len().max(place / 8 + 1), 0);
                    label.gone[place / 8] |= 1 << (place % 8);
                    shelved.push(key);
                }
                Ok(None) => {}
                // Without its index no record of the shelf can be read, so all of it goes.
                Err(error) if error.is_damage() => {
                    let found = self.labels(disk, Some(key.as_ref()), None).next().transpose()?;
                    let (name, label) = found.ok_or(error)?;
                    self.discard_shelf(disk, draft, &name, &label)?;
                }
                Err(error) => return Err(error),
            }
        }
        for (name, label) in labels {
            if (0..self.shelf(disk, &label)?.items.len()).any(|place| label.has(place)) {
                put(&mut draft.batch, self.key_in(Table::Shelves, &name), &label);
                continue;
            }
            self.discard_shelf(disk, draft, &name, &label)?;
        }
        Ok(shelved)
    }

    fn discard_shelf(
        &mut self,
        disk: &Disk,
        draft: &mut Draft,
        name: &[u8],
        label: &Label,
    ) -> Result<()> {
        for table in [Table::Shelves, Table::Filters] {
            disk.tables.delete(&mut draft.batch, &self.key_in(table, name))?;
        }
        self.filters.remove(name);
        self.indexes.get_mut().pop(&label.file);
        draft.discard_file(label.file);
        Ok(())
    }

    /// The oldest records in sled, if they fill a shelf and are all `at_rest`.
    pub fn due(
        &mut self,
        disk: &Disk,
        at_rest: impl Fn(&Row<M>) -> bool,
    ) -> Result<Option<Vec<Row<M>>>> {
        if self.added.0 < MOST_RECORDS && self.added.1 < self.most_bytes {
            return Ok(None);
        }
        let last = self.labels(disk, None, None).next_back().transpose()?.map(|(name, _)| name);
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for row in disk.tables.scan::<M>(self.table.key(&[]), last.as_deref(), None) {
            let Some(row) = Some(row?).filter(&at_rest) else { break };
            bytes += row.1.encoded_len();
            rows.push(row);
            if rows.len() == MOST_RECORDS || bytes >= self.most_bytes {
                if disk.dir.require_space(2 * bytes).is_err() {
                    break;
                }
                return Ok(Some(rows));
            }
        }
        self.added = (0, 0);
        Ok(None)
    }

    /// Moves what is [due](Self::due) to a new shelf. `tags` is empty, or has one for each row.
    pub fn shelve(
        &mut self,
        disk: &Disk,
        draft: &mut Draft,
        rows: Vec<Row<M>>,
        tags: &[u32],
    ) -> Result<()> {
        let (mut bytes, mut items, mut name) = (Vec::new(), Vec::new(), Vec::new());
        for (place, (key, record)) in rows.into_iter().enumerate() {
            disk.tables.delete(&mut draft.batch, &self.table.key(&[&key]))?;
            let (at, record) = (bytes.len() as u64, record.encode_to_vec());
            let (length, sum) = (record.len() as u32, crc32fast::hash(&record));
            bytes.extend(record);
            name = [&key[..], &[0xff]].concat();
            let tag = tags.get(place).copied().unwrap_or_default();
            items.push(Item { key: key.into(), at, length, sum, tag });
        }
        let (file, index) = (disk.create_file(draft)?, Index { items }.encode_to_vec());
        let label = Label {
            file: file.number,
            index_at: bytes.len() as u64,
            index_length: index.len() as u32,
            index_sum: crc32fast::hash(&index),
            gone: Vec::new(),
        };
        draft.write(&file, &[bytes, index].concat(), 0)?;
        put(&mut draft.batch, self.key_in(Table::Shelves, &name), &label);
        if !tags.is_empty() {
            let filter = Filter::of(tags);
            put(&mut draft.batch, self.key_in(Table::Filters, &name), &filter);
            self.filters.insert(name, filter);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_knows_its_own_tags_and_few_others() {
        let tags: Vec<u32> = (0..1024).collect();
        let filter = Filter::of(&tags);
        assert!(tags.iter().all(|tag| filter.may_have(*tag)));
        assert!((1024..101_024).filter(|tag| filter.may_have(*tag)).count() < 150);
    }
}
