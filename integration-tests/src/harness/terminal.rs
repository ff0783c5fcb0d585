//! Runs a program on a real terminal, and shows what a person would see there.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use nix::fcntl::OFlag;
use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};

use super::{Background, until, until_some};

const ROWS: u16 = 100;
const COLUMNS: u16 = 80;

pub struct Terminal {
    child: Child,
    written: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        // Both ends close on exec from the start, or another test's child could hold them open.
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        let mut options = File::options();
        let slave = options
            .read(true)
            .write(true)
            .custom_flags(OFlag::O_NOCTTY.bits())
            .open(ptsname_r(&master).unwrap())
            .unwrap();
        let mut resize = Command::new("stty");
        resize.args(["rows", &ROWS.to_string(), "cols", &COLUMNS.to_string()]);
        Background::with_stdin(&mut resize, slave.try_clone().unwrap()).finish().exits(0);
        command.env("TERM", "xterm").stdout(slave.try_clone().unwrap()).stderr(slave);
        let (child, written) = (command.spawn().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let (mut master, sink) = (master, written.clone());
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = master.read(&mut buffer) {
                sink.lock().unwrap().extend(&buffer[..count]);
            }
        });
        Self { child, written, reader: Some(reader) }
    }

    fn render<T>(&self, look: impl FnOnce(&vt100::Screen) -> T) -> T {
        let mut parser = vt100::Parser::new(ROWS, COLUMNS, 0);
        parser.process(&self.written.lock().unwrap());
        look(parser.screen())
    }

    pub fn screen(&self) -> String {
        self.render(|screen| {
            screen.rows(0, COLUMNS).map(|row| row.trim_end().to_owned() + "\n").collect::<String>()
        })
        .trim_end()
        .into()
    }

    pub fn has_colour(&self) -> bool {
        let cells = (0..ROWS).flat_map(|row| (0..COLUMNS).map(move |column| (row, column)));
        self.render(|screen| {
            cells
                .filter_map(|(row, column)| screen.cell(row, column))
                .any(|cell| cell.fgcolor() != vt100::Color::Default)
        })
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        until(&format!("the screen shows {text:?}"), || self.screen().contains(text));
    }

    /// Waits for the program to end, and returns its exit code.
    #[track_caller]
    pub fn finish(&mut self) -> Option<i32> {
        let status = until_some("the program ends", || self.child.try_wait().unwrap());
        self.reader.take().map(JoinHandle::join);
        status.code()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the screen:\n{}", self.screen());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
