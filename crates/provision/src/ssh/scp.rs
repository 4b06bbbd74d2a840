//! Copies files by talking to `scp -t` on the server, which works where there is no SFTP.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::{fs, io};

use russh::ChannelWriteHalf;
use russh::client::Msg;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::mpsc;

use super::{Exit, Session, Stream, drain};

const CHUNK_LEN: usize = 256 << 10;
const MAX_MESSAGE_LEN: usize = 4 << 10;
const COMMAND_NOT_FOUND: u32 = 127;

/// What to put into one remote folder.
pub(crate) struct Upload {
    folder: String,
    steps: Vec<Step>,
    mode: u32,
}

pub(crate) enum Content {
    Bytes(Vec<u8>),
    File(PathBuf),
}

enum Step {
    File(OsString, Content),
    Enter(OsString),
    Leave,
}

impl Upload {
    /// The mode counts only if the file is new.
    pub(crate) fn file(destination: &str, content: Content, mode: u32) -> Self {
        let folder = match destination.rsplit_once('/') {
            Some(("", _)) => "/",
            Some((folder, _)) => folder,
            None => ".",
        };
        let name = destination.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        Self { folder: folder.into(), steps: vec![Step::File(name.into(), content)], mode }
    }

    /// Copies what `source` holds, following links: into a new folder if that is given a `name`.
    pub(crate) fn tree(destination: &str, source: &Path, name: Option<&OsStr>) -> io::Result<Self> {
        let mut steps = Vec::from_iter(name.map(|name| Step::Enter(name.into())));
        list(source, &mut steps)?;
        steps.extend(name.map(|_| Step::Leave));
        Ok(Self { folder: destination.into(), steps, mode: 0o644 })
    }
}

/// A loop of links ends in an error, because the system limits the links in one path.
fn list(folder: &Path, steps: &mut Vec<Step>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
        let metadata = fs::metadata(&path)?;
        if metadata.is_dir() {
            steps.push(Step::Enter(name));
            list(&path, steps)?;
            steps.push(Step::Leave);
        } else if metadata.is_file() {
            steps.push(Step::File(name, Content::File(path)));
        } else {
            return Err(io::Error::other("it holds a socket, a pipe or a device"));
        }
    }
    Ok(())
}

impl Session {
    /// An error is a sentence. What the server said, which can name paths, goes to `output` instead.
    pub(crate) async fn upload(
        &self,
        upload: Upload,
        output: &(dyn Fn(&str) + Sync),
    ) -> Result<(), String> {
        let folder = self.connection.platform.quote(&upload.folder);
        let folder = folder.ok_or("The remote path holds a character that cannot be quoted.")?;
        let lost = |error| format!("Cannot start scp: {error}.");
        let (mut reader, writer) = self.target.channel_open_session().await.map_err(lost)?.split();
        let recursive = upload.steps.iter().any(|step| matches!(step, Step::Enter(_)));
        let flags = if recursive { "-rt" } else { "-t" };
        writer.exec(true, format!("scp {flags} -- {folder}")).await.map_err(lost)?;

        let (acknowledge, acknowledgements) = mpsc::unbounded_channel();
        let mut acknowledge = Some(acknowledge);
        let mut said = Vec::new();
        let (sent, exit) = {
            // A zero byte says that a step went well; anything else is a complaint, and the end.
            let mut listen = pin!(drain(&mut reader, |stream, bytes| {
                for &byte in bytes {
                    match (stream, byte) {
                        (Stream::Output, 0) => {
                            let _ = acknowledge.as_ref().map(|sender| sender.send(()));
                        }
                        (Stream::Output, _) => acknowledge = None,
                        (Stream::Errors, _) => {}
                    }
                    said.extend((byte > 2 && said.len() < MAX_MESSAGE_LEN).then_some(byte));
                }
            }));
            let mut sink = Sink { writer: &writer, acknowledgements };
            tokio::select! {
                exit = &mut listen => (Err(Stop::Remote), exit),
                sent = sink.send(upload) => {
                    let _ = writer.eof().await;
                    (sent, listen.await)
                }
            }
        };
        match (sent, exit) {
            (Ok(()), Exit::Status(0)) => Ok(()),
            (Err(Stop::Local(error)), _) => Err(format!("Cannot send a file: {error}.")),
            (_, Exit::Status(COMMAND_NOT_FOUND)) => Err("The host has no scp program.".into()),
            (_, exit) => {
                let said = String::from_utf8_lossy(&said);
                said.lines().for_each(output);
                Err(match said.lines().next().and_then(system_error) {
                    Some(reason) => format!("On the host, scp failed: {reason}."),
                    None => {
                        format!("On the host, scp failed ({exit}); see the provisioner's output.")
                    }
                })
            }
        }
    }
}

/// The reason in a line such as `scp: /a/b: Permission denied`, without the path.
fn system_error(line: &str) -> Option<&'static str> {
    let known = [
        "Permission denied",
        "No such file or directory",
        "Is a directory",
        "Not a directory",
        "No space left on device",
        "Read-only file system",
    ];
    known.into_iter().find(|reason| line.ends_with(reason))
}

enum Stop {
    Local(io::Error),
    Remote,
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Local(error)
    }
}

/// The remote `scp`, which answers each step before it takes the next.
struct Sink<'a> {
    writer: &'a ChannelWriteHalf<Msg>,
    acknowledgements: mpsc::UnboundedReceiver<()>,
}

impl Sink<'_> {
    async fn send(&mut self, Upload { steps, mode, .. }: Upload) -> Result<(), Stop> {
        self.acknowledgements.recv().await.ok_or(Stop::Remote)?;
        for step in steps {
            match step {
                Step::Enter(name) => self.say(header("D0755 0", &name)?).await?,
                Step::Leave => self.say(b"E\n".into()).await?,
                Step::File(name, Content::Bytes(bytes)) => {
                    self.file(&name, mode, bytes.len() as u64, &bytes[..]).await?;
                }
                Step::File(name, Content::File(path)) => {
                    let file = tokio::fs::File::open(path).await?;
                    self.file(&name, mode, file.metadata().await?.len(), file).await?;
                }
            }
        }
        Ok(())
    }

    async fn file(
        &mut self,
        name: &OsStr,
        mode: u32,
        length: u64,
        mut content: impl AsyncRead + Unpin,
    ) -> Result<(), Stop> {
        self.say(header(&format!("C{mode:04o} {length}"), name)?).await?;
        for start in (0..length).step_by(CHUNK_LEN) {
            let mut chunk = vec![0; (length - start).min(CHUNK_LEN as u64) as usize];
            content.read_exact(&mut chunk).await?;
            self.writer.data_bytes(chunk).await.map_err(|_| Stop::Remote)?;
        }
        self.say(vec![0]).await
    }

    async fn say(&mut self, bytes: Vec<u8>) -> Result<(), Stop> {
        self.writer.data_bytes(bytes).await.map_err(|_| Stop::Remote)?;
        self.acknowledgements.recv().await.ok_or(Stop::Remote)
    }
}

fn header(start: &str, name: &OsStr) -> io::Result<Vec<u8>> {
    if name.as_bytes().contains(&b'\n') {
        return Err(io::Error::other("its name holds a line break"));
    }
    Ok([start.as_bytes(), b" ", name.as_bytes(), b"\n"].concat())
}
