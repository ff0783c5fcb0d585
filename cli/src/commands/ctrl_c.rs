use std::sync::{Arc, Mutex, PoisonError};

use crate::display;
use crate::failure::Exit;

/// Makes Ctrl-C print its parting words and exit, whatever the CLI is doing.
#[derive(Clone)]
pub struct CtrlC(Arc<Mutex<String>>);

impl CtrlC {
    pub fn catch() -> std::io::Result<Self> {
        let words = Arc::new(Mutex::new(String::new()));
        let latest = words.clone();
        brine_sys::signals::on_interrupt(move || {
            display::progress::clear();
            display::note(&format!("\n{}", latest.lock().unwrap_or_else(PoisonError::into_inner)));
            std::process::exit(Exit::Interrupted as i32);
        })?;
        Ok(Self(words))
    }

    pub fn say(&self, words: String) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = words;
    }
}
