//! The standard streams.

use std::io::{self, BufRead, IsTerminal, Write};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use tokio_util::sync::CancellationToken;

static OUTPUT_LOST: AtomicBool = AtomicBool::new(false);

/// The terminal's settings while echo is off.
static SAVED_MODE: Mutex<Option<libc::termios>> = Mutex::new(None);

/// Standard output that never fails, so that a reader who leaves cannot stop an apply half way.
pub(crate) struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut stream = io::stdout().lock();
        if let Err(error) = stream.write_all(bytes).and_then(|()| stream.flush()) {
            let reader_left = error.kind() == io::ErrorKind::BrokenPipe;
            if !reader_left && !OUTPUT_LOST.swap(true, Ordering::Relaxed) {
                err(&format!("Error: Cannot write to standard output: {error}\n"));
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn out(text: impl AsRef<[u8]>) {
    let _ = Stdout.write(text.as_ref());
}

pub(crate) fn err(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Whether output that someone wanted could not be written, as on a full disk.
pub(crate) fn output_was_lost() -> bool {
    OUTPUT_LOST.load(Ordering::Relaxed)
}

/// The columns of standard output, if it is a terminal.
pub(crate) fn width() -> Option<usize> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request writes one `winsize`, and is given one.
    let status = unsafe { libc::ioctl(libc::STDOUT_FILENO, libc::TIOCGWINSZ, &mut size) };
    (status == 0 && size.ws_col > 0).then_some(size.ws_col.into())
}

/// Runs `read`, which blocks on standard input, and gives up on it when `cancel` fires.
pub(crate) fn until_cancelled<T: Send + 'static>(
    cancel: &CancellationToken,
    read: fn() -> Option<T>,
) -> Option<T> {
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || sender.send(read())).ok()?;
    while !cancel.is_cancelled() {
        match receiver.recv_timeout(Duration::from_millis(50)) {
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            answer => return answer.ok().flatten(),
        }
    }
    None
}

/// The next line without its ending, or `None` at the end of input.
pub(crate) fn read_line() -> Option<String> {
    io::stdin().lock().lines().next()?.ok()
}

/// Hides what is typed until `restore` is called.
pub(crate) fn hide_input() {
    if !io::stdin().is_terminal() {
        return;
    }
    let mut mode = MaybeUninit::uninit();
    // SAFETY: `tcgetattr` fills `mode` when it succeeds, and `tcsetattr` only reads it.
    unsafe {
        if libc::tcgetattr(libc::STDIN_FILENO, mode.as_mut_ptr()) == 0
            && let Ok(mut saved) = SAVED_MODE.lock()
        {
            let mut mode = *saved.insert(mode.assume_init());
            mode.c_lflag &= !libc::ECHO;
            libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &mode);
        }
    }
}

pub(crate) fn restore() {
    if let Some(mode) = SAVED_MODE.lock().ok().and_then(|mut saved| saved.take()) {
        // SAFETY: `mode` came from `tcgetattr`, and is only read.
        unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &mode) };
    }
}
