//! `chaos [RUNS [SEED]]`. `scripts/chaos` runs this.

use std::process::ExitCode;

use brine_integration_tests::chaos;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let (runs, seed) = match numbers.as_deref() {
        Ok([]) => (10_000, 1),
        Ok([runs]) => (*runs, 1),
        Ok([runs, seed]) => (*runs, *seed),
        _ => {
            eprintln!("usage: scripts/chaos [RUNS [SEED]]");
            return ExitCode::from(64);
        }
    };
    let report = chaos::run(runs.div_ceil(chaos::MINIONS as u64), seed);
    println!("{report}");
    ExitCode::from(u8::from(!report.violations.is_empty()))
}
