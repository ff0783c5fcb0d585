//! The `simulate` command: plays a range of seeds, or replays one seed and prints every step.

use std::process::ExitCode;

use brine_simulation::{Store, play, play_all};

fn main() -> ExitCode {
    let mut words = std::env::args().skip(1).peekable();
    let store = words.next_if_eq("--shared").map_or(Store::Own, |_| Store::Shared);
    let arguments: Vec<String> = words.collect();
    let number = |index: usize| arguments.get(index).map(|text| text.parse::<u64>().ok());
    let result = match (arguments.first().map(String::as_str), number(1), number(2)) {
        (Some("--seed"), Some(Some(seed)), None) => Ok(play(store, seed, true)),
        (Some("--seeds"), Some(Some(count)), None) => play_all(store, 0..count),
        (Some("--seeds"), Some(Some(from)), Some(Some(to))) => play_all(store, from..to),
        _ => {
            eprintln!("usage: simulate [--shared] (--seeds [FROM] TO | --seed SEED)");
            return ExitCode::from(64);
        }
    };
    match result {
        Ok(tally) => {
            tally.0.iter().for_each(|(what, count)| println!("{count:>12}  {what}"));
            println!("The contract held.");
            ExitCode::SUCCESS
        }
        Err(failure) => {
            eprintln!("{failure}");
            ExitCode::FAILURE
        }
    }
}
