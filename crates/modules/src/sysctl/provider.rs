//! Reads and sets kernel parameters in `/proc/sys`, and edits the file that sets them at boot.

use std::fs;
use std::path::{Path, PathBuf};

use brine_module_api::disk::Text;
use brine_module_api::state::plan::Result;
use brine_sys::files::At;
use brine_sys::host::systemd_is_running;

/// A parameter of the running kernel.
pub struct Parameter {
    file: PathBuf,
}

impl Parameter {
    /// As in `sysctl`, if a dot comes before any slash in the name, dots separate the levels, and a
    /// slash stands for a dot.
    pub fn named(name: &str) -> Self {
        let swaps = name.matches(['.', '/']).next() == Some(".");
        let swap = |c| match c {
            '.' if swaps => '/',
            '/' if swaps => '.',
            other => other,
        };
        Self { file: format!("/proc/sys/{}", name.chars().map(swap).collect::<String>()).into() }
    }

    /// False if the name has a `..`, which could lead out of `/proc/sys`.
    pub fn is_valid(&self) -> bool {
        self.file.components().all(|part| part.as_os_str() != "..")
    }

    pub fn exists(&self) -> bool {
        self.file.is_file()
    }

    pub fn read(&self) -> Result<String> {
        Ok(fs::read_to_string(&self.file).at("read", &self.file)?.trim_end().into())
    }

    pub fn write(&self, value: &str) -> Result<()> {
        Ok(fs::write(&self.file, format!("{value}\n")).at("write", &self.file)?)
    }
}

/// `None` unless the text is whole numbers, which may be in hex.
fn numbers(text: &str) -> Option<Vec<i128>> {
    let number = |word: &str| match word.strip_prefix("0x") {
        Some(hex) => i128::from_str_radix(hex, 16).ok(),
        None => word.parse().ok(),
    };
    let all: Vec<i128> = text.split_whitespace().map(number).collect::<Option<_>>()?;
    (!all.is_empty()).then_some(all)
}

pub fn is_numeric(value: &str) -> bool {
    numbers(value).is_some()
}

fn has_same_words(one: &str, other: &str) -> bool {
    one.split_whitespace().eq(other.split_whitespace())
}

/// Whether the kernel's `shown` value is the `wanted` one. The kernel shows numbers in decimal, and
/// a short list of numbers sets only the first ones.
pub fn is_in_force(wanted: &str, shown: &str) -> bool {
    match (numbers(wanted), numbers(shown)) {
        (Some(wanted), Some(shown)) => shown.starts_with(&wanted),
        _ => has_same_words(wanted, shown),
    }
}

/// The file in which Salt keeps parameters for the next boot.
pub fn default_config() -> &'static Path {
    Path::new(if systemd_is_running() { "/etc/sysctl.d/99-salt.conf" } else { "/etc/sysctl.conf" })
}

/// The text that the config file `path` must have to set the parameter at boot.
pub fn config_with(path: &Path, name: &str, value: &str) -> Result<Text> {
    let mut text = Text::read(path)?.unwrap_or_else(|| {
        let mut text = Text::default();
        text.extend(["#", "# Kernel sysctl configuration", "#"]);
        text
    });
    let assignment = format!("{name} = {value}");
    let mut is_listed = false;
    text.rewrite(|line| match line.split_once('=') {
        Some((key, old)) if key.trim() == name => {
            is_listed = true;
            Some(if has_same_words(old, value) { line.into() } else { assignment.clone() })
        }
        _ => Some(line.into()),
    });
    if !is_listed {
        text.extend([assignment]);
    }
    Ok(text)
}
