//! The properties that must hold for any bytes that Brine reads. `scripts/fuzz` runs these checks
//! under libFuzzer, and the test below runs them on seeded mutations of valid input.

pub mod messages;
pub mod spool;
pub mod trees;
pub mod zmtp;

pub struct Target {
    pub name: &'static str,
    /// Panics if a property is broken. Returns how many items of the input were valid, which shows
    /// whether the fuzzing gets past the first check.
    pub check: fn(&[u8]) -> usize,
    /// A valid input, from which mutations start.
    pub sample: fn() -> Vec<u8>,
}

pub const TARGETS: [Target; 4] = [
    Target { name: "messages", check: messages::check, sample: messages::sample },
    Target { name: "spool", check: spool::check, sample: spool::sample },
    Target { name: "trees", check: trees::check, sample: trees::sample },
    Target { name: "zmtp", check: zmtp::check, sample: zmtp::sample },
];

/// Cuts the input into pieces. Each piece comes after one byte that gives its length.
fn pieces(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first()?;
        let piece;
        (piece, bytes) = rest.split_at(rest.len().min(usize::from(*length)));
        Some(piece)
    })
}

/// The inverse of [`pieces`].
fn join(pieces: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let with_length = |piece: Vec<u8>| [vec![u8::try_from(piece.len()).unwrap()], piece].concat();
    pieces.into_iter().flat_map(with_length).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
        let index = random.usize(..bytes.len());
        let span = index..random.usize(index..=bytes.len().min(index + 60));
        match random.u8(..6) {
            0 => bytes[index] ^= 1 << random.u8(..8),
            1 => bytes[index] = random.choice([0, 1, 0x7f, 0x80, 0xff]).unwrap(),
            2 => random.fill(&mut bytes[span]),
            3 if span.len() < bytes.len() => drop(bytes.drain(span)),
            4 => drop(bytes.splice(index..index, bytes[span].to_vec())),
            _ => {
                let mut parts: Vec<Vec<u8>> = pieces(bytes).map(Into::into).collect();
                let (from, to) = (random.usize(..parts.len()), random.usize(..parts.len()));
                parts.insert(to, parts[from].clone());
                *bytes = join(parts);
            }
        }
    }

    #[test]
    fn slow_the_properties_hold_for_mutations_of_valid_input() {
        for Target { name, check, sample } in TARGETS {
            let (sample, mut items) = (sample(), 0);
            assert!(check(&sample) >= 4, "the sample of {name} is not valid");
            for seed in 0..10_000 {
                let (mut bytes, mut random) = (sample.clone(), fastrand::Rng::with_seed(seed));
                (0..random.u8(1..5)).for_each(|_| mutate(&mut bytes, &mut random));
                let result = std::panic::catch_unwind(|| check(&bytes));
                items += result.unwrap_or_else(|_| panic!("{name} fails with seed {seed}"));
            }
            assert!(items > 10_000, "the mutations of {name} are refused too early: {items}");
        }
    }
}
