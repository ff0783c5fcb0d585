//! `swarm FIRST LAST GRAINS_FILE MASTER…` runs the simulated minions with these numbers. The
//! masters must accept every key.

fn main() {
    let [_, first, last, grains, masters @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        panic!("usage: swarm FIRST LAST GRAINS.json HOST:PORT…");
    };
    brine_sys::host::raise_descriptor_limit().unwrap();
    let grains = serde_json::from_slice(&std::fs::read(grains).unwrap()).unwrap();
    let masters = masters.iter().map(|it| brine_config::MasterAddress::parse(it, 4507).unwrap());
    let numbers = first.parse().unwrap()..=last.parse().unwrap();
    let swarm = brine_integration_tests::swarm::run(masters.collect(), numbers, grains);
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(swarm)
}
