//! A program in a pseudo-terminal, and the screen that it draws.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::process::ExitStatus;

use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};
use tokio::process::{Child, Command};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::support::{PATIENCE, soon};

pub const ENTER: &str = "\r";
pub const ESC: &str = "\x1b";
pub const SHIFT_TAB: &str = "\x1b[Z";

pub struct Pty {
    pub child: Child,
    pub parser: vt100::Parser,
    /// All that the program has written.
    pub bytes: Vec<u8>,
    keyboard: File,
    output: UnboundedReceiver<Vec<u8>>,
    device: File,
}

impl Pty {
    #[allow(unsafe_code)]
    pub fn run(mut command: Command) -> Self {
        let size = Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 };
        let pair = openpty(&size, None).unwrap();
        // Unlike the originals, copies are not inherited.
        let [keyboard, device] =
            [pair.master, pair.slave].map(|it| File::from(it.try_clone().unwrap()));
        let end = || device.try_clone().unwrap();
        command.stdin(end()).stdout(end()).stderr(end()).kill_on_drop(true);
        // SAFETY: `setsid` is async-signal-safe. It parts the child from the developer's terminal.
        unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) };
        let (chunks, output) = unbounded_channel();
        let mut screen = keyboard.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut chunk)
                && chunks.send(chunk[..length].to_vec()).is_ok()
            {}
        });
        let [rows, columns] = [size.ws_row, size.ws_col].map(|it| NonZeroU16::new(it).unwrap());
        let child = command.spawn().unwrap();
        let parser = vt100::Parser::new(rows, columns, 0);
        Self { child, parser, bytes: vec![], keyboard, output, device }
    }

    /// `beehive` in `folder`, with the terminal as its controlling one, which a hidden prompt needs.
    #[cfg(target_os = "linux")]
    pub fn shell(
        computer: &crate::support::Computer,
        folder: &std::path::Path,
        args: &[&str],
    ) -> Self {
        let mut command = Command::new("/bin/sh");
        // A session's leader gets the first terminal that it opens.
        command.args(["-c", r#"exec "$@" < "$(tty)""#, "sh", crate::support::BEEHIVE]).args(args);
        command.env_clear().envs(computer.env.clone()).current_dir(folder);
        Self::run(command)
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn paste(&mut self, text: &str) {
        self.press(&format!("\x1b[200~{text}\x1b[201~"));
    }

    /// Waits for `text`, and then presses `keys`.
    pub async fn at(&mut self, text: &str, keys: &str) {
        self.sees(text).await;
        self.press(keys);
    }

    pub async fn sees(&mut self, text: &str) {
        self.until(text, |screen| screen.contents().contains(text)).await;
    }

    pub async fn until(&mut self, what: &str, is_so: impl Fn(&vt100::Screen) -> bool) {
        let give_up = tokio::time::Instant::now() + PATIENCE;
        while !is_so(self.parser.screen()) {
            let Ok(Some(chunk)) = tokio::time::timeout_at(give_up, self.output.recv()).await else {
                panic!("never seen: {what}\n{}", self.parser.screen().contents());
            };
            self.parser.process(&chunk);
            self.bytes.extend(chunk);
        }
    }

    /// Waits for the program to end and leave the terminal as it found it.
    pub async fn ends(&mut self) -> ExitStatus {
        let is_restored = |screen: &vt100::Screen| {
            let has_mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
            !(screen.alternate_screen()
                || screen.hide_cursor()
                || screen.bracketed_paste()
                || has_mouse)
        };
        self.until("the terminal restored", is_restored).await;
        let status = soon("the end", self.child.wait()).await.unwrap();
        let flags = tcgetattr(&self.device).unwrap().local_flags;
        assert!(flags.contains(LocalFlags::ECHO | LocalFlags::ICANON));
        status
    }

    pub fn has_written(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.bytes).contains(text)
    }
}
