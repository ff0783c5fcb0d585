//! Generates the Rust types of the `.proto` files, with a compiler in Rust so that no `protoc` is
//! needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=../../proto/brine");
    let files =
        ["job", "control", "events", "worker", "link"].map(|name| format!("brine/v1/{name}.proto"));
    prost_build::Config::new()
        .bytes(["."])
        .compile_fds(protox::compile(files, ["../../proto"])?)?;
    Ok(())
}
