//! `manuals DIR` writes the man pages and the shell completions. `scripts/package` runs this.

use std::io;

use clap_complete::Shell;

fn main() -> io::Result<()> {
    let dir = std::env::args_os().nth(1).ok_or_else(|| io::Error::other("usage: manuals DIR"))?;
    clap_mangen::generate_to(brine_cli::grammar(), &dir)?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(shell, &mut brine_cli::grammar(), "brine", &dir)?;
    }
    Ok(())
}
