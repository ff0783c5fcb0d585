//! A table whose keys increase with time, and whose older records are moved to *segments*:
//! immutable files that each hold a range of keys.
//!
//! sled reads its whole file when it opens, and keeps a part of it in memory. With old records in
//! segments, sled stays small however much is stored. A record that changes moves back to sled. A
//! deleted record is only marked, and a segment's file goes when all its records have.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::num::NonZero;
use std::sync::Arc;

use itertools::Itertools;
use lru::LruCache;
use parking_lot::Mutex;
use prost::Message;

use super::disk::{Disk, NumberedFile, PendingWrite};
use super::tables::{Table, put};
use crate::{Result, Rows, unless_damaged};

/// A segment is full with this many records, unless it reaches its limit in bytes first.
const MAX_RECORDS: usize = 1024;
const INDEXES_KEPT: NonZero<usize> = NonZero::new(4).expect("it is not zero");

/// A segment's entry in sled, stored under the segment's last key and the byte 0xff.
#[derive(Clone, PartialEq, Message)]
struct SegmentMeta {
    #[prost(uint64, tag = "1")]
    file: u64,
    /// The records come first in the file, and then the [`Index`].
    #[prost(uint64, tag = "2")]
    index_at: u64,
    #[prost(uint32, tag = "3")]
    index_length: u32,
    #[prost(fixed32, tag = "4")]
    index_sum: u32,
    /// A bit for each record that has been deleted, or has moved back to sled.
    #[prost(bytes = "vec", tag = "5")]
    gone: Vec<u8>,
}

impl SegmentMeta {
    fn has(&self, position: usize) -> bool {
        self.gone.get(position / 8).is_none_or(|byte| byte & 1 << (position % 8) == 0)
    }
}

#[derive(PartialEq, Message)]
struct Index {
    /// Sorted by key.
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
    /// The record's CRC-32.
    #[prost(fixed32, tag = "4")]
    sum: u32,
    #[prost(fixed32, tag = "5")]
    tag: u32,
}

/// A segment's index in memory. It names its file by number, so a cached one holds no descriptor.
struct Segment {
    file: u64,
    items: Vec<Item>,
}

impl Segment {
    fn read<M: Message + Default>(
        file: &NumberedFile,
        at: u64,
        length: u32,
        sum: u32,
    ) -> Result<M> {
        let bytes = Some(file.read(at, length as usize)?).filter(|it| crc32fast::hash(it) == sum);
        bytes.and_then(|it| M::decode(bytes::Bytes::from(it)).ok()).ok_or_else(|| file.damaged())
    }

    fn row<M: Message + Default>(&self, disk: &Disk, position: usize) -> Result<Row<M>> {
        let Item { key, at, length, sum, .. } = &self.items[position];
        Ok((key.to_vec(), Self::read(&disk.open_file(self.file)?, *at, *length, *sum)?))
    }

    fn position_of(&self, key: &[u8]) -> Result<usize, usize> {
        self.items.binary_search_by(|item| item.key[..].cmp(key))
    }
}

pub type Row<M> = (Vec<u8>, M);

