//! The master's `store: postgres://…` setting.

use std::error::Error;
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

const FORM: &str = "postgres://USER:PASSWORD@HOST/DATABASE";

/// How to connect to PostgreSQL. Neither `Display` nor `Debug` shows the password.
#[derive(Clone, Debug)]
pub struct DatabaseConfig {
    /// The connection settings. If they ask for TLS, the server's certificate is always verified.
    pub settings: Config,
    /// A PEM file of the CAs to trust. `None` trusts the host's CAs.
    pub root_certificates: Option<PathBuf>,
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

impl FromStr for DatabaseConfig {
    type Err = String;

    /// No error quotes the URL, as that may hold a password.
    fn from_str(url: &str) -> Result<Self, String> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(format!("write a URL, as in {FORM}"));
        }
        let (start, query) = url.split_once('?').unwrap_or((url, ""));
        let mut mode = None;
        let mut root_certificates = None;
        let mut rest = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", "disable")) => mode = Some(SslMode::Disable),
                Some(("sslmode", "require" | "verify-ca" | "verify-full")) => {
                    mode = Some(SslMode::Require)
                }
                Some(("sslmode", _)) => {
                    return Err("its sslmode must be verify-full or disable".into());
                }
                Some(("sslrootcert", "system")) => mode = mode.or(Some(SslMode::Require)),
                Some(("sslrootcert", file)) => {
                    root_certificates =
                        Some(percent_decode_str(file).decode_utf8_lossy().into_owned().into())
                }
                Some(("sslcert" | "sslkey", _)) => {
                    return Err("Brine has no client certificates: sign in with a password".into());
                }
                _ => rest.push(pair),
            }
        }
        let wrong = |error: tokio_postgres::Error| {
            let cause = error.source().map(ToString::to_string).unwrap_or_default();
            let cause = match cause.starts_with("unknown option") {
                true => "it has an option that Brine does not know",
                false if cause.starts_with("invalid value") => &cause,
                false => "it is malformed",
            };
            format!("{cause}: write {FORM}, with any of @:/?% in a password as %40 and so on")
        };
        let mut settings: Config = format!("{start}?{}", rest.join("&")).parse().map_err(wrong)?;
        let hosts = settings.get_hosts();
        if hosts.iter().any(|host| matches!(host, Host::Tcp(name) if name.contains('@'))) {
            return Err("write an @ in a password as %40".into());
        }
        if hosts.is_empty() || settings.get_dbname().is_none() {
            return Err(format!("name a host and a database, as in {FORM}"));
        }
        let is_plain = root_certificates.is_none() && hosts.iter().all(is_local);
        settings.ssl_mode(mode.unwrap_or(if is_plain {
            SslMode::Disable
        } else {
            SslMode::Require
        }));
        Ok(Self { settings, root_certificates })
    }
}

impl fmt::Display for DatabaseConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ports = self.settings.get_ports().iter().chain([&5432]).cycle();
        let host = |(host, port): (&Host, &u16)| match host {
            Host::Tcp(name) if name.contains(':') => format!("[{name}]:{port}"),
            Host::Tcp(name) => format!("{name}:{port}"),
            Host::Unix(dir) => dir.display().to_string(),
        };
        let hosts: Vec<String> = self.settings.get_hosts().iter().zip(ports).map(host).collect();
        write!(
            f,
            "postgres://{}/{}",
            hosts.join(","),
            self.settings.get_dbname().unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_database_goes_without_tls_unasked() {
        for (url, mode) in [
            ("postgres://localhost/b", SslMode::Disable),
            ("postgres://u@127.0.0.1,[::1]:5433/b", SslMode::Disable),
            ("postgresql:///b?host=/run/postgresql", SslMode::Disable),
            ("postgres://localhost/b?sslrootcert=/ca.pem", SslMode::Require),
            ("postgres://localhost,db/b", SslMode::Require),
            ("postgres://db/b?sslmode=verify-full&connect_timeout=2", SslMode::Require),
            ("postgres://db/b?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(
                url.parse::<DatabaseConfig>().unwrap().settings.get_ssl_mode(),
                mode,
                "{url}"
            );
        }
    }

    #[test]
    fn a_password_is_never_shown() {
        let good: DatabaseConfig = "postgres://u:hunter2@db/b".parse().unwrap();
        assert_eq!(good.to_string(), "postgres://db:5432/b");
        assert!(!format!("{good:?}").contains("hunter2"));
        for bad in [
            "mysql://u:hunter2@db/b",
            "postgres://u:hunter2@db",
            "postgres://u:hunter2@db:x/b",
            "postgres://u:hunter2@db/b?sslmode=prefer",
            "postgres://u:1?hunter2=a&x@db/b?y=z",
            "postgres://u:a@hunter2@db/b",
        ] {
            assert!(!bad.parse::<DatabaseConfig>().unwrap_err().contains("hunter2"), "{bad}");
        }
    }
}
