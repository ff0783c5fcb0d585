//! `swarm MASTER COUNT GRAINS_FILE`: simulated minions, for a master that accepts their keys.

fn main() {
    let [_, master, count, grains] = &std::env::args().collect::<Vec<_>>()[..] else {
        panic!("usage: swarm HOST:PORT COUNT GRAINS.json");
    };
    brine_process::host::raise_descriptor_limit().unwrap();
    let grains = serde_json::from_slice(&std::fs::read(grains).unwrap()).unwrap();
    let master = brine_config::MasterAddress::parse(master, 4507).unwrap();
    let swarm = brine_integration_tests::swarm::run(master, count.parse().unwrap(), grains);
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(swarm)
}
