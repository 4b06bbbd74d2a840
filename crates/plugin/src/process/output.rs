//! Drains a provider's pipes, keeping only what would explain its death.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Log;

/// A longer line is handled in pieces.
const MAX_LINE_LEN: u64 = 1 << 20;
/// Go prints every goroutine after some errors; the one at fault comes first.
const MAX_PANIC_LEN: usize = 32 << 10;
const TAIL_LINES: usize = 20;
const TAIL_LINE_LEN: usize = 1000;

/// Gives the first line, which is the handshake.
pub(super) fn watch_stdout(stdout: pipe::Receiver, log: Log) -> oneshot::Receiver<String> {
    let (sender, first_line) = oneshot::channel();
    let mut sender = Some(sender);
    tokio::spawn(for_each_line(stdout, move |line| match sender.take() {
        Some(sender) => drop(sender.send(String::from_utf8_lossy(line).into())),
        None => log.line(line),
    }));
    first_line
}

pub(super) fn watch_stderr(stderr: pipe::Receiver, log: Log) -> Arc<LastWords> {
    let words = Arc::new(LastWords::default());
    let kept = words.clone();
    tokio::spawn(async move {
        let handle = |line: &[u8]| {
            log.line(line);
            kept.note(line);
        };
        for_each_line(stderr, handle).await;
        kept.complete.cancel();
    });
    words
}

async fn for_each_line(pipe: impl AsyncRead + Unpin, mut handle: impl FnMut(&[u8])) {
    let (mut reader, mut line) = (BufReader::new(pipe), Vec::new());
    while let Ok(1..) = (&mut reader).take(MAX_LINE_LEN).read_until(b'\n', &mut line).await {
        handle(line.trim_ascii_end());
        line.clear();
    }
}

/// The end of a process's standard error, without its log records, which can hold secrets.
#[derive(Default)]
pub(super) struct LastWords {
    panic: Mutex<String>,
    tail: Mutex<VecDeque<String>>,
    complete: CancellationToken,
}

impl LastWords {
    fn note(&self, line: &[u8]) {
        if line.starts_with(b"{") {
            return;
        }
        let line = String::from_utf8_lossy(line);
        let mut panic = self.panic.lock();
        if (!panic.is_empty() || opens_panic(&line)) && panic.len() < MAX_PANIC_LEN {
            panic.extend([&line[..line.floor_char_boundary(MAX_PANIC_LEN)], "\n"]);
        }
        let mut tail = self.tail.lock();
        if tail.len() == TAIL_LINES {
            tail.pop_front();
        }
        tail.push_back(line[..line.floor_char_boundary(TAIL_LINE_LEN)].into());
    }

    pub(super) async fn complete(&self) {
        self.complete.cancelled().await;
    }

    pub(super) fn panic(&self) -> Option<String> {
        Some(self.panic.lock().trim_end().to_owned()).filter(|text| !text.is_empty())
    }

    pub(super) fn tail(&self) -> String {
        self.tail.lock().make_contiguous().join("\n")
    }
}

/// Knows the reports of Go's runtime and of Rust's.
fn opens_panic(line: &str) -> bool {
    ["panic: ", "fatal error: ", "SIGSEGV: ", "SIGABRT: "]
        .iter()
        .any(|start| line.starts_with(start))
        || (line.starts_with("thread '") && line.contains(" panicked at "))
}
