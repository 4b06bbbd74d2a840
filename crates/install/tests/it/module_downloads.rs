//! Modules that come over a network, from servers on loopback. Where OpenTofu can reach the same
//! server, it must install the same files and write the same manifest.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use purlin_testkit::Tools;
use purlin_testkit::gcs::{self, Gcs};
use purlin_testkit::moto::Moto;
use purlin_testkit::registry::{Registry, sha256, zip};
use purlin_testkit::server::{Answer, Seen, Server};
use purlin_testkit::sshd::{Sshd, USER};

use crate::folder::{Folder, assert_has};
use crate::modules::{call, innermost, repository};
use crate::peers::run;

const MANIFEST: &str = "work/.terraform/modules/modules.json";

/// A folder from which every host is `server`.
fn folder_with(server: &Server) -> Folder {
    let mut folder = Folder::new();
    folder.write(".terraformrc", "");
    folder.env.retain(|(name, _)| name != "HTTPS_PROXY");
    folder.env.push(("HTTPS_PROXY".into(), server.proxy().into()));
    folder.env.push(("https_proxy".into(), server.proxy().into()));
    folder.env.push(("SSL_CERT_FILE".into(), server.ca_file().into()));
    folder.env.push(("GIT_SSL_CAINFO".into(), server.ca_file().into()));
    folder
}

/// A package whose module says `text`, with another in `sub`.
fn package(text: &str) -> Vec<u8> {
    let (outer, inner) = (format!("# {text}"), format!("# {text} sub"));
    zip(&[("main.tf", outer.as_bytes()), ("sub/main.tf", inner.as_bytes())])
}

fn publish(registry: &Registry, module: &str, version: &str, package: Vec<u8>) {
    let path = format!("/files/{module}/{version}.zip");
    registry.route(&path, Answer::bytes(package));
    registry.add_module(module, version, &path);
}

fn require(folder: &Folder, calls: &[(&str, &str)]) {
    let block = |(index, (source, version)): (usize, &(&str, &str))| {
        let version = if version.is_empty() { "null".into() } else { format!("{version:?}") };
        format!("module \"m{index}\" {{\n  source = \"{source}\"\n  version = {version}\n}}\n")
    };
    folder.write("work/main.tf", &calls.iter().enumerate().map(block).collect::<String>());
}

/// What each call of the root module says.
fn texts(folder: &Folder) -> Vec<String> {
    let dirs = folder.load().unwrap().root.children.clone().into_values();
    dirs.map(|node| folder.read(&format!("work/{}/main.tf", node.dir))).collect()
}

/// Installs with each tool in turn, and has the other accept the result without a download.
#[track_caller]
fn check_against_opentofu(folder: &Folder, expected: &[&str]) {
    assert_eq!((folder.get(false), texts(folder)), (String::new(), owned(expected)));
    let manifest = || serde_json::from_str::<serde_json::Value>(&folder.read(MANIFEST)).unwrap();
    let ours = manifest();
    let Some(output) = run(folder, "tofu", "init") else { return };
    assert!(!output.contains("Downloading"), "{output}");
    fs::remove_dir_all(folder.path("work/.terraform")).unwrap();
    run(folder, "tofu", "init");
    assert_eq!((manifest(), texts(folder)), (ours, owned(expected)));
    folder.progress();
    assert_eq!((folder.get(false), folder.progress()), (String::new(), String::new()));
}

fn owned(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|text| text.to_string()).collect()
}

