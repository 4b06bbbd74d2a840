//! Packages and servers that misbehave.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use purlin_testkit::registry::{SigningKey, sha256, zip};
use purlin_testkit::server::Answer;
use serde_json::json;

use super::*;

fn forged() -> Vec<u8> {
    zip(&[("terraform-provider-a", b"forged")])
}

impl Site {
    /// Expects `init` to fail and keep nothing, and to succeed once the server is mended.
    #[track_caller]
    fn refuses(&self, error: &str) {
        self.purlin("init").env("TF_PROVIDER_DOWNLOAD_RETRY", "0").fails_with(error);
        let left =
            [files_under(&self.cache()), files_under(&self.project.path(".terraform/providers"))]
                .concat();
        assert!(left.is_empty() && !self.project.path(LOCK_FILE).exists(), "{left:?}");
        self.publish(&self.release);
        self.purlin("init").succeeds();
    }

    fn describe(&self, field: &str, value: &str) {
        self.registry.edit(&self.release.description(&platform()), |it| it[field] = value.into());
    }

    fn serve(&self, suffix: &str, content: Vec<u8>) {
        self.registry.route(&self.release.file(suffix), Answer::bytes(content));
    }

    fn sums(&self) -> Vec<u8> {
        self.registry.routed(&self.release.file("SHA256SUMS")).unwrap().body
    }
}

#[test]
fn what_a_registry_cannot_vouch_for_is_refused_and_leaves_nothing() {
    type Damage = fn(&Site);
    let cases: [(Damage, &str); 11] = [
        (
            |it| it.registry.route(&it.package(), Answer::bytes(forged())),
            "does not match its checksum",
        ),
        (
            |it| {
                it.registry
                    .route(&it.package(), it.registry.routed(&it.package()).unwrap().truncated())
            },
            "cut short",
        ),
        (|it| it.registry.route(&it.package(), Answer::status(403)), "403 Forbidden"),
        (|it| it.describe("shasum", &sha256(&forged())), "does not match the release's list"),
        (|it| it.describe("filename", "other.zip"), "lacks other.zip"),
        (|it| it.describe("os", "plan9"), "described a package for plan9"),
        (|it| it.describe("download_url", "file:///a.zip"), "not http or https"),
        (|it| it.serve("SHA256SUMS", [it.sums(), b"\n".into()].concat()), "signature"),
        (
            |it| it.serve("SHA256SUMS.sig", SigningKey::generate().sign(&it.sums())),
            "not valid for any",
        ),
        (|it| it.serve("SHA256SUMS.sig", Vec::new()), "not an OpenPGP signature"),
        (
            |it| {
                it.registry.edit(&it.release.description(&platform()), |it| {
                    it["protocols"] = json!(["4.0"])
                })
            },
            "protocol 4.0",
        ),
    ];
    for (damage, error) in cases {
        let site = Site::new();
        damage(&site);
        site.refuses(error);
    }
}

#[test]
fn a_mirror_is_held_to_its_own_checksums() {
    let site = Site::new();
    site.configure(NETWORK_MIRROR);
    let path = site.package().replace("/files/", &format!("/mirror/{DEFAULT_HOST}/"));
    site.registry.route(&path, Answer::bytes(forged()));
    site.refuses("does not match its checksum");

    let site = Site::new();
    site.configure(OCI_MIRROR);
    let digest = sha256(&site.registry.routed(&site.package()).unwrap().body);
    site.registry
        .route(&format!("/v2/public/acme/a/blobs/sha256:{digest}"), Answer::bytes(forged()));
    site.refuses("does not match its checksum");
}

#[test]
fn a_signed_package_that_differs_from_the_lock_file_is_refused() {
    let site = Site::new();
    site.purlin("init").succeeds();
    let lock = site.reset();
    site.purlin("cache clear").succeeds();
    site.project.write(LOCK_FILE, &lock);
    site.publish(&Release { packages: vec![(platform(), forged())], ..site.release.clone() });
    site.purlin("init").fails_with("does not match the lock file");
    assert_eq!((files_under(&site.cache()), site.project.read(LOCK_FILE)), (Vec::new(), lock));
}

