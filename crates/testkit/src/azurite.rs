//! Azurite, Microsoft's emulator of Blob Storage, which checks keys and shared access signatures.

use std::sync::OnceLock;

use crate::daemon::{Daemon, forward};
use crate::server::Server;

pub const ACCOUNT: &str = "devstoreaccount1";
pub const CONTAINER: &str = "states";
/// The emulator's published key.
pub const KEY: &str =
    "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";
/// Signed with [`KEY`], for everything.
pub const SAS: &str = "sv=2020-10-02&ss=b&srt=sco&sp=rwdlac&se=2999-01-01T00%3A00%3A00Z&sig=%2BfIwDA1GPpkm5wk40Zu1kd%2BTBei2MeGg66UzPCVnhLs%3D";
/// The one bearer token that is accepted.
pub const TOKEN: &str = "storage-token";

/// It has one container.
pub struct Azurite(Daemon);

impl Azurite {
    /// One for all tests, which keep apart by names. `None` if the test should be skipped.
    pub fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Option<Azurite>> = OnceLock::new();
        let start = || {
            let line = "azurite-blob --blobHost 127.0.0.1 --blobPort PORT --inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent";
            let daemon = Daemon::start(line, &[], |_| {})?;
            daemon.ask("PUT", &format!("/{ACCOUNT}/{CONTAINER}?restype=container&{SAS}"), &[], b"");
            Some(Self(daemon))
        };
        SHARED.get_or_init(start).as_ref()
    }

    /// A server that, as the HTTPS proxy, puts the emulator at the account's public address.
    pub fn front(&self) -> Server {
        let (server, port) = (Server::start(), self.0.port);
        server.handle("/", move |request| {
            let mut request = request.clone();
            // The emulator takes tokens only over TLS of its own.
            if request.header("authorization") == format!("Bearer {TOKEN}") {
                request.headers.remove("authorization");
                request.query = format!("{SAS}&{}", request.query);
            }
            request.header("host").contains(".blob.").then(|| forward(port, &request))
        });
        server
    }

    /// Changes one of a blob's components, such as `lease` or `metadata`.
    pub fn put(&self, blob: &str, component: &str, headers: &[(&str, &str)]) {
        let target = format!("/{ACCOUNT}/{CONTAINER}/{blob}?comp={component}&{SAS}");
        self.0.ask("PUT", &target, headers, b"");
    }

    /// The XML that lists the blobs with this prefix, with their snapshots and metadata.
    pub fn list(&self, prefix: &str) -> String {
        let target = format!(
            "/{ACCOUNT}/{CONTAINER}?restype=container&comp=list&include=snapshots,metadata&prefix={prefix}&{SAS}"
        );
        String::from_utf8(self.0.ask("GET", &target, &[], b"")).unwrap()
    }
}
