//! The master's config file.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use brine_messages::v1::target::Kind;
use brine_messages::{MinionId, duration};
use brine_sls::target::{Nodegroups, Target};
use brine_sls::yaml::Node;

use crate::settings::Settings;
use crate::{Acl, CommonConfig, ConfigError, DEFAULT_PORT, DatabaseConfig, HttpConfig, values};

#[derive(Clone, Debug)]
pub struct MasterConfig {
    pub base: CommonConfig,
    pub listen: SocketAddr,
    /// The user to switch to, if the master is started as root.
    pub user: Option<String>,
    pub auto_accept: bool,
    /// How long a minion may be silent before its runs are lost.
    pub lost_after: Duration,
    /// The default limit on a run's duration. `None` is no limit.
    pub job_deadline: Option<Duration>,
    /// The most bytes of output that are kept for one run.
    pub max_output: u64,
    /// The most runs at once on one minion.
    pub max_runs: usize,
    /// How long a job is kept once it has ended. `None` is for ever.
    pub keep_jobs_for: Option<Duration>,
    pub keep_jobs_bytes: u64,
    pub nodegroups: Nodegroups,
    pub publisher_acl: Acl,
    pub http: Option<HttpConfig>,
    /// The PostgreSQL database of the store. `None` keeps the store in the data folder, in sled.
    pub database: Option<DatabaseConfig>,
}

impl MasterConfig {
    pub fn load(dir: &Path) -> Result<Self, ConfigError> {
        const HOUR: Duration = Duration::from_secs(3600);
        let mut settings = Settings::read(dir, "master")?;
        let interface =
            settings.take("interface", interface)?.unwrap_or(Ipv4Addr::UNSPECIFIED.into());
        let port = settings.take("port", values::number_in(0, 65535))?;
        let nodegroups = settings.take("nodegroups", nodegroups)?.unwrap_or_default();
        Ok(Self {
            listen: SocketAddr::new(interface, port.map_or(DEFAULT_PORT, |port| port as u16)),
            user: settings.take("user", values::parsed)?,
            auto_accept: settings.take("auto_accept", values::boolean)?.unwrap_or(false),
            lost_after: settings.take("lost_after", lost_after)?.unwrap_or(Duration::from_secs(60)),
            job_deadline: settings.take("job_deadline", values::limit)?.unwrap_or(Some(4 * HOUR)),
            max_output: settings.take("max_output", values::size)?.unwrap_or(128 << 20),
            max_runs: settings.take("max_runs", values::number_in(1, 512))?.unwrap_or(64) as usize,
            keep_jobs_for: settings
                .take("keep_jobs_seconds", keep_for)?
                .unwrap_or(Some(7 * 24 * HOUR)),
            keep_jobs_bytes: settings.take("keep_jobs_bytes", values::size)?.unwrap_or(10 << 30),
            publisher_acl: settings
                .take("publisher_acl", |node| Acl::read(node, &nodegroups))?
                .unwrap_or_default(),
            http: settings.take("http", HttpConfig::read)?,
            database: settings.take("store", store)?.flatten(),
            nodegroups,
            base: CommonConfig::take_last(&mut settings)?,
        })
    }

    pub fn key_file(&self) -> PathBuf {
        self.base.pki_dir.join("master.key")
    }
}

fn interface(node: &Node) -> Result<IpAddr, String> {
    match values::text(node)?.trim_matches(['[', ']']) {
        "localhost" => Ok(Ipv4Addr::LOCALHOST.into()),
        text => text.parse().map_err(|_| "write an IP address, such as 0.0.0.0 or '::'".into()),
    }
}

fn store(node: &Node) -> Result<Option<DatabaseConfig>, String> {
    match values::text(node)? {
        "sled" => Ok(None),
        url => url.parse().map(Some),
    }
}

fn lost_after(node: &Node) -> Result<Duration, String> {
    match duration::parse_or_zero(values::text(node)?).map_err(|error| error.to_string())? {
        short if short < Duration::from_secs(1) => Err("write 1s or more".into()),
        duration => Ok(duration),
    }
}

/// As in Salt, 0 keeps jobs for ever.
fn keep_for(node: &Node) -> Result<Option<Duration>, String> {
    if node.text() == Some("0") { Ok(None) } else { values::limit(node) }
}

/// Reads each nodegroup as a compound target. As in Salt, a nodegroup that is a list holds either
/// the words of one compound expression, or patterns for ids.
fn nodegroups(node: &Node) -> Result<Nodegroups, String> {
    let mut groups = Nodegroups::new();
    for (name, members) in values::entries(node, "{web: 'web* and G@os:Debian'}")? {
        let words: Vec<&str> =
            values::items(members).iter().map(values::text).collect::<Result<_, _>>()?;
        let is_expression =
            |word: &&str| word.contains(['@', ' ']) || ["and", "or", "not"].contains(word);
        let expression = if words.is_empty() {
            "not *".into()
        } else if members.text().is_some() || words.iter().any(is_expression) {
            words.join(" ")
        } else {
            let is_id = |word: &&&str| word.parse::<MinionId>().is_ok();
            let ids = words.iter().filter(is_id).copied().collect::<Vec<_>>().join(",");
            let patterns = (words.iter().filter(|word| !is_id(word))).map(|word| {
                format!("{}{word}", if word.contains(['(', '{', '\\', '|']) { "E@" } else { "" })
            });
            patterns
                .chain((!ids.is_empty()).then(|| format!("L@{ids}")))
                .collect::<Vec<_>>()
                .join(" or ")
        };
        groups.insert(name.name.clone(), expression);
    }
    for (name, expression) in &groups {
        Target::of(Kind::Compound, expression, &groups)
            .map_err(|error| format!("in {name}, {error}"))?;
    }
    Ok(groups)
}