#[test]
fn passing_failures_are_retried_without_showing_a_signed_url() {
    let (site, attempts) = (Site::new(), AtomicUsize::new(0));
    site.describe("download_url", &format!("{}?signature=s3cret", site.package()));
    let failures = [Answer::status(503), Answer::bytes("half").truncated()];
    site.registry.handle(&site.package(), move |_| {
        failures.get(attempts.fetch_add(1, Ordering::Relaxed)).cloned()
    });
    let first = AtomicUsize::new(0);
    site.registry.handle("/v1/", move |_| {
        (first.fetch_add(1, Ordering::Relaxed) == 0).then(|| Answer::status(429))
    });
    site.purlin("init").succeeds().shows("- Retrying acme/a v1.0.0").hides("s3cret");
    assert_eq!(site.registry.count(".zip"), 3);
}

#[test]
fn the_first_interrupt_ends_a_download_and_keeps_nothing() {
    for line in ["init", "plan -all"] {
        let site = Site::new();
        site.project.write("backend.tf", "terraform {\n backend \"local\" {}\n}\n");
        let (_release, held) = std::sync::mpsc::channel::<()>();
        let held = Mutex::new(held);
        site.registry.handle(&site.package(), move |_| {
            let _ = held.lock().unwrap().recv_timeout(Duration::from_secs(20));
            None
        });
        let mut running = site.purlin(line).spawn();
        crate::support::wait_until("the download", || site.registry.count(".zip") == 1);
        running.signal(libc::SIGINT);
        assert!(!running.output().status.success(), "{line}");
        assert!(!site.project.path(&program()).exists() && !site.project.path(LOCK_FILE).exists());
    }
}

#[test]
fn packages_are_downloaded_side_by_side() {
    let (site, arrived) = (Site::new(), Arc::new((Mutex::new(0), Condvar::new())));
    site.publish(&Release::new("hashicorp/b", "0.1.0"));
    site.project.write("b.tf", "provider \"b\" {}");
    // Neither package is sent before both have been asked for.
    site.registry.handle("/files/", move |seen| {
        let mut count = seen.path.ends_with(".zip").then(|| arrived.0.lock().unwrap())?;
        *count += 1;
        arrived.1.notify_all();
        let wait = arrived.1.wait_timeout_while(count, Duration::from_secs(20), |count| *count < 2);
        wait.unwrap().1.timed_out().then(|| Answer::status(400))
    });
    site.purlin("init").succeeds();
}

#[test]
fn what_a_registry_lacks_or_warns_of_is_explained() {
    let site = Site::new();
    site.registry
        .edit("/v1/providers/acme/a/versions", |it| it["warnings"] = json!(["It has moved."]));
    site.purlin("init").succeeds().shows("It has moved.");
    site.project.write("b.tf", "provider \"b\" {}");
    site.purlin("init").fails_with("Cannot find hashicorp/b").shows("required_providers");
    site.registry.route("/.well-known/terraform.json", Answer::json(&json!({})));
    site.purlin("init").fails_with("does not offer the service providers.v1");
    site.registry.route("/.well-known/terraform.json", Answer::bytes("<html>"));
    site.purlin("init").fails_with("other than the expected JSON");
}

#[test]
fn an_oci_registry_may_send_its_tags_in_pages() {
    let site = Site::new();
    site.configure(OCI_MIRROR);
    site.registry.handle("/v2/public/acme/a/tags/list", |seen| {
        let page = Answer::json(&json!({"tags": ["latest", "1.9", "v1.9.0"]}));
        seen.query.is_empty().then(|| page.header("Link", "<list?last=v1.9.0>; rel=\"next\""))
    });
    site.purlin("init").succeeds().shows("Installed acme/a v1.0.0").shows("providers lock");
}

#[test]
fn a_mirror_may_keep_its_documents_compressed() {
    let site = Site::new();
    site.configure(NETWORK_MIRROR);
    let index = format!("/mirror/{DEFAULT_HOST}/acme/a/index.json");
    site.project.write("index", site.registry.routed(&index).unwrap().body);
    site.project.program("gzip", "index").succeeds();
    let packed = std::fs::read(site.project.path("index.gz")).unwrap();
    site.registry.route(&index, Answer::bytes(packed).header("Content-Encoding", "gzip"));
    site.purlin("init").succeeds().shows("Installed acme/a v1.0.0");
}
