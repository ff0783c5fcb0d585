//! Dials masters until one that the minion trusts welcomes it.

use std::error::Error;
use std::path::PathBuf;
use std::time::Duration;

use brine_config::{MasterAddress, MinionConfig, Trust};
use brine_messages::limits::{self, HANDSHAKE, PENDING_HOLD};
use brine_messages::v1::admission::Verdict;
use brine_messages::v1::{Admission, Enroll};
use brine_messages::{MinionId, PROTOCOL, VERSION, random};
use brine_sys::files;
use brine_transport::tls::{ClientStream, Connector, Fingerprint, Identity};
use brine_transport::zmtp::{Connection, SocketType};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};

use crate::MinionError;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// Below the default delivery wait, so that a job sent as a master comes up finds its minions.
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection that the master has admitted.
pub(super) struct Welcomed {
    pub connection: Connection<ClientStream>,
    pub lost_after: Duration,
}

/// What lasts from one link to the next: which masters to try, which key to trust, and the
/// back-off.
#[derive(Clone)]
pub struct Dialer {
    /// In the order in which they are tried next.
    masters: Vec<MasterAddress>,
    /// How many times all masters have been tried. Each round begins with the next of a name's
    /// addresses.
    rounds: usize,
    connector: Connector,
    enroll: Enroll,
    /// The master's key. With `trust_first_master` it is `None` until a master has answered.
    trusted: Option<Fingerprint>,
    /// The key that `pin_file` holds.
    pinned: Option<Fingerprint>,
    pin_file: Option<PathBuf>,
    /// The next pause is a random time up to this.
    pause: Duration,
    longest_pause: Duration,
    /// For each master, the last failure that was logged since the last link, so that it isn't
    /// repeated.
    logged_failures: Vec<String>,
}

impl Dialer {
    pub fn new(config: &MinionConfig, id: &MinionId) -> Result<Self, MinionError> {
        let identity = Identity::load_or_create(&config.key_file())?;
        tracing::info!(fingerprint = %identity.fingerprint(), "loaded the minion's key");
        let pin_file = config.pin_file();
        let pinned = files::read_optional(&pin_file)?.map(|text| text.parse::<Fingerprint>());
        let trusted = match (&config.trust, &pinned) {
            (Trust::Key(key), _) | (Trust::Pinned, Some(Ok(key))) => Some(*key),
            (Trust::Pinned, Some(Err(_))) => return Err(MinionError::BadPin(pin_file)),
            (Trust::Pinned, None) => None,
        };
        let mut dialer = Self::with_key(config.masters.clone(), id, &identity)?;
        if config.shuffles_masters {
            fastrand::shuffle(&mut dialer.masters);
            dialer.rounds = fastrand::u16(..).into();
        }
        dialer.enroll.token = config.join_token.iter().flat_map(|token| token.secret).collect();
        Ok(Self {
            trusted,
            pinned: pinned.and_then(Result::ok),
            pin_file: Some(pin_file),
            ..dialer
        })
    }

    /// A dialer that trusts the first master that answers, and keeps nothing on disk.
    pub fn with_key(
        masters: Vec<MasterAddress>,
        id: &MinionId,
        identity: &Identity,
    ) -> Result<Self, MinionError> {
        let enroll = Enroll {
            protocol: PROTOCOL,
            minion: id.to_string(),
            version: VERSION.into(),
            instance: u64::from_le_bytes(random::bytes()),
            ..Enroll::default()
        };
        Ok(Self {
            masters,
            rounds: 0,
            connector: Connector::new(identity)?,
            enroll,
            trusted: None,
            pinned: None,
            pin_file: None,
            pause: Duration::ZERO,
            longest_pause: LONGEST_PAUSE,
            logged_failures: Vec::new(),
        })
    }

    /// The dialer to use once a link has ended. A link that ended at once counts as a failure, and
    /// lengthens the pause. The master of the link that has ended is tried last: if it is frozen,
    /// trying it costs a whole handshake timeout.
    pub(super) fn after_link(&self, lasted: Duration) -> Self {
        let pause = if lasted > Duration::from_secs(1) { FIRST_PAUSE } else { self.longer_pause() };
        let mut dialer = Self { pause, rounds: self.rounds.wrapping_add(1), ..self.clone() };
        dialer.masters.rotate_left(1);
        dialer
    }

