//! What the database's errors mean for the master, and what the operator can do about them.

use std::error::Error;

use tokio_postgres::error::SqlState;

use super::Database;
use crate::StoreError;

/// The certificates that PostgreSQL's manual shows have the host only as their common name, and
/// are either marked as a CA or of X.509 version 1. libpq takes those, and rustls does not.
const CERTIFICATE: &str = "the server's certificate must have the URL's host in its \
    subjectAltName (a CN is not enough), be of X.509 version 3, and not be a CA's. To make one: \
    `openssl req -x509 -nodes -days 365 -out server.crt -keyout server.key -subj /CN=HOST -addext \
    subjectAltName=DNS:HOST -addext basicConstraints=CA:FALSE`, with IP: in place of DNS: for an \
    address. Then name server.crt, or the CA that has signed it, with ?sslrootcert=FILE";

/// Text to look for in the libraries' errors from before a session exists, each with its advice.
/// The first match is used.
const ADVICE: [(&str, &str); 9] = [
    ("UnknownIssuer", "name the CA that has signed its certificate with ?sslrootcert=FILE"),
    ("BadSignature", "name the CA that has signed its certificate with ?sslrootcert=FILE"),
    ("certificate expired", "renew the server's certificate, or set this host's clock"),
    ("certificate not valid yet", "set this host's clock, or the server's"),
    ("invalid peer certificate", CERTIFICATE),
    ("ProtocolVersion", "Brine needs TLS 1.3: raise the server's ssl_max_protocol_version"),
    ("peer is incompatible", "Brine needs TLS 1.3: raise the server's ssl_max_protocol_version"),
    (
        "does not support TLS",
        "switch its ssl on, or add ?sslmode=disable on a network that you trust",
    ),
    ("password missing", "put a password in the URL, or in PGPASSWORD"),
];

/// The SQLSTATEs of broken connections, too many of them, a shutdown, a fail-over, and a lock that
/// was not granted in time.
const TRANSIENT: [&str; 5] = ["08", "25", "533", "55P03", "57"];
/// PgBouncer reports everything as a broken connection, even these.
const POOLER_REFUSALS: [&str; 4] =
    ["authentication failed", "no such database", "no such user", "unsupported startup parameter"];

impl Database {
    pub(crate) fn unavailable(&self, cause: impl ToString) -> StoreError {
        StoreError::Unavailable { location: self.location.clone(), cause: cause.to_string() }
    }

    pub(super) fn refused(&self, cause: String) -> StoreError {
        StoreError::Refused { location: self.location.clone(), cause }
    }

    pub(super) fn classify(&self, error: tokio_postgres::Error) -> StoreError {
        let Some(db_error) = error.as_db_error() else {
            let chain = std::iter::successors(Some(&error as &dyn Error), |it| (*it).source());
            let cause = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
            return match ADVICE.iter().find(|(words, _)| cause.contains(words)) {
                Some((_, advice)) => self.refused(format!("{cause}; {advice}")),
                None => self.unavailable(cause),
            };
        };
        let code = db_error.code();
        let cause = db_error.message();
        let is_transient = TRANSIENT.iter().any(|start| code.code().starts_with(start))
            && !POOLER_REFUSALS.iter().any(|words| cause.contains(words));
        match code {
            _ if is_transient => self.unavailable(cause),
            &SqlState::T_R_SERIALIZATION_FAILURE => StoreError::Behind,
            _ => self.refused(cause.into()),
        }
    }
}
