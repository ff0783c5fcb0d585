//! Edits the entries of `/etc/fstab`, or of a file in its format.

use std::path::Path;

use brine_module_api::disk::{self, Text};

/// One line of the fstab, without escapes.
pub struct Entry<'a> {
    pub device: &'a str,
    pub point: &'a Path,
    pub fstype: &'a str,
    pub options: &'a [String],
    pub dump: i64,
    pub pass: i64,
}

/// The entry that an fstab had for a mount point.
pub struct OldEntry {
    /// With their escapes. `None` if the line is too short to have the field.
    pub options: Option<String>,
}

/// Writes white space and backslashes in octal, as `/etc/fstab` and `/proc/self/mounts` have them.
pub fn escape(text: &str) -> String {
    text.chars()
        .map(|c| if " \t\n\\".contains(c) { format!("\\{:03o}", u32::from(c)) } else { c.into() })
        .collect()
}

/// Writes `entry` over the first line for its mount point, which keeps its comment, or else at the
/// end. Returns the entry that was there.
pub fn set_entry(text: &mut Text, entry: &Entry) -> Option<OldEntry> {
    let fields = [
        escape(entry.device),
        escape(&disk::name(entry.point)),
        entry.fstype.to_owned(),
        escape(&entry.options.join(",")),
        entry.dump.to_string(),
        entry.pass.to_string(),
    ];
    let [device, point, fstype, options, dump, pass] = &fields;
    let line = format!("{device}\t\t{point}\t{fstype}\t{options}\t{dump} {pass}");
    let is_for_point = |line: &str| {
        let second = line.split_whitespace().nth(1);
        !line.trim_start().starts_with('#') && second.map(Path::new) == Some(Path::new(point))
    };
    let found = text.lines().enumerate().find(|(_, line)| is_for_point(line));
    let Some((at, old)) = found.map(|(at, line)| (at, line.to_owned())) else {
        text.extend([line]);
        return None;
    };
    let comment = [" #", "\t#"].iter().filter_map(|mark| old.find(mark)).min();
    let (old_entry, comment) = old.split_at(comment.unwrap_or(old.len()));
    // The last two fields may be left out, and then are 0.
    let old_fields: Vec<&str> = old_entry.split_whitespace().chain(["0", "0"]).take(6).collect();
    if old_fields != fields {
        text.set(at, &format!("{line}{comment}"));
    }
    Some(OldEntry { options: old_fields.get(3).map(|options| options.to_string()) })
}
