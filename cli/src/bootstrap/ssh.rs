//! Installs a minion in one SSH connection.
//!
//! The script, the token and the binary all go through stdin. The script's last act is to print
//! how the install ended. If that line does not arrive, it is the connection that has failed.

use std::process::Stdio;
use std::time::Duration;

use brine_config::MasterAddress;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::time::timeout;

use super::{EnrolError, Installed};
use crate::args::BootstrapArgs;
use crate::shell::quote;

/// Reads the script from stdin. It is so simple that any login shell runs it in the same way.
const REMOTE_COMMAND: &str = r#"sh -c 'read -r script; eval "$script"'"#;
/// Begins the script's last line of output, which ends with the installer's exit status.
const STATUS_PREFIX: &str = "brine-bootstrap-status=";
/// Defaults for ssh. It uses the first value that it gets for an option, so the operator's own
/// options are passed before these.
const OPTIONS: [&str; 4] =
    ["BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=10", "ServerAliveCountMax=3"];
const SSH_TIMEOUT: Duration = Duration::from_secs(15 * 60);
/// How many bytes are kept of the end of ssh's stdout, and of its stderr.
const MAX_KEPT_BYTES: usize = 16 * 1024;

pub struct Install {
    pub binary: Vec<u8>,
    /// The master's address. `None` uses the address from which the host sees the SSH connection
    /// come.
    pub master: Option<MasterAddress>,
    pub port: u16,
}

