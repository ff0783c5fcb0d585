//! `chaos [RUNS [SEED [MASTERS]]]` runs the chaos test and prints its report. `scripts/chaos` runs
//! this.

use std::process::ExitCode;

use brine_integration_tests::chaos;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|text| text.parse()).collect();
    let (runs, seed, masters) = match numbers.as_deref() {
        Ok([]) => (10_000, 1, 1),
        Ok([runs]) => (*runs, 1, 1),
        Ok([runs, seed]) => (*runs, *seed, 1),
        Ok([runs, seed, masters @ 1..=3]) => (*runs, *seed, *masters as usize),
        _ => {
            eprintln!("usage: scripts/chaos [RUNS [SEED [MASTERS]]], with three masters at most");
            return ExitCode::from(64);
        }
    };
    let report = chaos::run(runs.div_ceil(chaos::MINIONS as u64), seed, masters);
    println!("{report}");
    ExitCode::from(u8::from(!report.violations.is_empty()))
}
