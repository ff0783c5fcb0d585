//! Where output goes, and whether it has colour. This is set once for the process, from the flags.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, OnceLock, PoisonError};

use brine_sys::files::{At, FileError};
use indicatif::ProgressBar;

use super::escape;
use crate::args::Format;

#[derive(Default)]
struct Screen {
    /// The `--out-file`, which takes the place of stdout.
    file: Option<File>,
    results_have_colour: bool,
    stderr_has_colour: bool,
    json_indent: Option<i8>,
}

static SCREEN: OnceLock<Screen> = OnceLock::new();
/// The progress bar, if one is showing. It is hidden while anything else is printed.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

fn screen() -> &'static Screen {
    SCREEN.get_or_init(Screen::default)
}

/// Whether the terminal understands escape sequences.
fn terminal_is_capable() -> bool {
    std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Applies the output flags. Call it before any job is sent, so that a bad `--out-file` is reported
/// while nothing has run.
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
        && terminal_is_capable();
    let has_colour = |is_terminal: bool| format.force_color || (is_allowed && is_terminal);
    let _ = SCREEN.set(Screen {
        results_have_colour: has_colour(file.is_none() && io::stdout().is_terminal()),
        stderr_has_colour: has_colour(io::stderr().is_terminal()),
        file,
        json_indent: format.out_indent,
    });
    Ok(())
}

pub(super) fn json_indent() -> i8 {
    screen().json_indent.unwrap_or(4)
}

/// Whether a person is watching stderr on a terminal. It is false if the results go into a pipe, as
/// the program that reads them may write to the same terminal.
pub fn is_watched() -> bool {
    io::stderr().is_terminal()
        && (screen().file.is_some() || io::stdout().is_terminal())
        && terminal_is_capable()
}

pub fn set_bar(bar: Option<ProgressBar>) {
    let old = std::mem::replace(&mut *BAR.lock().unwrap_or_else(PoisonError::into_inner), bar);
    if let Some(old) = old {
        old.finish_and_clear();
    }
}

fn with_bar_hidden<T>(write: impl FnOnce() -> T) -> T {
    let bar = BAR.lock().unwrap_or_else(PoisonError::into_inner).clone();
    match bar {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Writes results, to stdout or the `--out-file`. The caller must already have escaped any
/// untrusted text.
pub fn print(text: &str) -> io::Result<()> {
    match screen().file.as_ref() {
        _ if text.is_empty() => Ok(()),
        Some(mut file) => file.write_all(text.as_bytes()),
        None => with_bar_hidden(|| io::stdout().write_all(text.as_bytes())),
    }
}

/// Like [`print`], but to stderr.
pub(super) fn print_stderr(text: &str) -> io::Result<()> {
    if text.is_empty() {
        Ok(())
    } else {
        with_bar_hidden(|| io::stderr().write_all(text.as_bytes()))
    }
}

/// Escapes a line and writes it to stderr. A failure to write is ignored.
pub fn note(text: &str) {
    let _ = print_stderr(&format!("{}\n", escape(text)));
}

#[derive(Clone, Copy)]
pub enum Colour {
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Colour {
    /// Colours a text for the results, if they have colour.
    pub fn paint(self, text: &str) -> String {
        self.paint_if(screen().results_have_colour, text)
    }

    /// Colours a text for stderr, if that has colour.
    pub fn paint_stderr(self, text: &str) -> String {
        self.paint_if(screen().stderr_has_colour, text)
    }

    fn paint_if(self, wanted: bool, text: &str) -> String {
        if wanted { format!("\x1b[{}m{text}\x1b[0m", self as u8) } else { text.into() }
    }
}
