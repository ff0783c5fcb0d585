//! What the master knows about minions besides their keys: grains, the mine and pillar, and the
//! matching of targets against those.

pub mod compressed;
pub mod data;
pub mod grains;
pub mod matching;
pub mod pillars;
