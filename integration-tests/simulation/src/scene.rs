//! What every part of the simulation can reach.

use fastrand::Rng;

use crate::Tally;
use crate::network::Network;
use crate::oracle::Oracle;

#[derive(Default)]
pub struct Scene {
    pub random: Rng,
    /// In milliseconds.
    pub now: u64,
    pub network: Network,
    pub oracle: Oracle,
    pub tally: Tally,
    pub masters: usize,
    pub verbose: bool,
}

impl Scene {
    pub fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    pub fn any_master(&mut self) -> usize {
        if self.masters == 1 { 0 } else { self.random.usize(..self.masters) }
    }

    /// The end of an outage, which is as likely to outlast `lost_after` as not.
    pub fn later(&mut self) -> u64 {
        let longest = self.pick(&[200, 8_000, 45_000, 100_000, 200_000]);
        self.now + self.random.u64(longest / 2..longest)
    }
}
