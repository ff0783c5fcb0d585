//! What some tests need of the machine. Without it a test says that it is skipped; in CI it fails.

use std::io::Write;
use std::path::PathBuf;

/// Returns `present`. If that is false, it reports the test as skipped for lack of `what`.
pub fn have(what: &str, present: bool) -> bool {
    if !present {
        assert!(std::env::var_os("CI").is_none(), "this test needs {what}, and CI skips nothing");
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        // Not `eprintln!`, which the test runner hides.
        let _ = writeln!(std::io::stderr(), "SKIPPED {test}: it needs {what}");
    }
    present
}

pub fn root() -> bool {
    have("root", brine_sys::user::current_uid() == 0)
}

pub fn program(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    have(name, std::env::split_paths(&path).any(|dir| dir.join(name).exists()))
}

/// A Python with the packages of `python/requirements.txt`.
pub fn python() -> Option<PathBuf> {
    let python = std::env::var_os("BRINE_TEST_PYTHON").map(PathBuf::from);
    have("the Python packages that scripts/test sets up", python.is_some()).then_some(python)?
}

pub fn postgres() -> bool {
    have("the PostgreSQL that scripts/test sets up", crate::postgres::programs().is_some())
}

pub fn pgbouncer() -> bool {
    let is_there = crate::pgbouncer::program().is_some();
    postgres() && have("the PgBouncer that scripts/test sets up", is_there)
}
