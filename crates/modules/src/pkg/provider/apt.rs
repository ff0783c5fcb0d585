//! The package manager of Debian and its derivatives: apt and dpkg.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use brine_exec::{Command, Executor, Failure, Result};
use serde_json::{Map, Value as Json};

use super::versions::comparison;
use super::{Family, Inventory, Locks, Manager, Options, Wanted};

/// Keeps the output in English, and keeps apt and its hooks from asking questions.
const ENVIRONMENT: [(&str, &str); 5] = [
    ("LC_ALL", "C"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("APT_LISTBUGS_FRONTEND", "none"),
    ("APT_LISTCHANGES_FRONTEND", "none"),
    ("NEEDRESTART_MODE", "l"),
];

/// What dpkg prints before it changes anything. From then on it must not be interrupted or run
/// again.
const TRANSACTION_STARTED: &[&str] =
    &["(Reading database", "\nPreparing to ", "\nSetting up ", "\nProcessing triggers"];

pub struct Apt<'a> {
    pub executor: &'a Executor,
    pub locks: &'a Locks,
    pub options: &'a Options,
    /// The host's architecture, once dpkg has been asked.
    pub native: OnceCell<String>,
}

/// What `apt-cache policy` says of one package.
#[derive(Default)]
struct Policy {
    installed: Option<String>,
    candidate: Option<String>,
    /// All versions that apt knows, the newest first.
    versions: Vec<String>,
}

fn command(words: &[&str]) -> Command {
    let command = Command::new(words.iter().copied());
    ENVIRONMENT.into_iter().fold(command, |command, (name, value)| command.env(name, value))
}

impl Apt<'_> {
    /// The start of a command of apt's. Settings are given with `-o`, because an older apt ignores
    /// a setting that it does not know, and would fail on a flag.
    fn apt(&self, program: &str) -> Command {
        let release =
            self.options.fromrepo.iter().map(|name| format!("-oAPT::Default-Release={name}"));
        // Otherwise a name that no package has is taken as a regular expression.
        command(&[program, "-q", "-oAPT::Cmd::Pattern-Only=true"]).args(release)
    }

    fn transact(&self, words: &[&str], targets: &[String]) -> Result<()> {
        let options = self.options;
        let (conffiles, ucf): (&[&str], _) = match options.force_conf_new {
            true => (&["confnew"], "UCF_FORCE_CONFFNEW"),
            false => (&["confold", "confdef"], "UCF_FORCE_CONFFOLD"),
        };
        let command = (self.apt("apt-get").env(ucf, "1"))
            // No pseudo-terminal: apt closes it on exit, which kills daemons that packages start.
            .args(["-y", "-oDpkg::Use-Pty=0"])
            .args(conffiles.iter().map(|choice| format!("-oDpkg::Options::=--force-{choice}")))
            .args(
                options
                    .install_recommends
                    .map(|wanted| format!("-oAPT::Install-Recommends={wanted}")),
            )
            .arg_if(options.skip_verify, "--allow-unauthenticated")
            .arg_if(options.download_only, "--download-only")
            .args(words.iter().copied())
            .args(targets);
        self.locks.run(self.executor, command.transaction(TRANSACTION_STARTED))?.checked().map(drop)
    }

    /// The host's architecture.
    fn native(&self) -> Result<&str> {
        if let Some(native) = self.native.get() {
            return Ok(native);
        }
        let printed = self.executor.check(command(&["dpkg", "--print-architecture"]))?;
        Ok(self.native.get_or_init(|| printed.trim().into()))
    }

    fn policy(&self, name: &str) -> Result<Policy> {
        let text = self.executor.check(self.apt("apt-cache").args(["policy", name]))?;
        Ok(parse_policy(&text, name))
    }

    fn compare(&self, left: &str, operator: &str, right: &str) -> Result<bool> {
        let operator = match operator {
            "<" => "lt",
            ">" => "gt",
            other => other,
        };
        let done =
            self.executor.run(command(&["dpkg", "--compare-versions", left, operator, right]))?;
        if done.code > 1 { Err(done.failure()) } else { Ok(done.code == 0) }
    }

    /// The argument for `apt-get install`. apt takes no comparison, so for one this picks the
    /// newest version that meets it.
    fn target(&self, wanted: &Wanted) -> Result<String> {
        let (name, version) = match wanted {
            Wanted::Latest(target) | Wanted::File(_, target) => return Ok(target.clone()),
            Wanted::Version(name, version) => (name, version),
        };
        let (operator, number) = comparison(version);
        if operator.is_empty() {
            return Ok(format!("{name}={number}"));
        }
        let versions = self.policy(name)?.versions;
        for available in &versions {
            if self.compare(available, operator, number)? {
                return Ok(format!("{name}={available}"));
            }
        }
        let available = if versions.is_empty() { "none".into() } else { versions.join(", ") };
        Err(format!("No version of {name} is {operator} {number}. Available: {available}.").into())
    }
}

