//! Packs the Python files of `host/` into one text, which the binary carries.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

fn python_files(path: PathBuf) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(Vec::from_iter(path.extension().is_some_and(|it| it == "py").then_some(path)));
    }
    let found = fs::read_dir(path)?.map(|entry| python_files(entry?.path()));
    Ok(found.collect::<io::Result<Vec<_>>>()?.concat())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut paths = python_files("host".into())?;
    paths.sort();
    // Each file is its path and its text, and a NUL follows both.
    let mut packed = String::new();
    for path in paths {
        let name = path.strip_prefix("host")?.display();
        packed += &format!("{name}\0{}\0", fs::read_to_string(&path)?);
    }
    let mut hasher = DefaultHasher::new();
    packed.hash(&mut hasher);
    // The digest also names the indexes in the cache, which this code makes.
    include_str!("../fileserver/src/python/scan.rs").hash(&mut hasher);
    fs::write(Path::new(&std::env::var("OUT_DIR")?).join("host"), packed)?;
    println!("cargo::rustc-env=HOST_DIGEST={:016x}", hasher.finish());
    println!("cargo::rerun-if-changed=host");
    Ok(())
}
