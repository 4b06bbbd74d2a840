//! Signing in through a real OpenID provider.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::TcpStream;

use purlin_testkit::browser::Browser;
use purlin_testkit::oidc::{CLIENT_SECRET, Provider};
use purlin_testkit::server::Server;
use regex::Regex;
use url::{Position, Url};

use super::access::{audit, cookie};
use super::{Api, Launch, Reply, Site};

const ROLES: &str = "-oidc-role=admin=email:lead@example.test -oidc-role=viewer=domain:example.test \
                     -oidc-role=deployer=group:cn=platform";

fn launch(site: &Site, provider: &Provider, client: &str, roles: &str) -> Launch {
    let issuer = provider.issuer();
    let flags = format!("-workers=0 -oidc-issuer={issuer} -oidc-client-id={client} {roles}");
    site.server(&flags).env("PURLIN_OIDC_CLIENT_SECRET", CLIENT_SECRET)
}

/// A sign-in that has begun.
struct Attempt {
    cookie: String,
    page: String,
}

impl Attempt {
    fn begin(server: &Api) -> Self {
        let reply = server.request("GET", "/sign-in/oidc?next=/audit").send().is(303);
        Self { cookie: cookie(&reply), page: reply.header("location").to_owned() }
    }

    /// Goes through the provider's pages, and gives the path to which it sends the browser back.
    fn answer_as(&self, person: &str) -> String {
        let (mut url, mut jar) = (Url::parse(&self.page).unwrap(), BTreeMap::new());
        let cookie = Regex::new("(?i)set-cookie: (.*?)=(.*?);").unwrap();
        let location = Regex::new(r"(?i)location: (\S+)").unwrap();
        while url.host_str() == Some("localhost") {
            if url.path().starts_with("/interaction/") {
                url.set_query(Some(&format!("as={person}")));
            }
            let cookies = Vec::from_iter(jar.iter().map(|(name, value)| format!("{name}={value}")));
            let (target, host) = (&url[Position::BeforePath..], url.authority());
            let head = format!("Host: {host}\r\nCookie: {}\r\n", cookies.join("; "));
            let mut stream = TcpStream::connect(("127.0.0.1", url.port().unwrap())).unwrap();
            stream.write_all(format!("GET {target} HTTP/1.0\r\n{head}\r\n").as_bytes()).unwrap();
            let mut reply = String::new();
            stream.read_to_string(&mut reply).unwrap();
            for set in cookie.captures_iter(&reply) {
                jar.insert(set[1].to_owned(), set[2].to_owned());
            }
            let next = location.captures(&reply).expect(&reply);
            url = url.join(&next[1]).unwrap();
        }
        url[Position::BeforePath..].to_owned()
    }

    fn come_back(&self, server: &Api, path: &str) -> Reply {
        server.request("GET", path).header("Cookie", &self.cookie).send()
    }
}

fn sign_in(server: &Api, person: &str) -> Reply {
    let attempt = Attempt::begin(server);
    attempt.come_back(server, &attempt.answer_as(person))
}

fn home(server: &Api, signed_in: &Reply) -> Reply {
    server.request("GET", "/").header("Cookie", &cookie(signed_in)).send()
}

#[test]
fn people_get_the_highest_role_that_a_rule_gives_them() {
    let Some(provider) = Provider::shared() else { return };
    let server = launch(&Site::sqlite(), provider, "purlin", ROLES).start();
    for (person, shown) in [
        ("lead", "Lead@example.test · admin"),
        ("builder", "builder@example.test · deployer"),
        ("cleo", "cleo@example.test · viewer"),
        ("nameless", "oidc:nameless · deployer"),
    ] {
        let reply = sign_in(&server, person).is(303);
        assert_eq!(reply.header("location"), "/audit");
        home(&server, &reply).is(200).shows(shown);
    }
    for (person, reason) in [
        ("dan", "dan@other.example.test has no role"),
        ("unverified", "oidc:unverified has no role"),
        ("nobody", "There is no such person"),
    ] {
        assert_eq!(sign_in(&server, person).is(403).shows(reason).header("set-cookie"), "");
    }
    let entries = audit(&server);
    assert_eq!(entries[1], "Lead@example.test session.begin Lead@example.test");
    assert_eq!(entries[6], "oidc:unverified session.refuse oidc:unverified");
    assert!(!server.printed().contains(CLIENT_SECRET));
}