impl Install {
    /// The install script, on one line. `printf` is built into the shell, so the token never
    /// appears in the host's process list.
    fn script(&self, args: &BootstrapArgs) -> String {
        let master = self
            .master
            .as_ref()
            .map_or(format!(r#""[$1]:{}""#, self.port), |master| quote(&master.to_string()));
        let id =
            args.id.as_ref().map(|id| format!("--id={}", quote(id.as_str()))).unwrap_or_default();
        let flag = if args.master.is_some() { "--master" } else { "--default-master" };
        let as_root = [
            "set -e",
            "read -r token",
            // Not /tmp, which may be mounted noexec.
            "mkdir -p /usr/local/bin",
            "copy=$(mktemp /usr/local/bin/.brine.XXXXXX)",
            r#"trap 'rm -f "$copy"' EXIT"#,
            "trap 'exit 1' HUP PIPE TERM",
            r#"cat >"$copy""#,
            &format!(
                r#"[ "$(wc -c <"$copy")" -eq {} ] || {{ echo 'the binary arrived cut short' >&2; exit 1; }}"#,
                self.binary.len()
            ),
            r#"chmod 700 "$copy""#,
            r#""$copy" --version >/dev/null || { echo "this binary does not run on this $(uname -m) host: name another with --binary" >&2; exit 1; }"#,
            &format!(
                r#"printf '%s\n' "$token" | "$copy" service install minion --out=jsonl --token=- {flag}={master} {id}"#
            ),
        ];
        format!(
            r#"sudo=; [ "$(id -u)" = 0 ] || sudo='sudo -n'; $sudo sh -c {} sh "${{SSH_CONNECTION%% *}}"; printf '\n{STATUS_PREFIX}%s\n' $?"#,
            quote(&as_root.join("; "))
        )
    }

    pub async fn run(
        &self,
        host: &str,
        token: &str,
        args: &BootstrapArgs,
    ) -> Result<Installed, EnrolError> {
        let mut command = Command::new("ssh");
        command.args(args.port.map(|port| format!("-p{port}")));
        if let Some(file) = &args.identity {
            command.arg("-i").arg(file);
        }
        command.args(
            args.ssh_options
                .iter()
                .map(String::as_str)
                .chain(OPTIONS)
                .flat_map(|option| ["-o", option]),
        );
        command.args(["-T", "--", host, REMOTE_COMMAND]).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut ssh = command
            .spawn()
            .map_err(|error| EnrolError::Connection(format!("cannot start ssh: {error}")))?;

        let stdin = ssh.stdin.take();
        let mut stdout = ssh.stdout.take();
        let mut stderr = ssh.stderr.take();
        let mut printed = Vec::new();
        let mut errors = Vec::new();
        let exchange = async {
            let send = async {
                let mut stdin = stdin?;
                stdin
                    .write_all(format!("{}\n{token}\n", self.script(args)).as_bytes())
                    .await
                    .ok()?;
                stdin.write_all(&self.binary).await.ok()
            };
            let streams = async {
                tokio::join!(
                    send,
                    collect(&mut stdout, &mut printed),
                    collect(&mut stderr, &mut errors)
                )
            };
            let mut streams = std::pin::pin!(streams);
            tokio::select! {
                _ = &mut streams => ssh.wait().await,
                // A ControlPersist master or a ProxyCommand can hold the pipes open long after ssh
                // has exited.
                status = ssh.wait() => {
                    let _ = timeout(Duration::from_millis(500), streams).await;
                    status
                }
            }
        };
        match timeout(SSH_TIMEOUT, exchange).await {
            Ok(Ok(status)) => interpret(
                status.code(),
                &String::from_utf8_lossy(&printed),
                &String::from_utf8_lossy(&errors),
            ),
            Ok(Err(error)) => Err(EnrolError::Connection(format!("cannot wait for ssh: {error}"))),
            Err(_) => Err(EnrolError::Connection(
                "ssh has not ended in 15 minutes, so how far the install got is unknown".into(),
            )),
        }
    }
}

/// Reads a stream to its end, and keeps only the last [`MAX_KEPT_BYTES`] bytes.
async fn collect(stream: &mut Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) -> Option<()> {
    let stream = stream.as_mut()?;
    let mut buffer = [0; 4096];
    while let Ok(count @ 1..) = stream.read(&mut buffer).await {
        kept.extend(&buffer[..count]);
        kept.drain(..kept.len().saturating_sub(MAX_KEPT_BYTES));
    }
    Some(())
}

/// The last few lines of an output, joined into one line for an error message.
fn last_lines(text: &str) -> String {
    let lines: Vec<&str> = text
        .lines()
        .map(|line| line.trim().trim_start_matches("error: "))
        .filter(|line| !line.is_empty())
        .collect();
    format!("{:.1000}", lines[lines.len().saturating_sub(4)..].join(" "))
}

/// Decides how the install ended. `code` is the exit code of ssh, which is 255 if ssh itself
/// failed.
fn interpret(code: Option<i32>, stdout: &str, stderr: &str) -> Result<Installed, EnrolError> {
    let status =
        stdout.lines().rev().find_map(|line| line.strip_prefix(STATUS_PREFIX)?.parse::<u8>().ok());
    let stderr_tail = last_lines(stderr);
    Err(match (status, code) {
        (Some(0), _) => match stdout
            .lines()
            .rev()
            .find_map(|line| serde_json::from_str(&line[line.find('{')?..]).ok())
        {
            Some(installed) => return Ok(installed),
            None => EnrolError::Remote(
                "the installer did not name its minion: is --binary a Brine?".into(),
            ),
        },
        (Some(status), _) => EnrolError::Remote(format!("{stderr_tail} (exit status {status})")),
        (None, Some(code @ 0..255)) => EnrolError::Remote(format!(
            "the login shell did not run the installer: {stderr_tail}{} (exit status {code})",
            last_lines(stdout)
        )),
        (None, _) => {
            let advice = match stderr_tail.contains("Host key verification failed") {
                true => " For new hosts, add -o StrictHostKeyChecking=accept-new.",
                false => "",
            };
            EnrolError::Connection(format!("the SSH connection failed or broke, so nothing is known of the install. {stderr_tail}{advice}").trim().into())
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hosts_own_word_makes_a_remote_failure() {
        let status = |code, stdout: &str| {
            interpret(code, stdout, "")
                .map_or_else(|error| error.status_and_reason().0, |_| "installed")
        };
        let report = r#"{"id": "a", "fingerprint": "b"}"#;
        assert_eq!(status(Some(255), report), "ssh_failed");
        assert_eq!(status(None, ""), "ssh_failed");
        assert_eq!(status(Some(0), &format!("{STATUS_PREFIX}255")), "install_failed");
        assert_eq!(status(Some(1), "This account is currently not available."), "install_failed");
        assert_eq!(status(Some(255), &format!("Welcome!{report}\n{STATUS_PREFIX}0")), "installed");
    }
}
