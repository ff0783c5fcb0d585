//! `manuals DIR` writes the man pages and the shell completions. `scripts/package` runs this.

use std::io;

fn main() -> io::Result<()> {
    let dir = std::env::args_os().nth(1).ok_or_else(|| io::Error::other("usage: manuals DIR"))?;
    clap_mangen::generate_to(brine_cli::grammar(), &dir)?;
    for (shell, file) in [("bash", "brine.bash"), ("fish", "brine.fish"), ("zsh", "_brine")] {
        std::fs::write(
            std::path::Path::new(&dir).join(file),
            brine_cli::completion_script(shell)?,
        )?;
    }
    Ok(())
}
