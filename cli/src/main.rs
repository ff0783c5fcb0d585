//! The entry point. The code is in the library, so that tests and the man page generator can use
//! it.

fn main() -> std::process::ExitCode {
    brine_cli::main()
}
