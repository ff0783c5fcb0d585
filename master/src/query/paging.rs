//! Cuts a query's results into pages that are bounded in items and in bytes.

use std::str::FromStr;

use brine_messages::IdError;
use brine_messages::limits::MIB;
use prost::Message;

use crate::request_error::{RequestError, invalid};

pub const PAGE_ITEMS: usize = 1000;

/// Takes up to `most` items, or fewer once they pass 1 MiB. Also returns whether more are left.
pub fn page<M: Message>(
    items: impl Iterator<Item = brine_store::Result<M>>,
    most: usize,
) -> brine_store::Result<(Vec<M>, bool)> {
    let mut taken = Vec::new();
    let mut bytes = 0;
    for item in items {
        if taken.len() == most || bytes > MIB {
            return Ok((taken, true));
        }
        let item = item?;
        bytes += item.encoded_len();
        taken.push(item);
    }
    Ok((taken, false))
}

/// The size of a page, from the `limit` of its request.
pub fn page_size(limit: u32) -> usize {
    if limit == 0 { PAGE_ITEMS } else { PAGE_ITEMS.min(limit as usize) }
}

/// Parses an id from a request, where the empty string means that there is none.
pub fn optional<T: FromStr<Err = IdError>>(text: &str) -> Result<Option<T>, RequestError> {
    (!text.is_empty()).then(|| text.parse()).transpose().map_err(invalid)
}