fn installed_names(folder: &Folder) -> Vec<String> {
    let entries = fs::read_dir(folder.path("work/.terraform/modules")).unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn constraints_choose_the_versions_that_opentofu_chooses() {
    let registry = Registry::start();
    let mut folder = folder_with(&registry);
    for version in ["1.10.0", "1.2.0", "2.0.0", "1.2.5", "2.1.0-rc.1"] {
        publish(&registry, "acme/vpc/aws", version, package(version));
    }
    registry.require_token("secret");
    folder.env.push(("TF_TOKEN_registry_opentofu_org".into(), "secret".into()));
    let constraints = ["", "~> 1.2", "~> 1.2.0", "2.1.0-rc.1", ">= 1.0, != 2.0.0", "v1.2.0"];
    require(&folder, &constraints.map(|version| ("acme/vpc/aws", version)));
    let expected = ["# 2.0.0", "# 1.10.0", "# 1.2.5", "# 2.1.0-rc.1", "# 1.10.0", "# 1.2.0"];
    check_against_opentofu(&folder, &expected);

    publish(&registry, "acme/vpc/aws", "2.2.0", package("2.2.0"));
    let asked = registry.requests().len();
    assert_eq!((folder.get(false), &*texts(&folder)[0]), (String::new(), "# 2.0.0"));
    assert_eq!(registry.requests().len(), asked);
    assert_eq!((folder.get(true), &*texts(&folder)[0]), (String::new(), "# 2.2.0"));
    let mut downloads = registry.requests().into_iter().filter(|it| it.path.ends_with(".zip"));
    assert!(downloads.all(|seen| seen.header("authorization").is_empty()));
}

#[test]
fn a_registry_can_give_a_location_in_each_way() {
    let registry = Registry::start();
    let folder = folder_with(&registry);
    let Some(repo) = repository(&folder) else { return };
    registry.route("/v1/modules/a/b/c/2.0.0/p.zip", Answer::bytes(package("beside")));
    registry.route("/tarball", Answer::bytes(zip(&[("top/sub/main.tf", b"# nested")])));
    registry.add_module("a/b/c", "1.0.0", &format!("{repo}//modules?ref=v1"));
    registry.add_module("a/b/c", "2.0.0", "");
    let in_header = Answer::status(204).header("X-Terraform-Get", "./p.zip");
    registry.route("/v1/modules/a/b/c/2.0.0/download", in_header);
    registry.add_module("a/b/c", "3.0.0", &registry.url("/tarball//top?archive=zip"));
    let source = format!("{}/a/b/c", registry.host());
    let (a, sub) = (format!("{source}//a"), format!("{source}//sub"));
    require(&folder, &[(&a, "1.0.0"), (&source, "2.0.0"), (&sub, "2.0.0"), (&sub, "3.0.0")]);
    check_against_opentofu(&folder, &["# 1", "# beside", "# beside sub", "# nested"]);
}

#[test]
fn a_registry_can_serve_packages_itself_with_or_without_its_token() {
    let registry = Registry::start();
    let mut folder = folder_with(&registry);
    registry.require_token("secret");
    folder.env.push(("TF_TOKEN_registry_opentofu_org".into(), "secret".into()));
    let serve = |version: &str, location: &str, with_token: bool| {
        registry.add_module("a/b/c", version, "");
        let answer =
            serde_json::json!({ "location": location, "use_registry_credentials": with_token });
        registry.route(&format!("/v1/modules/a/b/c/{version}/download"), Answer::json(&answer));
        require(&folder, &[("a/b/c//sub", version)]);
        folder.get(false)
    };
    let token_sent = || registry.requests().last().unwrap().header("authorization").to_owned();

    registry.route("/v1/modules/a/b/c/1.0.0/package", Answer::bytes(package("own")));
    assert_eq!(serve("1.0.0", "package", true), "");
    assert_eq!((texts(&folder), token_sent()), (owned(&["# own sub"]), "Bearer secret".into()));

    for (version, compressor) in [("2.0.0", "gzip"), ("3.0.0", "bzip2"), ("4.0.0", "xz")] {
        let Some(archive) = tarball("sub/main.tf", "# public", compressor) else { continue };
        registry.route("/public", Answer::bytes(archive));
        assert_eq!(serve(version, "/public", false), "");
        assert_eq!((texts(&folder), token_sent()), (owned(&["# public"]), String::new()));
    }

    registry.route("/page", Answer::bytes("<html>"));
    assert_has(&serve("5.0.0", "/page", false), "not an archive");
    assert_has(&serve("6.0.0", "file:///package.zip", false), "not http or https");
}

#[test]
fn discovery_asks_for_json_and_names_another_version_of_a_service() {
    let server = Server::start();
    let folder = folder_with(&server);
    server.handle("/.well-known/terraform.json", |seen| {
        let services = serde_json::json!({ "modules.v2": "/v2/", "login.v1": {} });
        (seen.header("accept") == "application/json").then(|| Answer::json(&services))
    });
    require(&folder, &[("a/b/c", "")]);
    assert_has(&folder.get(false), "the service modules.v1, but has \"modules.v2\"");
}

#[test]
fn a_hundred_calls_ask_and_download_once() {
    let registry = Registry::start();
    let folder = folder_with(&registry);
    let outer = b"module \"inner\" { source = \"acme/inner/aws\" }";
    publish(&registry, "acme/outer/aws", "1.0.0", zip(&[("main.tf", outer)]));
    publish(&registry, "acme/inner/aws", "1.0.0", package("inner"));
    require(&folder, &[("acme/outer/aws", ""), ("acme/outer/aws", "~> 1.0")].repeat(50));
    assert_eq!((folder.get(false), innermost(&folder)), (String::new(), "# inner".into()));
    let counts = ["terraform.json", "/versions", "/download", ".zip"].map(|it| registry.count(it));
    assert_eq!((counts, installed_names(&folder).len()), ([1, 2, 2, 2], 201));
}

#[test]
fn packages_download_side_by_side_wherever_their_calls_are() {
    let server = Server::start();
    let folder = folder_with(&server);
    let arrived = AtomicUsize::new(0);
    server.handle("/", move |_| {
        arrived.fetch_add(1, SeqCst);
        let deadline = Instant::now() + Duration::from_secs(20);
        while arrived.load(SeqCst) < 3 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        (arrived.load(SeqCst) == 3).then(|| Answer::bytes(package("p")))
    });
    let inner = format!("module \"c\" {{ source = \"{}\" }}", server.url("/c.zip"));
    folder.write("work/local/main.tf", &inner);
    call(&folder, &[&server.url("/a.zip"), "./local", &server.url("/b.zip")]);
    assert_eq!(folder.get(false), "");
}

/// A tar archive of one file, after `compressor` has had it.
fn tarball(name: &str, text: &str, compressor: &str) -> Option<Vec<u8>> {
    compressed(&plain_tar(name, text), compressor)
}

fn plain_tar(name: &str, text: &str) -> Vec<u8> {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_size(text.len() as u64);
    header.set_mode(0o644);
    header.set_cksum();
    let mut builder = tar::Builder::new(Vec::new());
    builder.append(&header, text.as_bytes()).unwrap();
    builder.into_inner().unwrap()
}

fn compressed(bytes: &[u8], compressor: &str) -> Option<Vec<u8>> {
    let mut command = Command::new(Tools::find()?.program(compressor)?);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(bytes).unwrap();
    Some(child.wait_with_output().unwrap().stdout)
}

#[test]
fn archives_and_pages_over_http_match_opentofu() {
    let server = Server::start();
    let folder = folder_with(&server);
    for (name, compressor) in [("a.tgz", "gzip"), ("a.tar.bz2", "bzip2"), ("a.tar.xz", "xz")] {
        let Some(archive) = tarball("main.tf", &format!("# {compressor}"), compressor) else {
            return;
        };
        server.route(&format!("/{name}"), Answer::bytes(archive));
    }
    let (sum, zip_url) = (sha256(&package("zip")), server.url("/a.zip"));
    for path in ["/a.zip", "/get", "/private/a.zip"] {
        server.route(path, Answer::bytes(package("zip")));
    }
    server.route("/SUMS", Answer::bytes(format!("{}  b.zip\n{sum} *a.zip\n", sha256(b""))));
    server.route("/header", Answer::status(204).header("X-Terraform-Get", &zip_url));
    let page = format!("<html><head><meta name=\"terraform-get\" content=\"{zip_url}//sub\"/>");
    server.handle("/page", move |seen| {
        (seen.query == "terraform-get=1").then(|| Answer::bytes(page.clone()))
    });
    server.handle("/get", |seen| (seen.query != "v=1").then(|| Answer::status(400)));
    let login = format!("Basic {}", BASE64_STANDARD.encode("me:p%40/ss"));
    server.handle("/private", move |seen| {
        (seen.header("authorization") != login).then(|| Answer::status(401))
    });
    folder.write(".netrc", &format!("machine {} login me password p%40/ss\n", server.host()));
    let sources = [
        "/a.tgz".to_owned(),
        "/a.tar.bz2".into(),
        "/a.tar.xz".into(),
        format!("/get//sub?archive=zip&v=1&checksum=sha256:{sum}"),
        format!("/a.zip?checksum=file:{}", server.url("/SUMS")),
        "/header//sub".into(),
        "/page".into(),
        "/private/a.zip".into(),
    ]
    .map(|path| server.url(&path));
    fs::write(folder.path("a.zip"), package("file")).unwrap();
    let on_disk = folder.path("a.zip").display().to_string();
    call(&folder, &sources.iter().chain([&on_disk]).map(|it| &**it).collect::<Vec<_>>());
    let (whole, sub) = ("# zip", "# zip sub");
    let expected = ["# gzip", "# bzip2", "# xz", sub, whole, sub, sub, whole, "# file"];
    check_against_opentofu(&folder, &expected);
}

#[test]
fn plain_and_zstandard_archives_install_whole_or_not_at_all() {
    let (folder, tar) = (Folder::new(), plain_tar("main.tf", "# whole"));
    let [Some(single), Some(first), Some(second)] =
        [&tar[..], &tar[..515], &tar[515..]].map(|part| compressed(part, "zstd"))
    else {
        return;
    };
    // Parallel compressors write many frames, with notes between them.
    let note = b"\x50\x2a\x4d\x18\x02\0\0\0ab";
    let frames = [note, &first[..], note, &second].concat();
    for (name, bytes, expected) in [
        ("a.tar", &tar[..], ""),
        ("a.tar.zst", &single, ""),
        ("b.tzst", &frames, ""),
        ("c.tzst", &single[..single.len() / 2], "cannot be unpacked"),
        ("d.tzst", &[], "it is empty"),
        ("b.tar", &tar[..515], "cannot be unpacked"),
        ("c.tar", &tar[..1024], "it is cut short"),
        ("d.tar", &tar[1024..], "it is empty"),
        ("a.zip", &zip(&[]), "it is empty"),
    ] {
        fs::write(folder.path(name), bytes).unwrap();
        call(&folder, &[folder.path(name).to_str().unwrap()]);
        let said = folder.get(false);
        assert!(
            said.contains(expected) && said.is_empty() == expected.is_empty(),
            "{name}: {said}"
        );
        assert_eq!(folder.read("work/.terraform/modules/m0/main.tf"), "# whole");
    }
}

#[test]
fn simultaneous_runs_in_one_folder_download_once_and_clear_what_a_killed_one_left() {
    let server = Server::start();
    let folder = folder_with(&server);
    server.route("/a.zip", Answer::bytes(package("a")));
    call(&folder, &[&*server.url("/a.zip"); 3]);
    folder.write("work/.terraform/modules/.tmpKILLED/package/main.tf", "");
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| assert_eq!(folder.get(false), ""))));
    });
    assert_eq!((server.count(".zip"), texts(&folder)), (1, owned(&["# a"; 3])));
    assert_eq!(installed_names(&folder), ["m0", "m1", "m2", "modules.json"]);
}

