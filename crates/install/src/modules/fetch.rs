//! Gets one package into a folder, by the means that its source names. An error is for the user.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use purlin_cloud::Host;
use purlin_net::{Request, Url, redact};

use super::bucket::Place;
use super::checksum::Checksum;
use super::source::{Kind, Source, decoded};
use super::{git, meta_tag, netrc, sentence};
use crate::archive::{Format, unpack};
use crate::files::names_in;
use crate::remote::Transfer;
use crate::{Layout, Remote, Report, oci, variable};

const LIMIT_VARIABLE: &str = "PURLIN_MAX_MODULE_MIB";
const DEFAULT_LIMIT_MIB: u64 = 512;
const MAX_CHECKSUM_FILE_BYTES: u64 = 16 << 20;
/// How many pages may each name another as the source.
const MAX_REFERRALS: usize = 10;
const NO_FILES: &str = "A download cannot refer to a file on this machine.";
const OCI_MODULE: &str = "application/vnd.opentofu.modulepkg";

/// By a file's extension, or the `archive` parameter.
const FORMATS: [(&str, Format); 11] = [
    ("zip", Format::Zip),
    ("tar", Format::Tar),
    ("tar.gz", Format::TarGzip),
    ("tgz", Format::TarGzip),
    ("tar.bz2", Format::TarBzip2),
    ("tar.tbz2", Format::TarBzip2),
    ("tbz2", Format::TarBzip2),
    ("tar.xz", Format::TarXz),
    ("txz", Format::TarXz),
    ("tar.zst", Format::TarZstd),
    ("tzst", Format::TarZstd),
];

#[derive(Clone, Copy)]
pub(super) struct Fetcher<'a> {
    pub layout: &'a Layout,
    pub remote: &'a Remote,
    pub progress: Report<'a>,
    /// Whether it fetches for another process, which is not to get this one's files.
    pub is_courier: bool,
}

pub(super) struct Fetched {
    pub folder: PathBuf,
    /// Whether it is a folder that was on this machine already, and must stay as it is.
    pub is_users: bool,
}

enum Transport {
    Git,
    Oci,
    /// With the host whose token it takes.
    Served(Option<String>),
    /// These give an archive or a folder.
    Store(Store),
}

#[derive(Clone, Copy)]
enum Store {
    File,
    Http,
    S3,
    Gcs,
}

/// Fails for a kind of source that Purlin cannot download.
pub(super) fn check_kind(source: &Source) -> Result<(), String> {
    if source.kind == Kind::Registry { Ok(()) } else { transport(source).map(drop) }
}

fn transport(source: &Source) -> Result<Transport, String> {
    let name = match &source.kind {
        Kind::Remote(name) => name,
        Kind::Registry => "registry",
        Kind::Served(host) => return Ok(Transport::Served(host.clone())),
    };
    Ok(match name {
        "git" => Transport::Git,
        "oci" => Transport::Oci,
        "file" => Transport::Store(Store::File),
        "http" | "https" => Transport::Store(Store::Http),
        "s3" => Transport::Store(Store::S3),
        "gcs" => Transport::Store(Store::Gcs),
        "hg" => return Err("Purlin does not download modules from Mercurial (\"hg\").".into()),
        _ => return Err(format!("Purlin does not download modules from \"{name}\" sources.")),
    })
}

