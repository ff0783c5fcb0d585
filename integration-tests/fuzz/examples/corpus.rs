//! `corpus DIR` writes each target's valid sample, from which the fuzzer starts.

fn main() -> std::io::Result<()> {
    let root = std::path::PathBuf::from(std::env::args_os().nth(1).expect("a folder is named"));
    for target in brine_fuzz::TARGETS {
        std::fs::create_dir_all(root.join(target.name))?;
        std::fs::write(root.join(target.name).join("sample"), (target.sample)())?;
    }
    Ok(())
}