fn parse_policy(text: &str, name: &str) -> Policy {
    let mut policy = Policy::default();
    let bare = |name: &str| name.split(':').next().map(String::from);
    // An older apt also lists the packages that the name matches as a regular expression.
    let block = text.lines().skip_while(|line| line.starts_with(' ') || bare(line) != bare(name));
    for line in block.skip(1).take_while(|line| line.starts_with(' ')) {
        let version = |text: &str| (text != "(none)").then(|| text.into());
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Installed:", text] => policy.installed = version(text),
            ["Candidate:", text] => policy.candidate = version(text),
            ["***", text, ..] => policy.versions.push(text.into()),
            [text, _, ..] if line.get(5..).is_some_and(|rest| rest.starts_with(text)) => {
                policy.versions.push(text.into())
            }
            _ => {}
        }
    }
    policy
}

impl Manager for Apt<'_> {
    fn inventory(&self) -> Result<Inventory> {
        let format = "--showformat=${Status} ${Package} ${Version} ${Architecture}\\n";
        let list = self.executor.check(command(&["dpkg-query", "--show", format]))?;
        let native = self.native()?;
        let mut inventory = Inventory::default();
        for line in list.lines() {
            let [_, _, status, name, version, architecture] =
                line.split(' ').collect::<Vec<_>>()[..]
            else {
                continue;
            };
            let group = match status {
                "installed" | "triggers-pending" | "triggers-awaited" => &mut inventory.installed,
                "half-installed" | "unpacked" | "half-configured" => &mut inventory.unfinished,
                "config-files" => &mut inventory.removed,
                _ => continue,
            };
            let is_native = ["all", native].contains(&architecture);
            let name = if is_native { name.into() } else { format!("{name}:{architecture}") };
            group.insert(name, vec![version.into()]);
        }
        Ok(inventory)
    }

    fn refresh(&self) -> Result<Json> {
        let age = || std::fs::metadata("/var/lib/apt/lists").ok()?.modified().ok()?.elapsed().ok();
        let mut sources = Map::new();
        let mut errors = Vec::new();
        if age().is_some_and(|age| age < self.options.cache_valid_time) {
            return Ok(sources.into());
        }
        let text = self
            .locks
            .run(self.executor, command(&["apt-get", "-q", "update"]).streamed())?
            .checked()?;
        for (kind, rest) in text.lines().filter_map(|line| line.split_once(' ')) {
            // A line of a download ends in its size, such as ` [1,234 kB]`.
            let source = rest
                .rsplit_once(" [")
                .filter(|_| rest.ends_with("B]"))
                .map_or(rest, |(source, _)| source);
            let fetched = match kind.split(':').next() {
                Some("Get") => true.into(),
                Some("Hit") => Json::Null,
                Some("Ign" | "Err") => false.into(),
                _ => continue,
            };
            if kind.starts_with("Err") {
                errors.push(source);
            }
            sources.insert(source.into(), fetched);
        }
        if self.options.failhard && !errors.is_empty() {
            let reason = format!("apt cannot fetch {:.1000}.", errors.join(", "));
            return Err(Failure { value: Some(sources.into()), ..reason.into() });
        }
        Ok(sources.into())
    }

    fn candidates(&self, names: &[String]) -> Result<BTreeMap<String, String>> {
        let mut candidates = BTreeMap::new();
        for name in names {
            let Policy { installed, candidate: Some(candidate), .. } = self.policy(name)? else {
                continue;
            };
            let is_new = match installed {
                Some(installed) => self.compare(&installed, "<", &candidate)?,
                None => true,
            };
            if is_new {
                candidates.insert(name.clone(), candidate);
            }
        }
        Ok(candidates)
    }

    fn upgrades(&self) -> Result<BTreeMap<String, String>> {
        let verb = if self.options.dist_upgrade { "dist-upgrade" } else { "upgrade" };
        let printed = self.executor.check(self.apt("apt-get").args(["--just-print", verb]))?;
        let entry = |line: &str| {
            let (name, rest) = line.strip_prefix("Conf ")?.split_once(" (")?;
            Some((name.into(), rest.split(' ').next()?.into()))
        };
        Ok(printed.lines().filter_map(entry).collect())
    }

    fn available(&self, name: &str) -> Result<Vec<String>> {
        Ok(self.policy(name)?.versions)
    }

    fn install(&self, wanted: &[Wanted], held: &BTreeSet<String>) -> Result<()> {
        let targets: Vec<String> =
            wanted.iter().map(|wanted| self.target(wanted)).collect::<Result<_>>()?;
        let is_exact = wanted.iter().any(|wanted| !matches!(wanted, Wanted::Latest(_)));
        let flags = [
            (is_exact, "-oAPT::Get::allow-downgrades=true"),
            (!held.is_empty(), "-oAPT::Get::allow-change-held-packages=true"),
            (self.options.reinstall, "--reinstall"),
            (self.options.only_upgrade, "--only-upgrade"),
            (true, "install"),
        ];
        let words: Vec<&str> =
            flags.into_iter().filter_map(|(wanted, flag)| wanted.then_some(flag)).collect();
        let result = self.transact(&words, &targets);
        // apt drops the hold of a package that it changes, so put it back even after a failure.
        result.and(held.iter().try_for_each(|name| self.set_held(name, true)))
    }

    fn upgrade(&self, names: &[String]) -> Result<()> {
        match names {
            [] if self.options.dist_upgrade => self.transact(&["dist-upgrade"], &[]),
            [] => self.transact(&["upgrade"], &[]),
            _ => self.transact(&["--only-upgrade", "install"], names),
        }
    }

    fn remove(&self, packages: &[Wanted], purge: bool) -> Result<()> {
        let names: Vec<String> = packages.iter().map(|package| package.name().into()).collect();
        self.transact(&[if purge { "purge" } else { "remove" }], &names)
    }

    fn predict_removal(
        &self,
        packages: &[Wanted],
        purge: bool,
    ) -> Result<BTreeMap<String, String>> {
        let simulation =
            self.apt("apt-get").args(["--just-print", if purge { "purge" } else { "remove" }]);
        let printed = self.executor.check(simulation.args(packages.iter().map(Wanted::name)))?;
        let mut changes = BTreeMap::new();
        for line in printed.lines() {
            let mut words = line.split(' ');
            let (name, version) = match (words.next(), words.next()) {
                (Some("Remv" | "Purg"), Some(name)) => (name, None),
                // apt may install a replacement for a package that others depend on.
                (Some("Inst"), Some(name)) => (name, words.find_map(|word| word.strip_prefix('('))),
                _ => continue,
            };
            changes.insert(self.canonical_name(name)?, version.unwrap_or_default().into());
        }
        Ok(changes)
    }

    fn held(&self) -> Result<BTreeSet<String>> {
        let selections = self.executor.check(command(&["dpkg", "--get-selections"]))?;
        let [native, _] = self.native_suffixes()?;
        let names =
            selections.lines().filter_map(|line| line.strip_suffix("\thold")).map(str::trim);
        Ok(names.map(|name| name.trim_end_matches(&native).into()).collect())
    }

    fn held_among(&self, names: &[String]) -> Result<BTreeSet<String>> {
        Ok(self.held()?.into_iter().filter(|name| names.contains(name)).collect())
    }

    fn set_held(&self, name: &str, held: bool) -> Result<()> {
        let mark = self.apt("apt-mark").args([if held { "hold" } else { "unhold" }, name]);
        self.locks.run(self.executor, mark)?.checked().map(drop)
    }

    fn native_suffixes(&self) -> Result<[String; 2]> {
        Ok([format!(":{}", self.native()?), ":all".into()])
    }

    fn family(&self) -> Family {
        Family::Apt
    }
}