#[test]
fn a_reply_counts_only_for_the_attempt_that_asked_for_it() {
    let Some(provider) = Provider::shared() else { return };
    let server = launch(&Site::sqlite(), provider, "purlin", ROLES).start();
    let refused = |reply: Reply, logged: &str| {
        reply.is(403).shows("was not accepted");
        let event = server.events().pop().unwrap().to_string();
        assert!(event.contains(logged), "{event}");
    };
    let [mine, other] = [(); 2].map(|()| Attempt::begin(&server));
    let back = mine.answer_as("lead");
    server.request("GET", &back).send().is(403).shows("another browser");
    other.come_back(&server, &back).is(403).shows("another browser");

    for (parameter, logged) in [("nonce", "nonce"), ("code_challenge", "invalid_grant")] {
        let pattern = Regex::new(&format!("{parameter}=[^&]+")).unwrap();
        let page = pattern.replace(&mine.page, pattern.find(&other.page).unwrap().as_str());
        let mixed = Attempt { cookie: mine.cookie.clone(), page: page.into_owned() };
        refused(mixed.come_back(&server, &mixed.answer_as("lead")), logged);
    }
    refused(sign_in(&server, "garbled"), "Signature");

    mine.come_back(&server, &back).is(303);
    refused(mine.come_back(&server, &back), "invalid_grant");
}

#[test]
fn changing_the_rules_signs_people_out() {
    let (Some(provider), Some(site)) = (Provider::shared(), Site::postgres()) else { return };
    let public =
        |roles| launch(&site, provider, "public", roles).without("PURLIN_OIDC_CLIENT_SECRET");
    let signed_in = sign_in(&public(ROLES).start(), "lead").is(303);
    home(&public(ROLES).start(), &signed_in).is(200);
    home(&public("-oidc-role=viewer=group:staff").start(), &signed_in).is(401);
    home(&site.server("-workers=0").start(), &signed_in).is(401);
}

#[test]
fn only_the_path_of_url_is_in_the_redirect_uri() {
    let Some(provider) = Provider::shared() else { return };
    let start = |flags: &str| {
        let flags = format!("{ROLES} -atlantis-url=http://127.0.0.1/infra {flags}");
        launch(&Site::sqlite(), provider, "purlin", &flags).start()
    };
    assert_eq!(sign_in(&start(""), "lead").is(303).header("location"), "/infra/audit");
    let page = Attempt::begin(&start("-url=http://127.0.0.1/infra")).page;
    assert!(page.contains("127.0.0.1%2Finfra%2Fsign-in%2Foidc%2Fcallback"), "{page}");
}

#[test]
fn wrong_settings_are_reported() {
    let site = Site::sqlite();
    let flags = "-workers=0 -oidc-client-id=purlin -oidc-issuer";
    site.server(&format!("{flags}=http://a.test {ROLES}")).fails_with("must be an https URL");
    site.server(&format!("{flags}=https://a.test")).fails_with("-oidc-role");
    site.server(&format!("{flags}=https://a.test -oidc-role=admin=lead")).fails_with("ROLE=email:");

    // Tokens work while the provider does not.
    let absent = Server::plain();
    let server = site.server(&format!("{flags}={} {ROLES}", absent.url("/"))).start();
    server.request("GET", "/sign-in/oidc").send().is(500).shows("cannot be used now");
    assert!(server.printed().contains("404 Not Found"));
    server.get("/environments").is(200);
}

#[test]
fn a_browser_keeps_its_cookies_on_the_way_through_the_provider() {
    let (Some(provider), Some(mut browser)) = (Provider::shared(), Browser::start()) else {
        return;
    };
    let server = launch(&Site::sqlite(), provider, "purlin", ROLES).start();
    browser.open(&format!("{}/audit", server.url));
    browser.click("Continue with localhost");
    browser.click("lead");
    browser.sees("main", "admin, by OIDC");
    browser.click("Sign out");
    browser.sees("h1", "Sign in");
    assert_eq!(browser.complaints(), [""; 0]);
}