#[test]
fn an_interrupt_ends_a_download_that_hangs() {
    let sources = ["https://HOST/a.zip", "git::https://HOST/a.git", "HOST/a/b/c"];
    for source in sources {
        let server = Server::start();
        let folder = folder_with(&server);
        let (cancel, (_release, held)) = (folder.cancel.clone(), std::sync::mpsc::channel::<()>());
        let held = std::sync::Mutex::new(held);
        server.handle("/", move |_| {
            cancel.cancel();
            let _ = held.lock().unwrap().recv_timeout(Duration::from_secs(20));
            None
        });
        call(&folder, &[&source.replace("HOST", &server.host())]);
        assert_has(&folder.get(false), "the run was interrupted");
        assert!(!folder.path("work/.terraform/modules/m0").exists());
    }
}

#[test]
fn a_token_in_place_of_a_user_reaches_the_git_host_and_no_command_line() {
    let server = Server::start();
    let mut folder = folder_with(&server);
    let Some(()) = repository(&folder).and_then(|_| serve_git(&server, &folder)) else { return };
    let token = "hush".repeat(10);
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{token}:")));
    server.handle("/", move |seen| {
        let refusal = Answer::status(401).header("WWW-Authenticate", "Basic realm=\"git\"");
        (seen.header("authorization") != login).then_some(refusal)
    });
    folder.set("GIT_TRACE", "trace");
    folder.env.push(("GIT_TERMINAL_PROMPT".into(), "0".into()));
    call(&folder, &[&format!("git::https://{token}@{}/a.git", server.host())]);
    assert_eq!((folder.get(false), innermost(&folder)), (String::new(), "# 2".into()));
    let seen = folder.read("trace") + &folder.read("work/.terraform/modules/m0/.git/config");
    assert!(seen.contains("clone") && !seen.contains("hush"), "{seen}");
}