/// A Bloom filter of one segment's tags, with 16 bits for each tag. A tag is the hash of a
/// secondary key, such as a job's request id.
#[derive(Clone, PartialEq, Message)]
struct Filter(#[prost(bytes = "vec", tag = "1")] Vec<u8>);

impl Filter {
    fn bits(&self, tag: u32) -> impl Iterator<Item = (usize, u8)> + use<> {
        let size = 8 * self.0.len() as u64;
        let mixed = u64::from(tag) + 1;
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

/// A table whose newer records are in sled and older ones in segments. All keys must have the same
/// length.
pub struct SegmentedTable<M> {
    table: Table,
    /// The size of a full segment. It is small because other work waits while one is written.
    max_bytes: usize,
    /// Each segment's filter, under the same key as its [`SegmentMeta`].
    filters: BTreeMap<Vec<u8>, Filter>,
    indexes: Mutex<LruCache<u64, Arc<Segment>>>,
    /// The number and the bytes of the records added since [`due`](Self::due) last found nothing.
    added: (usize, usize),
    record: PhantomData<M>,
}

impl<M: Message + Default + 'static> SegmentedTable<M> {
    pub fn open(table: Table, max_bytes: usize, disk: &Disk) -> Result<Self> {
        let filters = disk.tables.scan(Table::Filters.key(&[&[table as u8]]), None, None);
        let filters = filters.try_collect()?;
        let indexes = LruCache::new(INDEXES_KEPT).into();
        Ok(Self {
            table,
            max_bytes,
            filters,
            indexes,
            added: (MAX_RECORDS, 0),
            record: PhantomData,
        })
    }

    fn key_in(&self, table: Table, suffix: &[u8]) -> Vec<u8> {
        table.key(&[&[self.table as u8], &suffix])
    }

    fn metas<'a>(
        &self,
        disk: &'a Disk,
        after: Option<&[u8]>,
        before: Option<&[u8]>,
    ) -> impl DoubleEndedIterator<Item = Result<Row<SegmentMeta>>> + use<'a, M> {
        disk.tables.scan(self.key_in(Table::Segments, &[]), after, before)
    }

    fn segment(&self, disk: &Disk, meta: &SegmentMeta) -> Result<Arc<Segment>> {
        let open = || {
            let file = disk.open_file(meta.file)?;
            let Index { items } =
                Segment::read(&file, meta.index_at, meta.index_length, meta.index_sum)?;
            Ok(Arc::new(Segment { file: meta.file, items }))
        };
        self.indexes.lock().try_get_or_insert(meta.file, open).cloned()
    }

    /// Finds the segment that has the key, and the key's position in that segment's index.
    fn locate(&self, disk: &Disk, key: &[u8]) -> Result<Option<(Row<SegmentMeta>, usize)>> {
        let Some((name, meta)) = self.metas(disk, Some(key), None).next().transpose()? else {
            return Ok(None);
        };
        let position = self.segment(disk, &meta)?.position_of(key).ok();
        Ok(position.filter(|position| meta.has(*position)).map(|position| ((name, meta), position)))
    }

    pub fn get(&self, disk: &Disk, key: &[u8]) -> Result<Option<M>> {
        if let Some(record) = disk.tables.get(&self.table.key(&[&key]))? {
            return Ok(Some(record));
        }
        let found = self.locate(disk, key)?;
        found
            .map(|((_, meta), position)| Ok(self.segment(disk, &meta)?.row(disk, position)?.1))
            .transpose()
    }

    /// The records in segments that were sealed with this tag.
    pub fn tagged(&self, disk: &Disk, tag: u32) -> Result<Vec<Row<M>>> {
        let mut rows = Vec::new();
        for (name, _) in self.filters.iter().filter(|(_, filter)| filter.may_have(tag)) {
            let Some(meta) = disk.tables.get(&self.key_in(Table::Segments, name))? else {
                continue;
            };
            let segment = self.segment(disk, &meta)?;
            for position in segment.items.iter().positions(|item| item.tag == tag) {
                rows.extend(meta.has(position).then(|| segment.row(disk, position)).transpose()?);
            }
        }
        Ok(rows)
    }

    /// The records beyond the key `past`, or all records, in ascending or descending order. Records
    /// in a damaged segment are left out.
    pub fn rows<'a>(
        &'a self,
        disk: &'a Disk,
        past: Option<&[u8]>,
        ascending: bool,
    ) -> Rows<'a, Row<M>> {
        let prefix = self.table.key(&[]);
        let limit = past.map(<[u8]>::to_vec);
        let (in_sled, metas): (Rows<Row<M>>, Rows<Row<SegmentMeta>>) = if ascending {
            (Box::new(disk.tables.scan(prefix, past, None)), Box::new(self.metas(disk, past, None)))
        } else {
            let around = past.and_then(|_| self.metas(disk, past, None).next());
            let metas = around.into_iter().chain(self.metas(disk, None, past).rev());
            (Box::new(disk.tables.scan(prefix, None, past).rev()), Box::new(metas))
        };
        let of_segment = move |meta: Result<Row<SegmentMeta>>| -> Result<Rows<Row<M>>> {
            let (_, meta) = meta?;
            let segment = self.segment(disk, &meta)?;
            let positions = match limit.as_ref().map(|key| segment.position_of(key)) {
                None => 0..segment.items.len(),
                Some(Ok(position)) if ascending => position + 1..segment.items.len(),
                Some(Err(position)) if ascending => position..segment.items.len(),
                Some(Ok(position) | Err(position)) => 0..position,
            };
            let rows = positions
                .filter(move |position| meta.has(*position))
                .map(move |at| segment.row(disk, at));
            Ok(if ascending { Box::new(rows) } else { Box::new(rows.rev()) })
        };
        let in_segments = metas
            .map(of_segment)
            .flat_map(|rows| rows.unwrap_or_else(|error| Box::new([Err(error)].into_iter())))
            .filter_map(|row| unless_damaged(row.map(Some)).transpose());
        Box::new(in_sled.merge_by(in_segments, move |ours, theirs| match (ours, theirs) {
            (Ok((ours, _)), Ok((theirs, _))) => (ours < theirs) == ascending,
            (ours, _) => ours.is_err(),
        }))
    }

    /// Adds a record. The key must be new, or be [removed](Self::remove) in the same write.
    pub fn put(&mut self, pending: &mut PendingWrite, key: &[u8], record: &M) {
        self.added = (self.added.0 + 1, self.added.1 + record.encoded_len());
        put(&mut pending.batch, self.table.key(&[&key]), record);
    }

    /// Removes records, and returns the keys that were in a segment. Call it at most once for each
    /// pending write.
    pub fn remove<K: AsRef<[u8]>>(
        &mut self,
        disk: &Disk,
        pending: &mut PendingWrite,
        keys: impl Iterator<Item = K>,
    ) -> Result<Vec<K>> {
        let mut metas = BTreeMap::new();
        let mut in_segments = Vec::new();
        for key in keys {
            if disk.tables.delete(&mut pending.batch, &self.table.key(&[&key]))? {
                continue;
            }
            match self.locate(disk, key.as_ref()) {
                Ok(Some(((name, meta), position))) => {
                    let meta: &mut SegmentMeta = metas.entry(name).or_insert(meta);
                    meta.gone.resize(meta.gone.len().max(position / 8 + 1), 0);
                    meta.gone[position / 8] |= 1 << (position % 8);
                    in_segments.push(key);
                }
                Ok(None) => {}
                // Without its index none of the segment's records can be read, so drop them all.
                Err(error) if error.is_damage() => {
                    let found = self.metas(disk, Some(key.as_ref()), None).next().transpose()?;
                    let (name, meta) = found.ok_or(error)?;
                    self.discard_segment(disk, pending, &name, &meta)?;
                }
                Err(error) => return Err(error),
            }
        }
        for (name, meta) in metas {
            if (0..self.segment(disk, &meta)?.items.len()).any(|position| meta.has(position)) {
                put(&mut pending.batch, self.key_in(Table::Segments, &name), &meta);
                continue;
            }
            self.discard_segment(disk, pending, &name, &meta)?;
        }
        Ok(in_segments)
    }

    fn discard_segment(
        &mut self,
        disk: &Disk,
        pending: &mut PendingWrite,
        name: &[u8],
        meta: &SegmentMeta,
    ) -> Result<()> {
        for table in [Table::Segments, Table::Filters] {
            disk.tables.delete(&mut pending.batch, &self.key_in(table, name))?;
        }
        self.filters.remove(name);
        self.indexes.get_mut().pop(&meta.file);
        pending.discard_file(meta.file);
        Ok(())
    }

    /// The oldest records in sled, if they fill a segment and `is_cold` holds for them all.
    pub fn due(
        &mut self,
        disk: &Disk,
        is_cold: impl Fn(&Row<M>) -> bool,
    ) -> Result<Option<Vec<Row<M>>>> {
        if self.added.0 < MAX_RECORDS && self.added.1 < self.max_bytes {
            return Ok(None);
        }
        let last = self.metas(disk, None, None).next_back().transpose()?.map(|(name, _)| name);
        let mut rows = Vec::new();
        let mut bytes = 0;
        for row in disk.tables.scan::<M>(self.table.key(&[]), last.as_deref(), None) {
            let Some(row) = Some(row?).filter(&is_cold) else { break };
            bytes += row.1.encoded_len();
            rows.push(row);
            if rows.len() == MAX_RECORDS || bytes >= self.max_bytes {
                if disk.dir.require_space(2 * bytes).is_err() {
                    break;
                }
                return Ok(Some(rows));
            }
        }
        self.added = (0, 0);
        Ok(None)
    }

    /// Moves the rows from [`due`](Self::due) to a new segment. `tags` is empty, or has one tag for
    /// each row.
    pub fn seal_segment(
        &mut self,
        disk: &Disk,
        pending: &mut PendingWrite,
        rows: Vec<Row<M>>,
        tags: &[u32],
    ) -> Result<()> {
        let mut bytes = Vec::new();
        let mut items = Vec::new();
        let mut name = Vec::new();
        for (position, (key, record)) in rows.into_iter().enumerate() {
            disk.tables.delete(&mut pending.batch, &self.table.key(&[&key]))?;
            let at = bytes.len() as u64;
            let record = record.encode_to_vec();
            let length = record.len() as u32;
            let sum = crc32fast::hash(&record);
            bytes.extend(record);
            name = [&key[..], &[0xff]].concat();
            let tag = tags.get(position).copied().unwrap_or_default();
            items.push(Item { key: key.into(), at, length, sum, tag });
        }
        let file = disk.create_file(pending)?;
        let index = Index { items }.encode_to_vec();
        let meta = SegmentMeta {
            file: file.number,
            index_at: bytes.len() as u64,
            index_length: index.len() as u32,
            index_sum: crc32fast::hash(&index),
            gone: Vec::new(),
        };
        pending.write(&file, &[bytes, index].concat(), 0)?;
        put(&mut pending.batch, self.key_in(Table::Segments, &name), &meta);
        if !tags.is_empty() {
            let filter = Filter::of(tags);
            put(&mut pending.batch, self.key_in(Table::Filters, &name), &filter);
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