impl Fetcher<'_> {
    /// `target` must not exist. The caller discards it after an error.
    pub(super) fn fetch(&self, source: &Source, target: PathBuf) -> Result<Fetched, String> {
        self.fetch_referred(source, target, 0)
    }

    fn fetch_referred(
        &self,
        source: &Source,
        target: PathBuf,
        referrals: usize,
    ) -> Result<Fetched, String> {
        match transport(source)? {
            Transport::Git => git::fetch(source, &target, self.remote)?,
            Transport::Oci => self.unpack(&self.oci_archive(source)?, Format::Zip, &target)?,
            Transport::Served(host) => {
                let archive = self.served_archive(source, host.as_deref())?;
                let format =
                    Format::of(&archive).ok_or("It is not an archive of a known format.")?;
                self.unpack(&archive, format, &target)?;
            }
            Transport::Store(store) => {
                let Parameters { url, format, checksum } = Parameters::of(source)?;
                let Some(format) = format else {
                    return match checksum {
                        Some(_) => Err("Only an archive can have a checksum.".into()),
                        None => self.folder(store, url, target, referrals),
                    };
                };
                let checksum = checksum.map(|text| self.checksum(&text, &url)).transpose()?;
                let archive = self.file(store, url)?;
                checksum.map_or(Ok(()), |checksum| checksum.verify(&archive))?;
                self.unpack(&archive, format, &target)?;
            }
        }
        Ok(Fetched { folder: target, is_users: false })
    }

    fn file(&self, store: Store, url: Url) -> Result<File, String> {
        let place = match store {
            Store::File if self.is_courier => return Err(NO_FILES.into()),
            Store::File => {
                let unreadable = |error| format!("The file cannot be read: {error}.");
                return File::open(decoded(url.path())).map_err(unreadable);
            }
            Store::Http => {
                let label = redact(&url).to_string();
                let download = self.remote.download(&self.request(url)?, self.transfer(&label));
                return Ok(download.map_err(sentence)?.file);
            }
            Store::S3 => Place::in_s3(&url, &self.host())?,
            Store::Gcs => Place::in_gcs(&url, &self.host())?,
        };
        let bytes = self.remote.wait_for(place.download_object()).map_err(sentence)??;
        tempfile::tempfile_in(self.remote.scratch_folder())
            .and_then(|mut file| file.write_all(&bytes).map(|()| file))
            .map_err(|error| format!("A temporary file cannot be written: {error}."))
    }

    fn folder(
        &self,
        store: Store,
        url: Url,
        target: PathBuf,
        referrals: usize,
    ) -> Result<Fetched, String> {
        let place = match store {
            Store::File if self.is_courier => return Err(NO_FILES.into()),
            Store::File => {
                let folder = PathBuf::from(decoded(url.path()));
                return match url.host().is_none() && folder.is_dir() {
                    true => Ok(Fetched { folder, is_users: true }),
                    false => Err("There is no such folder.".into()),
                };
            }
            Store::Http if referrals == MAX_REFERRALS => {
                return Err(format!("Pages name one another more than {MAX_REFERRALS} times."));
            }
            Store::Http => {
                let source = self.referral(url)?;
                let mut fetched = self.fetch_referred(&source, target, referrals + 1)?;
                fetched.folder.extend(&find_subdir(&fetched.folder, &source.subdir)?);
                return Ok(fetched);
            }
            Store::S3 => Place::in_s3(&url, &self.host())?,
            Store::Gcs => Place::in_gcs(&url, &self.host())?,
        };
        self.remote.wait_for(place.download_folder(&target, self.limit()?)).map_err(sentence)??;
        Ok(Fetched { folder: target, is_users: false })
    }

    /// The source that a web page names.
    fn referral(&self, mut url: Url) -> Result<Source, String> {
        url.query_pairs_mut().append_pair("terraform-get", "1");
        let reply = self.remote.fetch(&self.request(url.clone())?).map_err(sentence)?;
        if !reply.status.is_success() {
            return Err(sentence(reply.describe()));
        }
        let in_header = reply.header("x-terraform-get").filter(|it| !it.is_empty());
        let location = (in_header.map(str::to_owned))
            .or_else(|| meta_tag::source_in(&String::from_utf8_lossy(&reply.body)))
            .ok_or(
                "The page has no X-Terraform-Get header or meta tag to name a source. An archive \
                 needs a name such as *.zip, or ?archive=zip.",
            )?;
        Source::parse_location(&location, &url)
    }

    fn served_archive(&self, source: &Source, host: Option<&str>) -> Result<File, String> {
        let url =
            Url::parse(&source.package).map_err(|error| format!("Its URL is invalid: {error}."))?;
        let label = redact(&url);
        let request = self.remote.for_registry(Request::get(url), host).map_err(sentence)?;
        Ok(self.remote.download(&request, self.transfer(&label)).map_err(sentence)?.file)
    }

    fn oci_archive(&self, source: &Source) -> Result<File, String> {
        let (url, parameters) = source.url();
        let address = url.strip_prefix("oci://").ok_or("An OCI source starts with oci://.")?;
        let reference = match &parameters[..] {
            [] => "latest",
            [(name, tag)] if name == "tag" && !tag.contains(':') => tag,
            [(name, digest)] if name == "digest" && digest.contains(':') => digest,
            _ => return Err("An OCI source takes either tag=NAME or digest=sha256:HEX.".into()),
        };
        let repository = oci::Repository::new(self.remote, address).map_err(sentence)?;
        let manifest = repository.manifest(reference).map_err(sentence)?;
        let manifest = manifest.ok_or_else(|| format!("{reference} is not found there."))?;
        if manifest.media_type != oci::MANIFEST || manifest.artifact_type != OCI_MODULE {
            return Err(format!(
                "It is not an image manifest with the artifact type {OCI_MODULE}."
            ));
        }
        let (layer, label) = (manifest.zip_layer().map_err(sentence)?, source.redacted());
        Ok(repository.blob(layer, self.transfer(&label)).map_err(sentence)?.file)
    }

    fn checksum(&self, text: &str, archive: &Url) -> Result<Checksum, String> {
        let Some(address) = text.strip_prefix("file:") else { return Checksum::parse(text) };
        let source = Source::parse(address).ok();
        let Some((Ok(Transport::Store(store)), source)) = source.map(|it| (transport(&it), it))
        else {
            return Err("The checksum file needs an http, s3, gcs or file URL.".into());
        };
        let (mut file, mut list) = (self.file(store, Parameters::of(&source)?.url)?, String::new());
        (file.rewind().and_then(|()| file.take(MAX_CHECKSUM_FILE_BYTES).read_to_string(&mut list)))
            .map_err(|error| format!("The checksum file cannot be read: {error}."))?;
        Checksum::find_in(&list, &decoded(archive.path()))
    }

    fn unpack(&self, archive: &File, format: Format, target: &Path) -> Result<(), String> {
        unpack(archive, format, target, self.limit()?)
            .map_err(|error: io::Error| format!("The archive cannot be unpacked: {error}."))
    }

    /// In bytes, for what one package unpacks to.
    fn limit(&self) -> Result<u64, String> {
        let given = variable(self.remote.env(), LIMIT_VARIABLE);
        let mebibytes = given.map_or(Some(DEFAULT_LIMIT_MIB), |text| text.to_str()?.parse().ok());
        let bytes = mebibytes.and_then(|count| count.checked_mul(1 << 20));
        bytes.ok_or_else(|| format!("{LIMIT_VARIABLE} must be a whole number."))
    }

    fn request(&self, mut url: Url) -> Result<Request, String> {
        netrc::add_login(&mut url, &self.layout.root, self.remote.env())?;
        Ok(Request::get(url))
    }

    fn transfer<'b>(&'b self, label: &'b str) -> Transfer<'b> {
        Transfer { label, progress: self.progress, retries: None }
    }

    fn host(&self) -> Host {
        let texts = self.remote.env().iter().filter_map(|(name, value)| {
            Some((name.to_str()?.to_owned(), value.to_str()?.to_owned()))
        });
        Host::new(texts.collect::<BTreeMap<_, _>>(), &self.layout.root)
    }
}