#[test]
fn odd_spellings_of_a_folder_are_recorded_as_opentofu_does() {
    let registry = Registry::start();
    let folder = folder_with(&registry);
    publish(&registry, "acme/vpc/aws", "1.0.0", package("a"));
    for package in ["acme/vpc/aws".to_owned(), registry.url("/files/acme/vpc/aws/1.0.0.zip")] {
        let sources =
            ["//.", "//", "///", "///sub", "//./sub/"].map(|end| format!("{package}{end}"));
        call(&folder, &sources.each_ref().map(String::as_str));
        check_against_opentofu(&folder, &["# a", "# a", "# a", "# a sub", "# a sub"]);
    }
}

#[test]
fn oci_modules_match_opentofu() {
    let registry = Registry::start();
    let folder = folder_with(&registry);
    registry.add_oci_module("acme/vpc", "latest", &package("latest"));
    let digest = registry.add_oci_module("acme/vpc", "v1", &package("v1"));
    let source = |end: &str| format!("oci://{}/acme/vpc{end}", registry.host());
    call(&folder, &[&source(""), &source("//sub?tag=v1"), &source(&format!("?digest={digest}"))]);
    check_against_opentofu(&folder, &["# latest", "# v1 sub", "# v1"]);
}

#[test]
fn a_bad_download_says_why_and_changes_nothing() {
    let registry = Registry::start();
    let mut folder = folder_with(&registry);
    folder.env.push(("PURLIN_MAX_MODULE_MIB".into(), "1".into()));
    publish(&registry, "acme/vpc/aws", "1.0.0", package("good"));
    publish(&registry, "acme/beta/aws", "1.0.0-rc1", package("beta"));
    registry.add_module("acme/loop/aws", "1.0.0", "acme/loop/aws");
    registry.add_module("acme/gone/aws", "1.0.0", "/gone.zip?signature=hush");
    registry.handle("/v1/modules/acme/private", |_| Some(Answer::status(401)));
    let Some(escaping) = tarball("../../../escaped.tf", "", "gzip") else { return };
    let half = vec![0; 600 << 10];
    for (path, answer) in [
        ("/a.zip", Answer::bytes(package("other"))),
        ("/cut.zip", Answer::bytes(package("other")).truncated()),
        ("/text.zip", Answer::bytes("text")),
        ("/escape.zip", Answer::bytes(zip(&[("main.tf", b""), ("../../../escaped.tf", b"")]))),
        ("/escape.tgz", Answer::bytes(escaping)),
        ("/large.zip", Answer::bytes(zip(&[("a", &half), ("b", &half)]))),
        ("/again", Answer::status(200).header("X-Terraform-Get", "/again")),
        ("/plain", Answer::bytes("<html></html>")),
    ] {
        registry.route(path, answer);
    }
    require(&folder, &[("acme/vpc/aws", "")]);
    assert_eq!(folder.get(false), "");
    let manifest = folder.read(MANIFEST);
    let url = |path| registry.url(path);
    let oci = format!("oci://{}/none", registry.host());
    for (source, version, expected) in [
        ("acme/none/aws".into(), "", "not found in the registry"),
        ("acme/vpc/aws".into(), "> 1", "The newest is 1.0.0"),
        ("acme/vpc/aws//none".into(), "", "has no folder \"none\""),
        ("acme/beta/aws".into(), ">= 0", "only prereleases"),
        ("acme/loop/aws".into(), "", "gives a registry address"),
        ("acme/gone/aws".into(), "", "404"),
        ("acme/private/aws".into(), "", "purlin login"),
        (url("/a.zip"), "1.0.0", "Only a module from a registry"),
        (url("/a.zip?checksum=md5:00112233445566778899aabbccddeeff"), "", "does not match"),
        (url("/a.zip?checksum=crc:00"), "", "A checksum is"),
        (url("/a.zip?archive=rar"), "", "\"rar\" is not supported"),
        (url("/cut.zip?token=hush").replace("://", "://me:hush@"), "", "The download failed"),
        (url("/text.zip"), "", "cannot be unpacked"),
        (url("/escape.zip"), "", "leads out"),
        (url("/escape.tgz"), "", "leads out"),
        (url("/large.zip"), "", "limit of 1 MiB"),
        (url("/again"), "", "more than 10 times"),
        (url("/plain"), "", "no X-Terraform-Get"),
        (oci.clone(), "", "latest is not found"),
        (oci + "?ref=a", "", "either tag"),
    ] {
        require(&folder, &[(&source, version)]);
        let said = folder.get(false) + &folder.progress();
        assert_has(&said, expected);
        assert!(!said.contains("hush"), "{said}");
        assert_eq!(installed_names(&folder), ["m0", "modules.json"], "{source}");
        assert_eq!(folder.read(MANIFEST), manifest);
    }
    assert_eq!(folder.read("work/.terraform/modules/m0/main.tf"), "# good");
    assert!(!folder.path("work/.terraform/escaped.tf").exists());
}