    fn longer_pause(&self) -> Duration {
        (self.pause * 2).max(FIRST_PAUSE).min(self.longest_pause)
    }

    pub(super) async fn dial(mut self) -> (Self, Welcomed) {
        self.logged_failures = vec![String::new(); self.masters.len()];
        loop {
            sleep(self.pause.mul_f64(fastrand::f64())).await;
            for index in 0..self.masters.len() {
                match self.attempt(index).await {
                    Ok(welcomed) => {
                        tracing::info!(master = %self.masters[index], "linked");
                        self.longest_pause =
                            LONGEST_PAUSE.min(limits::heartbeat(welcomed.lost_after));
                        self.masters.rotate_left(index);
                        return (self, welcomed);
                    }
                    Err(error) => self.log_failure(index, error.to_string()),
                }
            }
            self.pause = self.longer_pause();
            self.rounds = self.rounds.wrapping_add(1);
        }
    }

    fn log_failure(&mut self, index: usize, reason: String) {
        if self.logged_failures[index] != reason {
            tracing::warn!(master = %self.masters[index], reason, "not linked; will keep trying");
            self.logged_failures[index] = reason;
        }
    }

    async fn attempt(&mut self, index: usize) -> Result<Welcomed, Box<dyn Error>> {
        let tcp = connect(&self.masters[index], self.rounds).await?;
        let (stream, key) = timeout(HANDSHAKE, self.connector.connect(tcp))
            .await
            .map_err(|_| "the TLS handshake timed out")??;
        // Check the master's key before Enroll gives it the join token.
        self.check_and_pin(key)?;

        let mut connection = Connection::new(stream, SocketType::Dealer, limits::MESSAGE);
        connection.queue(&self.enroll);
        let mut admission_timeout = HANDSHAKE;
        loop {
            let admission: Admission = timeout(admission_timeout, connection.receive())
                .await
                .map_err(|_| "the master does not answer")??;
            match admission.verdict.ok_or("the master's answer is of an unknown kind")? {
                Verdict::Welcome(welcome) => {
                    let lost_after = Duration::from_millis(welcome.lost_after_ms)
                        .clamp(Duration::from_secs(1), limits::LONGEST);
                    return Ok(Welcomed { connection, lost_after });
                }
                Verdict::Pending(reason) => self.log_failure(index, reason),
                Verdict::Refused(reason) => return Err(reason.into()),
            }
            admission_timeout = PENDING_HOLD + HANDSHAKE;
        }
    }

    /// Fails unless `key` is the trusted one. Otherwise pins it, if it is not pinned yet.
    fn check_and_pin(&mut self, key: Fingerprint) -> Result<(), Box<dyn Error>> {
        if let Some(trusted) = self.trusted.filter(|trusted| *trusted != key) {
            return Err(format!(
                "this master has the wrong key, {key}, and the minion trusts {trusted}; if the master's key was \
                 replaced on purpose, set master_finger or join_token for the new one"
            )
            .into());
        }
        if let Some(pin_file) = self.pin_file.as_ref().filter(|_| self.pinned != Some(key)) {
            files::write_private(pin_file, format!("{key}\n").as_bytes())?;
            tracing::info!(fingerprint = %key, "pinned the master's key");
        }
        self.trusted = Some(key);
        self.pinned = Some(key);
        Ok(())
    }
}

/// Resolves the name afresh, and tries each of its addresses.
async fn connect(master: &MasterAddress, round: usize) -> Result<TcpStream, Box<dyn Error>> {
    let lookup = timeout(HANDSHAKE, lookup_host((master.host.as_str(), master.port)));
    let mut failure: Box<dyn Error> = "the name has no address".into();
    let mut addresses = Vec::from_iter(lookup.await.map_err(|_| "the name look-up timed out")??);
    let first = round.checked_rem(addresses.len()).unwrap_or(0);
    addresses.rotate_left(first);
    for address in addresses {
        failure = match timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => return Ok(stream),
            Ok(Err(error)) => error.into(),
            Err(_) => "the connection timed out".into(),
        };
    }
    Err(failure)
}
