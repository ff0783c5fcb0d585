//! Shortens a list of minion ids by folding numbered ids into ranges.

use std::collections::BTreeMap;

/// The text before an id's last number, the text after it, and the number's width if it is padded
/// with zeros. Ids of the same shape are folded together.
type Shape<'a> = (&'a str, &'a str, usize);

/// Splits an id into the text before its last number, that number, and the text after it.
fn split(id: &str) -> Option<(&str, &str, &str)> {
    let end = id.rfind(|c: char| c.is_ascii_digit())? + 1;
    let before = id[..end].trim_end_matches(|c: char| c.is_ascii_digit());
    Some((before, &id[before.len()..end], &id[end..]))
}

/// Gives, for example, `db1, web[01-03,07]`. After about `max_bytes`, the remaining ids are only
/// counted.
pub fn fold(ids: &[String], max_bytes: usize) -> String {
    let padded = ids
        .iter()
        .filter_map(|id| split(id))
        .filter(|(_, digits, _)| digits.len() > 1 && digits.starts_with('0'));
    let padded: std::collections::BTreeSet<Shape> =
        padded.map(|(before, digits, after)| (before, after, digits.len())).collect();
    let mut shapes = BTreeMap::<Shape, Vec<Option<u64>>>::new();
    for id in ids {
        let numbered = split(id).and_then(|(before, digits, after)| {
            let width =
                if padded.contains(&(before, after, digits.len())) { digits.len() } else { 1 };
            Some(((before, after, width), Some(digits.parse::<u32>().ok()?.into())))
        });
        let (shape, number) = numbered.unwrap_or(((id, "", 0), None));
        shapes.entry(shape).or_default().push(number);
    }

    let mut parts = Vec::new();
    let mut length = 0;
    let mut left = ids.len();
    for ((before, after, width), mut numbers) in shapes {
        numbers.sort();
        let mut ranges = Vec::new();
        let left_before = left;
        for range in numbers.chunk_by(|a, b| a.map(|a| a + 1) == *b) {
            if length > max_bytes {
                break;
            }
            let [first, last] = [range[0], range[range.len() - 1]]
                .map(|end| end.map(|end| format!("{end:0width$}")).unwrap_or_default());
            ranges.push(if range.len() == 1 { first } else { format!("{first}-{last}") });
            length += ranges[ranges.len() - 1].len() + 1;
            left -= range.len();
        }
        length += before.len() + after.len() + 1;
        match left_before - left {
            0 => break,
            1 => parts.push(format!("{before}{}{after}", ranges[0])),
            _ => parts.push(format!("{before}[{}]{after}", ranges.join(","))),
        }
    }
    if left > 0 { format!("{} and {left} more", parts.join(", ")) } else { parts.join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbered_ids_become_ranges() {
        for (ids, max_bytes, expected) in [
            ("web10 web9 web8 db web1", 80, "db, web[1,8-10]"),
            ("n09.lan n10.lan n9.lan n100.lan", 80, "n[9,100].lan, n[09-10].lan"),
            ("a1 a3 a5 a7 b c99999999999999999999", 2, "a[1,3] and 4 more"),
        ] {
            assert_eq!(
                fold(&ids.split(' ').map(String::from).collect::<Vec<_>>(), max_bytes),
                expected
            );
        }
    }
}