/// Answers as a git host does, for the repository `repo` under any name.
fn serve_git(server: &Server, folder: &Folder) -> Option<()> {
    let (git, repo) = (Tools::find()?.program("git")?, folder.path("repo"));
    server.handle("/", move |seen: &Seen| {
        let is_listing = seen.path.ends_with("/info/refs");
        let mut command = Command::new(&git);
        command.args(["upload-pack", "--stateless-rpc"]);
        command.args(is_listing.then_some("--advertise-refs")).arg(&repo);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(&seen.body).unwrap();
        let (head, kind) = match is_listing {
            true => ("001e# service=git-upload-pack\n0000", "advertisement"),
            false => ("", "result"),
        };
        let body = [head.as_bytes(), &child.wait_with_output().unwrap().stdout].concat();
        let content_type = format!("application/x-git-upload-pack-{kind}");
        Some(Answer::bytes(body).header("Content-Type", &content_type))
    });
    Some(())
}

#[test]
fn git_over_https_and_its_shorthands() {
    let server = Server::start();
    let folder = folder_with(&server);
    let Some(()) = repository(&folder).and_then(|_| serve_git(&server, &folder)) else { return };
    let aliases = "insteadOf = https://github.com/\ninsteadOf = https://bitbucket.org/";
    folder.write(".gitconfig", &format!("[url \"{}\"]\n{aliases}\n", server.url("/")));
    let direct = format!("git::{}//modules/a?ref=next/x&depth=1", server.url("/repo.git"));
    call(&folder, &[&direct, "github.com/acme/hub//modules/a?ref=v1"]);
    check_against_opentofu(&folder, &["# 3", "# 1"]);

    // OpenTofu would ask Bitbucket's API about this one.
    call(&folder, &["bitbucket.org/acme/bucket//modules/a"]);
    assert_eq!((folder.get(false), innermost(&folder)), (String::new(), "# 2".into()));
    assert!(server.count("/acme/hub.git/") > 0 && server.count("/acme/bucket.git/") > 0);
}