/// The parameters that are for Purlin, and the URL without them.
struct Parameters {
    url: Url,
    /// `None` for what is not an archive.
    format: Option<Format>,
    checksum: Option<String>,
}

impl Parameters {
    fn of(source: &Source) -> Result<Self, String> {
        let url = Url::parse(&source.url_without(&["archive", "checksum"]))
            .map_err(|error| format!("Its URL is invalid: {error}."))?;
        let (_, pairs) = source.url();
        let get = |wanted: &str| {
            let pair = pairs.iter().find(|(name, value)| name == wanted && !value.is_empty());
            pair.map(|(_, value)| value.clone())
        };
        let format = match get("archive").as_deref() {
            None => FORMATS.iter().find(|(name, _)| url.path().ends_with(&format!(".{name}"))),
            Some("false" | "0") => None,
            Some(given) => {
                Some(FORMATS.iter().find(|(name, _)| *name == given).ok_or_else(|| {
                    let known = FORMATS.map(|(name, _)| name).join(", ");
                    format!("The archive format \"{given}\" is not supported. These are: {known}.")
                })?)
            }
        };
        Ok(Self { format: format.map(|(_, format)| *format), checksum: get("checksum"), url })
    }
}

/// A `*` in `subdir` stands for the one folder at that level.
pub(super) fn find_subdir(package: &Path, subdir: &str) -> Result<PathBuf, String> {
    let mut path = PathBuf::new();
    for name in subdir.split('/').filter(|name| !["", "."].contains(name)) {
        let here = package.join(&path);
        let fits = |candidate: &String| match name.split_once('*') {
            Some((start, end)) => {
                candidate != ".git"
                    && candidate.strip_prefix(start).is_some_and(|it| it.ends_with(end))
            }
            None => candidate == name,
        };
        let mut names = names_in(&here).unwrap_or_default();
        names.retain(|candidate| fits(candidate) && here.join(candidate).is_dir());
        match &names[..] {
            [only] => path.push(only),
            [] => return Err(format!("The package has no folder \"{subdir}\".")),
            _ => return Err(format!("Several folders in the package match \"{subdir}\".")),
        }
    }
    Ok(path)
}
