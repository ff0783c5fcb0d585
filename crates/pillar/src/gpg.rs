//! Decrypts the PGP messages of `#!yaml|gpg` files with the host's `gpg`.

use std::path::Path;
use std::time::Duration;

use brine_exec::{Command, Executor};

const GPG_TIMEOUT: Duration = Duration::from_secs(30);

/// Decrypts one armoured message with the keys in `keydir`, and registers the clear text as a
/// secret to be masked.
pub fn decrypt(executor: &Executor, keydir: &Path, message: &str) -> Result<String, String> {
    if !keydir.is_dir() {
        return Err(format!(
            "there are no keys to decrypt this: {} is no folder, so set gpg_keydir",
            keydir.display()
        ));
    }
    let words = [
        "gpg",
        "--homedir",
        &keydir.to_string_lossy(),
        "--batch",
        "--no-tty",
        "--quiet",
        "--decrypt",
    ];
    let command = Command::new(words).stdin(message.into()).timeout(GPG_TIMEOUT);
    let clear = executor.check(command).inspect(|clear| brine_exec::secrets::learn([clear]));
    clear.map_err(|failure| format!("this cannot be decrypted: {failure}"))
}