#[test]
fn git_over_ssh_uses_the_given_key() {
    let mut folder = Folder::new();
    let (Some(_), Some(sshd)) = (repository(&folder), Sshd::start()) else { return };
    sshd.keygen(&["-t", "ed25519", "-f", "user"]);
    sshd.authorize(&sshd.read("user.pub"));
    let port = sshd.port;
    folder.write("known_hosts", &format!("[127.0.0.1]:{port} {}", sshd.read("host_ed25519.pub")));
    let ssh = format!(
        "ssh -F none -o BatchMode=yes -o IdentityAgent=none -o IdentityFile=none -o UserKnownHostsFile={}",
        folder.path("known_hosts").display()
    );
    folder.env.push(("GIT_SSH_COMMAND".into(), ssh.into()));
    let repo = folder.path("repo").display().to_string();
    let source = format!("git::ssh://{USER}@127.0.0.1:{port}{repo}//modules/a?ref=v1&depth=1");
    call(&folder, &[&source]);
    assert_has(&folder.get(false), "Permission denied");

    let key = BASE64_STANDARD.encode(sshd.read("user"));
    call(&folder, &[&format!("{source}&sshkey={key}")]);
    assert_eq!((folder.get(false), innermost(&folder)), (String::new(), "# 1".into()));
    assert!(!folder.progress().contains(&key[..40]));
}

