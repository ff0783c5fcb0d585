//! The CLI's errors, and the exit status that each one gives.

use std::io;

use brine_config::ConfigError;
use brine_messages::v1::error::Kind;
use brine_proto::client::ClientError;
use brine_sys::files::FileError;

/// The exit statuses. Scripts rely on these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// A run did not succeed, or the command itself failed.
    Failed = 1,
    /// No minion or key matched.
    NoMatch = 2,
    Usage = 64,
    /// The master could not be reached, or could not take the request. Nothing was submitted.
    NoMaster = 69,
    /// The master went away during the request, so a job may still run.
    MasterAway = 75,
    NotAllowed = 77,
    Config = 78,
    Interrupted = 130,
    /// What a shell shows for a program that died of SIGPIPE.
    PipeClosed = 141,
}

#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    /// The message for stderr. It is empty if the failure has already been printed.
    pub message: String,
}

impl Failure {
    pub fn new(exit: Exit, message: impl ToString) -> Self {
        Self { exit, message: message.to_string() }
    }

    pub fn usage(message: impl ToString) -> Self {
        Self::new(Exit::Usage, message)
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        Self::new(if error.is_forbidden() { Exit::NotAllowed } else { Exit::Config }, error)
    }
}

impl From<ClientError> for Failure {
    fn from(error: ClientError) -> Self {
        let exit = match &error {
            ClientError::NoMaster { .. } => {
                return Self::new(
                    Exit::NoMaster,
                    format!(
                        "{error}\nStart one with `brine master`, or name its config folder with -c."
                    ),
                );
            }
            ClientError::Disconnected => Exit::NoMaster,
            ClientError::NotAllowed { .. } => Exit::NotAllowed,
            ClientError::Away { .. } | ClientError::BadReply(_) => Exit::MasterAway,
            ClientError::Refused(refusal) => match refusal.kind() {
                Kind::Invalid | Kind::Conflict => Exit::Usage,
                Kind::NotFound => Exit::Failed,
                Kind::NoMatch | Kind::Stale => Exit::NoMatch,
                Kind::NotAllowed => Exit::NotAllowed,
                Kind::Unavailable => Exit::NoMaster,
                Kind::InDoubt => Exit::MasterAway,
            },
        };
        Self::new(exit, error)
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Self {
        Self::new(Exit::Failed, error)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::new(Exit::PipeClosed, ""),
            _ => Self::new(Exit::Failed, error),
        }
    }
}
