//! A real OpenSSH server on loopback, with one user who exists only for it.
//!
//! The server runs in a user namespace with its own `/etc/passwd`, so that it needs no privileges and
//! can check a password. It is started for each connection, as by inetd, so that no port is guessed.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use tempfile::TempDir;

use crate::{Tools, skip};

pub const USER: &str = "tester";
pub const PASSWORD: &str = "correct horse";
const PASSWORD_HASH: &str = "$6$purlin$bBbdZ/4XXQILWQ2Hy7wbHBDl1a2uEZqPUd8tE13L8nao0p7Y8FKti11IvaPWN4Yl2xFl8HpVx5iqgCRusaqfQ.";

const ENTER_NAMESPACE: &str = r#"
for name in passwd shadow group; do mount --bind "$name" "/etc/$name" || exit; done
exec unshare --map-user=1000 --map-group=1000 "$@"
"#;

/// Its folder holds the host keys `host_ed25519` and `host_ecdsa`, the authority `ca`, which it trusts
/// to sign users' keys, and the user's `home`.
pub struct Sshd {
    folder: TempDir,
    keygen: PathBuf,
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    connections: AtomicUsize,
    stopped: AtomicBool,
}

impl Sshd {
    /// `None` if the test should be skipped.
    pub fn start() -> Option<Self> {
        let tools = Tools::find()?;
        let (sshd, unshare) = (tools.program("sshd")?, tools.program("unshare")?);
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            folder: TempDir::new().unwrap(),
            keygen: tools.program("ssh-keygen")?,
            port: listener.local_addr().unwrap().port(),
            shared: Arc::default(),
        };
        server.furnish();

        let (folder, shared) = (server.folder.path().to_owned(), server.shared.clone());
        let command = move |mode: &str| {
            let mut command = Command::new(&unshare);
            command.args(["--map-root-user", "--mount", "sh", "-c", ENTER_NAMESPACE, "sh"]);
            command.arg(&sshd).args([mode, "-e", "-f"]).arg(folder.join("config"));
            command.current_dir(&folder);
            command
        };
        let check = command("-t").output().unwrap();
        if !check.status.success() {
            return skip(&format!("sshd cannot run: {}", String::from_utf8_lossy(&check.stderr)));
        }
        let log = File::create(server.path("log")).unwrap();
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !shared.stopped.load(SeqCst))
            {
                shared.connections.fetch_add(1, SeqCst);
                stream.set_nodelay(true).unwrap();
                let socket = OwnedFd::from(stream);
                let mut command = command("-i");
                command
                    .stdin(socket.try_clone().unwrap())
                    .stdout(socket)
                    .stderr(log.try_clone().unwrap());
                if let Ok(mut session) = command.spawn() {
                    thread::spawn(move || session.wait());
                }
            }
        });
        Some(server)
    }

    fn furnish(&self) {
        let home = self.path("home");
        fs::create_dir(&home).unwrap();
        self.write("passwd", &format!("{USER}:x:1000:1000::{}:/bin/sh\n", home.display()));
        self.write("shadow", &format!("{USER}:{PASSWORD_HASH}:20000:0:99999:7:::\n"));
        self.write("group", &format!("{USER}:x:1000:\n"));
        self.write("authorized_keys", "");
        for (name, kind) in
            [("host_ed25519", "ed25519"), ("host_ecdsa", "ecdsa"), ("ca", "ed25519")]
        {
            self.keygen(&["-t", kind, "-f", name]);
        }
        self.configure("");
    }

    /// Sets lines of `sshd_config` for the next connections. `@` stands for the server's folder.
    pub fn configure(&self, settings: &str) {
        let defaults = "HostKey @/host_ed25519\nHostKey @/host_ecdsa\nTrustedUserCAKeys @/ca.pub\n\
                        AuthorizedKeysFile @/authorized_keys\nStrictModes no\nPermitOpen 127.0.0.1:*\n";
        let folder = format!(" {}/", self.folder.path().display());
        self.write("config", &format!("{settings}\n{defaults}").replace(" @/", &folder));
    }

    /// Runs `ssh-keygen` in the server's folder. Keys get no passphrase unless `arguments` give one.
    pub fn keygen(&self, arguments: &[&str]) {
        let mut command = Command::new(&self.keygen);
        command.args(["-q", "-N", ""]).args(arguments).current_dir(self.folder.path());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Lets the user log in with a public key.
    pub fn authorize(&self, public_key: &str) {
        self.write("authorized_keys", &(self.read("authorized_keys") + public_key));
    }

    pub fn connections(&self) -> usize {
        self.shared.connections.load(SeqCst)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("sshd logged:\n{}", fs::read_to_string(self.path("log")).unwrap_or_default());
        }
        self.shared.stopped.store(true, SeqCst);
        // Wakes the listener.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
