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

use super::{Installed, Trouble};
use crate::args::BootstrapArgs;
use crate::shell::quote;

/// Any login shell reads this in the same way.
const REMOTE_COMMAND: &str = r#"sh -c 'read -r script; eval "$script"'"#;
const LAST_LINE: &str = "brine-bootstrap-status=";
/// ssh takes the first value that it gets for each, so the operator's own come before these.
const OPTIONS: [&str; 4] =
    ["BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=10", "ServerAliveCountMax=3"];
const LONGEST: Duration = Duration::from_secs(15 * 60);
/// Of each stream, from its end.
const KEPT: usize = 16 * 1024;

pub struct Install {
    pub binary: Vec<u8>,
    /// `None` for the address from which the host sees the connection come.
    pub master: Option<MasterAddress>,
    pub port: u16,
}

impl Install {
    /// One line. `printf` is built into the shell, so the token is on no command line.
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
            // /tmp may not allow programs to run.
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
            r#"sudo=; [ "$(id -u)" = 0 ] || sudo='sudo -n'; $sudo sh -c {} sh "${{SSH_CONNECTION%% *}}"; printf '\n{LAST_LINE}%s\n' $?"#,
            quote(&as_root.join("; "))
        )
    }

    pub async fn run(
        &self,
        host: &str,
        token: &str,
        args: &BootstrapArgs,
    ) -> Result<Installed, Trouble> {
        let mut command = Command::new("ssh");
        command.args(args.port.map(|port| format!("-p{port}")));
        args.identity.iter().for_each(|file| _ = command.arg("-i").arg(file));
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
            .map_err(|error| Trouble::Connection(format!("cannot start ssh: {error}")))?;

        let (stdin, mut stdout, mut stderr) =
            (ssh.stdin.take(), ssh.stdout.take(), ssh.stderr.take());
        let (mut printed, mut errors) = (Vec::new(), Vec::new());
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
                // A ControlPersist master or a ProxyCommand can hold the pipes long after.
                status = ssh.wait() => {
                    let _ = timeout(Duration::from_millis(500), streams).await;
                    status
                }
            }
        };
        match timeout(LONGEST, exchange).await {
            Ok(Ok(status)) => judge(
                status.code(),
                &String::from_utf8_lossy(&printed),
                &String::from_utf8_lossy(&errors),
            ),
            Ok(Err(error)) => Err(Trouble::Connection(format!("cannot wait for ssh: {error}"))),
            Err(_) => Err(Trouble::Connection(
                "ssh has not ended in 15 minutes, so how far the install got is unknown".into(),
            )),
        }
    }
}

async fn collect(stream: &mut Option<impl AsyncRead + Unpin>, kept: &mut Vec<u8>) -> Option<()> {
    let (stream, mut buffer) = (stream.as_mut()?, [0; 4096]);
    while let Ok(count @ 1..) = stream.read(&mut buffer).await {
        kept.extend(&buffer[..count]);
        kept.drain(..kept.len().saturating_sub(KEPT));
    }
    Some(())
}

fn last_words(text: &str) -> String {
    let lines: Vec<&str> = text
        .lines()
        .map(|line| line.trim().trim_start_matches("error: "))
        .filter(|line| !line.is_empty())
        .collect();
    format!("{:.1000}", lines[lines.len().saturating_sub(4)..].join(" "))
}

/// `code` is that of ssh, which is 255 for a failure of its own.
fn judge(code: Option<i32>, stdout: &str, stderr: &str) -> Result<Installed, Trouble> {
    let status =
        stdout.lines().rev().find_map(|line| line.strip_prefix(LAST_LINE)?.parse::<u8>().ok());
    let words = last_words(stderr);
    Err(match (status, code) {
        (Some(0), _) => match stdout
            .lines()
            .rev()
            .find_map(|line| serde_json::from_str(&line[line.find('{')?..]).ok())
        {
            Some(installed) => return Ok(installed),
            None => Trouble::Remote(
                "the installer did not name its minion: is --binary a Brine?".into(),
            ),
        },
        (Some(status), _) => Trouble::Remote(format!("{words} (exit status {status})")),
        (None, Some(code @ 0..255)) => Trouble::Remote(format!(
            "the login shell did not run the installer: {words}{} (exit status {code})",
            last_words(stdout)
        )),
        (None, _) => {
            let advice = match words.contains("Host key verification failed") {
                true => " For new hosts, add -o StrictHostKeyChecking=accept-new.",
                false => "",
            };
            Trouble::Connection(format!("the SSH connection failed or broke, so nothing is known of the install. {words}{advice}").trim().into())
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hosts_own_word_makes_a_remote_failure() {
        let status = |code, stdout: &str| {
            judge(code, stdout, "").map_or_else(|trouble| trouble.parts().0, |_| "installed")
        };
        let report = r#"{"id": "a", "fingerprint": "b"}"#;
        assert_eq!(status(Some(255), report), "ssh_failed");
        assert_eq!(status(None, ""), "ssh_failed");
        assert_eq!(status(Some(0), &format!("{LAST_LINE}255")), "install_failed");
        assert_eq!(status(Some(1), "This account is currently not available."), "install_failed");
        assert_eq!(status(Some(255), &format!("Welcome!{report}\n{LAST_LINE}0")), "installed");
    }
}
