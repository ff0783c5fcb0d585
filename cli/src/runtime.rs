//! The tokio runtime of the CLI's commands. One thread is enough for a client.

use tokio::runtime::{Builder, Runtime};

pub fn new() -> std::io::Result<Runtime> {
    Builder::new_current_thread().enable_all().build()
}
