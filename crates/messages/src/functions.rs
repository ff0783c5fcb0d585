//! The function names that are part of the protocol. The master and its clients treat jobs of these
//! functions in their own way, whichever version the minion has. Any other property of a function
//! is declared in its module.

/// The function with which `brine cp` sends a parcel to minions.
pub const RECEIVE_PARCEL: &str = "cp.receive";
/// The function with which `brine cp --from` collects a parcel from each minion.
pub const COLLECT_PARCEL: &str = "cp.collect";
/// The functions whose jobs have a parcel on the master.
pub const WITH_PARCEL: [&str; 2] = [RECEIVE_PARCEL, COLLECT_PARCEL];

/// Whether the function is one of `cmd.*`. Its `timeout=` is the job's deadline, and it returns a
/// command's output.
pub fn runs_a_command(function: &str) -> bool {
    function.starts_with("cmd.")
}

/// Whether a run of this function returns the results of states.
pub fn applies_states(function: &str) -> bool {
    let name = function.strip_prefix("state.");
    matches!(name, Some("apply" | "highstate" | "sls" | "sls_id" | "single"))
}

/// Whether the function returns values of the pillar, which a minion of version 0.1.0 does not
/// mask.
pub fn returns_pillar(function: &str) -> bool {
    matches!(function.strip_prefix("pillar."), Some("get" | "fetch" | "item" | "items" | "raw"))
}