fn set_all(folder: &mut Folder, variables: Vec<(String, String)>) {
    folder.env.retain(|(name, _)| variables.iter().all(|(new, _)| name != &**new));
    folder.env.extend(variables.into_iter().map(|(name, value)| (name.into(), value.into())));
}

#[test]
fn s3_archives_and_folders_match_opentofu() {
    let Some(moto) = Moto::shared() else { return };
    // OpenTofu speaks only https to a store that is not Amazon's.
    let front = Server::start();
    front.handle("/", |seen| Some(moto.answer(seen)));
    let mut folder = folder_with(&front);
    set_all(&mut folder, moto.env());
    moto.create_bucket("modules");
    moto.put_object("modules", "a/vpc.zip", package("zip"));
    moto.put_object("modules", "b/main.tf", "# folder");
    moto.put_object("modules", "b/sub/main.tf", "# inside");
    let source = |path: &str| format!("s3::{}", front.url(&format!("/modules/{path}")));
    let with_keys = "a/vpc.zip//sub?aws_access_key_id=given&aws_access_key_secret=hush";
    call(&folder, &[&source("a/vpc.zip"), &source(with_keys), &source("b"), &source("b//sub")]);
    assert_eq!(folder.get(false), "");
    assert!(front.requests().iter().any(|seen| seen.header("authorization").contains("=given/")));
    assert!(!folder.progress().contains("hush"));
    check_against_opentofu(&folder, &["# zip", "# zip sub", "# folder", "# inside"]);

    for (path, expected) in [("none.zip", "has no object"), ("none", "has no folder")] {
        call(&folder, &[&source(path)]);
        assert_has(&folder.get(false), expected);
    }
}

#[test]
fn gcs_archives_and_folders_install() {
    let (gcs, mut folder) = (Gcs::start(), Folder::new());
    set_all(&mut folder, gcs.env());
    folder.env.push(("GOOGLE_OAUTH_ACCESS_TOKEN".into(), gcs::TOKEN.into()));
    gcs.put_object("a/vpc.zip", package("zip"));
    gcs.put_object("b/main.tf", "# folder");
    gcs.put_object("c/../../escaped.tf", "");
    let source = |path: &str| format!("www.googleapis.com/storage/v1/{}/{path}", gcs::BUCKET);
    call(&folder, &[&format!("gcs::https://{}", source("a/vpc.zip//sub")), &source("b")]);
    assert_eq!(folder.get(false), "");
    assert_eq!(texts(&folder), ["# zip sub", "# folder"]);
    call(&folder, &[&source("c")]);
    assert_has(&folder.get(false), "outside the package");
}
