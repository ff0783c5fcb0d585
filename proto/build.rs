fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=brine");
    let files =
        ["job", "control", "events", "ask", "link"].map(|name| format!("brine/v1/{name}.proto"));
    prost_build::Config::new().bytes(["."]).compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
