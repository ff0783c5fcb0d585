//! The `brine` binary, built in this package so that Cargo builds it for the tests.

fn main() -> std::process::ExitCode {
    brine_cli::main()
}
