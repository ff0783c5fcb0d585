//! Where output goes, and how it looks there. It is set once, from the flags.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, OnceLock, PoisonError};

use brine_sys::files::{At, FileError};
use indicatif::ProgressBar;

use super::escape;
use crate::args::Format;

#[derive(Default)]
struct Screen {
    /// In place of stdout.
    file: Option<File>,
    /// For results, and for stderr.
    colour: [bool; 2],
    json_indent: Option<i8>,
}

static SCREEN: OnceLock<Screen> = OnceLock::new();
/// It is taken away while anything is printed.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn screen() -> &'static Screen {
    SCREEN.get_or_init(Screen::default)
}

fn is_capable() -> bool {
    std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Call it before any job is sent, so that a bad `--out-file` costs nothing.
pub fn configure(format: &Format) -> Result<(), FileError> {
    let append = format.out_file_append;
    let open = |path: &std::path::PathBuf| {
        File::options()
            .create(true)
            .write(true)
            .append(append)
            .truncate(!append)
            .open(path)
            .at("write", path)
    };
    let file = format.out_file.as_ref().map(open).transpose()?;
    let is_allowed = !format.no_color
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && is_capable();
    let terminals = [file.is_none() && io::stdout().is_terminal(), io::stderr().is_terminal()];
    let colour = terminals.map(|is_terminal| format.force_color || (is_allowed && is_terminal));
    let _ = SCREEN.set(Screen { file, colour, json_indent: format.out_indent });
    Ok(())
}

pub(super) fn json_indent() -> i8 {
    screen().json_indent.unwrap_or(4)
}

/// Whether a person watches stderr, and no other program writes the results among its lines.
pub fn is_watched() -> bool {
    io::stderr().is_terminal()
        && (screen().file.is_some() || io::stdout().is_terminal())
        && is_capable()
}

pub fn set_bar(bar: Option<ProgressBar>) {
    let old = std::mem::replace(&mut *BAR.lock().unwrap_or_else(PoisonError::into_inner), bar);
    old.inspect(|old| old.finish_and_clear());
}

fn beside_bar<T>(write: impl FnOnce() -> T) -> T {
    let bar = BAR.lock().unwrap_or_else(PoisonError::into_inner).clone();
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Writes results. Any text in them from elsewhere must be escaped already.
pub fn print(text: &str) -> io::Result<()> {
    match screen().file.as_ref() {
        _ if text.is_empty() => Ok(()),
        Some(mut file) => file.write_all(text.as_bytes()),
        None => beside_bar(|| io::stdout().write_all(text.as_bytes())),
    }
}

/// Like [`print`], to stderr.
pub(super) fn print_aside(text: &str) -> io::Result<()> {
    if text.is_empty() { Ok(()) } else { beside_bar(|| io::stderr().write_all(text.as_bytes())) }
}

/// Writes a line to stderr, and doesn't mind if nobody is there.
pub fn note(text: &str) {
    let _ = print_aside(&format!("{}\n", escape(text)));
}

#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Colour {
    /// For results.
    pub fn paint(self, text: &str) -> String {
        self.paint_if(screen().colour[0], text)
    }

    /// For stderr.
    pub fn paint_aside(self, text: &str) -> String {
        self.paint_if(screen().colour[1], text)
    }

    fn paint_if(self, wanted: bool, text: &str) -> String {
        if wanted { format!("\x1b[{}m{text}\x1b[0m", self as u8) } else { text.into() }
    }
}
