//! Measures Brine, with Salt beside it, and writes a table and a plot. `scripts/bench` runs this.
//!
//! `bench FOLDER [PART…]` writes into that folder. If `SALT_FLEET` names a fleet of
//! `scripts/salt-fleet`, this must run in that fleet's namespaces, and it kills the fleet's daemons
//! once it has measured them.

mod bare;
mod bulk;
mod compiling;
mod highstate;
mod history;
mod masters;
mod peer;
mod plot;
mod python;
mod recurse;
mod relinking;
mod report;
mod samples;
mod scale;

use report::Report;

type Part = fn(&mut Report);

const PARTS: [(&str, Part); 9] = [
    ("peer", peer::measure),
    ("recurse", recurse::measure),
    ("compiling", compiling::measure),
    ("python", python::measure),
    ("bulk", bulk::measure),
    ("scale", scale::measure),
    ("history", history::measure),
    ("highstate", highstate::measure),
    ("masters", masters::measure),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (folder, wanted) = match &arguments[..] {
        [name, address] if name == bare::NAME => return bare::serve(address),
        [folder, wanted @ ..] => (folder.as_ref(), wanted),
        [] => panic!("usage: bench FOLDER [PART…]"),
    };
    let names = PARTS.map(|(name, _)| name);
    if let Some(name) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        panic!("there is no part {name}: choose among {}", names.join(", "));
    }
    brine_sys::host::raise_descriptor_limit().unwrap();
    let mut report = Report::default();
    for (name, measure) in PARTS {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            measure(&mut report);
            report.save(folder);
        }
    }
}
