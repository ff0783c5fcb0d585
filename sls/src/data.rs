//! Looking into nested data, such as grains.

use serde_json::Value as Json;

/// Follows a path such as `ip4_interfaces:eth0:0`. In a list, a part is an index, or else a key of
/// the first map there that has it.
pub fn traverse<'a>(data: &'a Json, path: &str, delimiter: &str) -> Option<&'a Json> {
    path.split(delimiter).try_fold(data, |data, part| match data {
        Json::Array(items) => match part.parse::<isize>() {
            Ok(index @ 0..) => items.get(index.unsigned_abs()),
            Ok(index) => items.get(items.len().checked_add_signed(index)?),
            Err(_) => items.iter().find_map(|item| item.get(part)),
        },
        _ => data.get(part),
    })
}
