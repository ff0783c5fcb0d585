//! Handles Ctrl-C with a message that says what has become of the job.

use std::sync::{Arc, Mutex, PoisonError};

use crate::display;
use crate::failure::Exit;

/// Makes Ctrl-C print the current message and exit, whatever the CLI is doing.
#[derive(Clone)]
pub struct CtrlC(Arc<Mutex<String>>);

impl CtrlC {
    pub fn catch() -> std::io::Result<Self> {
        let message = Arc::new(Mutex::new(String::new()));
        let latest = message.clone();
        brine_sys::signals::on_interrupt(move || {
            display::progress::clear();
            display::note(&format!("\n{}", latest.lock().unwrap_or_else(PoisonError::into_inner)));
            std::process::exit(Exit::Interrupted as i32);
        })?;
        Ok(Self(message))
    }

    pub fn set_message(&self, message: String) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = message;
    }
}
