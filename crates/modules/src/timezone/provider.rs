//! The files that set the host's time zone, and say how its hardware clock is read.

use std::fs;
use std::path::{Path, PathBuf};

use brine_module_api::disk::{self, Put, Text};
use brine_module_api::state::plan::{Result, missing_prerequisite};

use crate::pkg::provider::Family;

const ZONES: &str = "/usr/share/zoneinfo";
const LOCALTIME: &str = "/etc/localtime";

/// A time zone that the host has the data for.
pub struct Zone<'a> {
    name: &'a str,
    file: PathBuf,
}

impl<'a> Zone<'a> {
    pub fn find(name: &'a str) -> Result<Self> {
        let file = PathBuf::from(format!("{ZONES}/{name}"));
        if !file.is_file() || name.contains("..") {
            return Err(missing_prerequisite(format!(
                "There is no time zone {name} in {ZONES}: check the name, and that tzdata is installed."
            )));
        }
        Ok(Self { name, file })
    }

    /// Whether `/etc/localtime` links to this zone.
    pub fn is_linked(&self) -> bool {
        fs::read_link(LOCALTIME)
            .is_ok_and(|target| target.ends_with(format!("zoneinfo/{}", self.name)))
    }

    pub fn link(&self) -> Result<()> {
        disk::make_link(Path::new(LOCALTIME), &self.file)
    }

    /// The edit that names this zone in Debian's `/etc/timezone`. `None` if the host has no such
    /// file, or the file names the zone already.
    pub fn debian_file_edit(&self) -> Result<Option<Put>> {
        let path = Path::new("/etc/timezone");
        if Family::find().is_ok_and(|family| family == Family::Apt)
            && let Some(mut text) = Text::read(path)?
            && text.with_lf().trim() != self.name
        {
            text.splice(0..usize::MAX, [self.name]);
            return Ok(Some(Put::edit(path, &text)));
        }
        Ok(None)
    }
}

/// The edit of `/etc/adjtime`, whose third line says whether the hardware clock is in UTC or in
/// local time. `None` if the file is right. A missing file means UTC.
pub fn hardware_clock_edit(is_utc: bool) -> Result<Option<Put>> {
    let path = Path::new("/etc/adjtime");
    let mut text = Text::read(path)?.unwrap_or_default();
    let was_utc = text.lines().nth(2) != Some("LOCAL");
    if was_utc == is_utc {
        return Ok(None);
    }
    // The first two lines record the clock's drift. Where they are missing, write "no drift".
    text.extend(["0.0 0 0.0", "0"].into_iter().skip(text.lines().count()));
    text.set(2, if is_utc { "UTC" } else { "LOCAL" });
    Ok(Some(Put::edit(path, &text)))
}
