//! Several masters on one database.

use std::net::SocketAddr;
use std::os::unix::fs::symlink;

use brine_proto::client::Client;

use super::{Fleet, MASTER, Postgres, Proxy, block_on, until};

pub const MASTERS: [&str; 3] = [MASTER, "master2", "master3"];
/// The master's config for a test that looks at sled's files. Without it,
/// `BRINE_TEST_STORE=postgres` would give the fleet PostgreSQL.
pub const SLED: &str = "store: sled";
const DATABASE_PORT: u16 = 15_432;

impl Fleet {
    /// Starts the first `count` of [`MASTERS`], with one key and one state tree. Each reaches the
    /// database through a proxy of its own.
    pub fn with_masters(count: usize, config: &str) -> (Self, Vec<Proxy>) {
        let mut fleet = Self::new(config);
        let database = fleet.database().address.unwrap();
        let proxies = Vec::from_iter((0..count).map(|_| Proxy::to(database)));
        for (name, proxy) in MASTERS.iter().zip(&proxies) {
            fleet.add_master(name, &Postgres::url_at(proxy.address), config);
        }
        (fleet, proxies)
    }

    pub fn add_master(&mut self, name: &str, url: &str, config: &str) {
        let pki = self.data_dir(MASTER).join("pki");
        self.configure_master(name, &format!("store: {url}\npki_dir: {}", pki.display()), config);
        if name != MASTER {
            std::fs::create_dir_all(self.path("master/srv")).unwrap();
            symlink("../master/srv", self.path(name).join("srv")).unwrap();
        }
        self.start_service(name);
    }

    /// The fleet's PostgreSQL, which is started at the first call.
    pub fn database(&mut self) -> &mut Postgres {
        let address = (self.address.ip(), DATABASE_PORT).into();
        self.database.get_or_insert_with(|| Postgres::start(Some(address)))
    }

    pub fn its_database(&self) -> Option<&Postgres> {
        self.database.as_ref()
    }

    /// Kills the master, and deletes its key and its store.
    pub fn lose_the_master(&mut self) {
        self.kill(MASTER);
        std::fs::remove_dir_all(self.data_dir(MASTER)).unwrap();
        if let Some(database) = &self.database {
            database.sql("DROP SCHEMA brine CASCADE");
        }
    }

    pub fn address_of(&self, master: &str) -> SocketAddr {
        let number = MASTERS.iter().position(|name| *name == master).unwrap();
        (self.address.ip(), self.address.port() + number as u16).into()
    }

    /// The CLI and the client go to this master from now on.
    pub fn talk_to(&mut self, master: &'static str) -> &mut Self {
        self.front = master;
        self
    }

    pub fn client_of(&self, master: &str) -> Client {
        Client::new(self.socket_dir_of(master))
    }

    /// Starts a minion that tries these masters in order, and waits until it is linked to the
    /// first.
    pub fn add_minion_on(&mut self, name: &str, masters: &[&str]) {
        let addresses = masters.iter().map(|master| self.address_of(master).to_string());
        self.configure_minion(name, &format!("master: {:?}", Vec::from_iter(addresses)));
        self.start_service(name);
        self.wait_until_on(name, masters[0]);
    }

    #[track_caller]
    pub fn wait_until_on(&self, minion: &str, master: &str) {
        let name = self.address_of(master).to_string();
        until(&format!("{minion} is up on {master}"), || {
            let minions = block_on(self.client().minions()).unwrap_or_default();
            minions.iter().any(|it| it.id == minion && it.up && it.master == name)
        });
    }
}
