//! Keeps secrets out of the diffs that a Python state reports, by the rules for Brine's own.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use brine_exec::secrets::files;
use brine_sls::secrets::lines::mask_in_diff;
use brine_sls::states::Chunk;
use serde_json::Value as Json;

/// How much of a file is searched for secrets.
const SEARCHED: u64 = 1 << 20;

/// Marks the state's file if that holds a secret. Call it before and after the state, as the diff
/// of a later change would show the secret, and by then nothing may know it.
pub fn mark_file(chunk: &Chunk) {
    mark_if_secret(Path::new(&chunk.name), chunk.data.contains_key("contents_pillar"));
}

fn mark_if_secret(path: &Path, is_from_pillar: bool) {
    let Some(metadata) = path.metadata().ok().filter(|it| path.is_absolute() && it.is_file())
    else {
        return;
    };
    let mut contents = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(SEARCHED).read_to_end(&mut contents));
    let is_private = metadata.mode() & 0o004 == 0;
    if (is_from_pillar && is_private)
        || files::holds_secret(&contents)
        || files::holds_given(&contents)
    {
        files::mark(path);
    }
}

/// A `diff` is of the file at `path`, or of the file whose path is a key above it.
pub fn protect(changes: &mut Json, path: &Path) {
    for (key, value) in changes.as_object_mut().into_iter().flatten() {
        match value {
            Json::String(diff) if key == "diff" && diff.contains("\n@@") => {
                mark_if_secret(path, false);
                let is_secret = files::is_marked(path) || files::holds_secret(diff.as_bytes());
                *diff = if is_secret { files::NO_DIFF.into() } else { mask_in_diff(diff) };
            }
            _ => protect(value, if key.starts_with('/') { Path::new(key) } else { path }),
        }
    }
}
