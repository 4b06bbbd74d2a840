//! Each way that a `connection` block reaches, recognises and convinces a server.

use std::process::Stdio;

use purlin_testkit::Tools;
use purlin_testkit::sshd::{PASSWORD, Sshd, USER};
use serde_json::{Value as Json, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use crate::support::{Workstation, to, until};

#[tokio::test]
async fn private_keys_of_each_kind_and_format() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    for (name, options) in [
        ("ed25519", "-t ed25519"),
        ("rsa", "-t rsa -b 2048"),
        ("rsa-pem", "-t rsa -b 2048 -m PEM"),
        ("ecdsa-pem", "-t ecdsa -b 384 -m PEM"),
        ("ecdsa-pkcs8", "-t ecdsa -m PKCS8"),
    ] {
        server.keygen(&options.split(' ').chain(["-f", name]).collect::<Vec<_>>());
        server.authorize(&server.read(&format!("{name}.pub")));
        let as_windows_saves_it = format!("\u{feff}{}", server.read(name).replace('\n', "\r\n"));
        let key = if name == "ed25519" { as_windows_saves_it } else { server.read(name) };
        here.inline("true", &to(&server, json!({ "password": null, "private_key": key })))
            .await
            .succeeds();
    }
}

#[tokio::test]
async fn each_credential_is_tried_and_a_refusal_names_them_without_showing_them() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    let stranger = server.read("ca");
    here.inline("true", &to(&server, json!({ "private_key": stranger }))).await.succeeds();
    let wrong = to(&server, json!({ "private_key": stranger, "password": "hunter2" }));
    let outcome =
        here.inline("true", &wrong).await.fails_with("refused the private key and the password");
    assert!(!format!("{outcome:?}").contains("hunter2"));
    here.inline("true", &to(&server, json!({ "password": null })))
        .await
        .fails_with("needs a private key");
}

#[tokio::test]
async fn a_certificate_stands_in_for_an_authorized_key() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    for (kind, principal) in [("ed25519", USER), ("rsa", USER), ("ecdsa", "someone-else")] {
        server.keygen(&["-t", kind, "-f", kind]);
        server.keygen(&["-s", "ca", "-I", "test", "-n", principal, kind]);
        let certificate = server.read(&format!("{kind}-cert.pub"));
        let login = json!({ "password": null, "private_key": server.read(kind), "certificate": certificate });
        let outcome = here.inline("true", &to(&server, login)).await;
        if principal == USER {
            outcome.succeeds()
        } else {
            outcome.fails_with("refused the certificate")
        };
    }
}

#[tokio::test]
async fn the_host_key_is_the_hosts_own_or_its_authoritys() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    let pinned = |name: &str| to(&server, json!({ "host_key": server.read(name) }));
    let mismatch = "neither the configured host key";
    here.inline("true", &pinned("ca.pub")).await.fails_with(mismatch);
    assert!(!server.read("log").contains("password"));

    server.configure("HostCertificate @/host_ed25519-cert.pub");
    for (signing, trusted) in [
        ("-s ca -n other.test", false),
        ("-s ca -n 127.0.0.1 -V -2w:-1w", false),
        ("-s host_ecdsa -n 127.0.0.1", false),
        ("-s ca -n 127.0.0.1", true),
    ] {
        server.keygen(
            &signing.split(' ').chain(["-h", "-I", "host", "host_ed25519"]).collect::<Vec<_>>(),
        );
        let outcome = here.inline("true", &pinned("ca.pub")).await;
        if trusted {
            outcome.succeeds()
        } else {
            outcome.fails_with(mismatch)
        };
    }
    for own in ["host_ed25519.pub", "host_ecdsa.pub"] {
        here.inline("true", &pinned(own)).await.succeeds();
    }
}

#[tokio::test]
async fn the_agent_logs_in_with_the_preferred_key_and_is_forwarded() {
    let (Some(server), mut here) = (Sshd::start(), Workstation::new()) else { return };
    let program = |name| Tools::find().unwrap().program(name).unwrap();
    let socket = here.path("agent");
    let mut agent = Command::new(program("ssh-agent"));
    let _agent =
        agent.arg("-Da").arg(&socket).stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    until(|| std::os::unix::net::UnixStream::connect(&socket).is_ok()).await;
    server.keygen(&["-t", "rsa", "-b", "2048", "-C", "keys/deploy", "-f", "deploy"]);
    server.authorize(&server.read("deploy.pub"));
    let mut add = Command::new(program("ssh-add"));
    add.args(["ca", "host_ecdsa", "host_ed25519", "deploy"].map(|name| server.path(name)));
    assert!(add.env("SSH_AUTH_SOCK", &socket).output().await.unwrap().status.success());
    here.env.push(("SSH_AUTH_SOCK".into(), socket.into()));

    let list_keys = format!("{:?} -l", program("ssh-add"));
    here.inline(&list_keys, &to(&server, json!({ "password": null })))
        .await
        .succeeds()
        .shows("keys/deploy");
    here.inline(&list_keys, &to(&server, json!({ "agent": false })))
        .await
        .fails_with("exit status: 2");
    server.configure("MaxAuthTries 2");
    here.inline("true", &to(&server, json!({ "password": null }))).await.fails_with("The host");
    for identity in [json!("deploy"), json!(server.path("deploy"))] {
        let connection = to(&server, json!({ "password": null, "agent_identity": identity }));
        here.inline("true", &connection).await.succeeds();
    }
}

#[tokio::test]
async fn a_bastion_has_its_own_credentials_and_host_key() {
    let (Some(server), Some(bastion)) = (Sshd::start(), Sshd::start()) else { return };
    let here = Workstation::new();
    bastion.keygen(&["-t", "ed25519", "-f", "key"]);
    bastion.authorize(&bastion.read("key.pub"));
    bastion.configure("PasswordAuthentication no");
    let route = json!({
        "host_key": server.read("host_ed25519.pub"),
        "bastion_host": "127.0.0.1",
        "bastion_port": bastion.port,
        "bastion_private_key": bastion.read("key"),
        "bastion_host_key": bastion.read("host_ed25519.pub"),
    });
    let mut connection = to(&server, route);
    here.inline("touch reached", &connection).await.succeeds();
    assert!(server.path("home/reached").exists());

    bastion.configure("AllowTcpForwarding no");
    here.inline("true", &connection).await.fails_with("cannot be reached from the bastion");
    connection["bastion_host_key"] = server.read("host_ed25519.pub").into();
    here.inline("true", &connection).await.fails_with("The bastion has a key that is neither");
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn an_http_proxy_makes_the_tunnel() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (proxy_port, port) = (listener.local_addr().unwrap().port(), server.port);
    tokio::spawn(async move {
        loop {
            let mut client = BufReader::new(listener.accept().await.unwrap().0);
            let mut request = String::new();
            while client.read_line(&mut request).await.unwrap() > 2 {}
            assert!(request.starts_with(&format!("CONNECT 127.0.0.1:{port} HTTP/1.1\r\n")));
            if request.contains("Proxy-Authorization: Basic dTpw\r\n") {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
                let mut target = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                let _ = copy_bidirectional(&mut client, &mut target).await;
            } else {
                client.write_all(b"HTTP/1.1 407 No\r\n\r\n").await.unwrap();
            }
        }
    });
    let route =
        json!({ "proxy_host": "127.0.0.1", "proxy_port": proxy_port, "proxy_user_name": "u" });
    let mut connection = to(&server, route);
    here.inline("true", &connection).await.fails_with("HTTP status 407");
    connection["proxy_user_password"] = "p".into();
    here.inline("true", &connection).await.succeeds();
}

#[tokio::test]
async fn a_machine_that_is_not_ready_is_tried_again() {
    let (Some(server), mut here) = (Sshd::start(), Workstation::new()) else { return };
    here.interrupt_at = "never";
    server.configure("PasswordAuthentication no");
    let connection = to(&server, json!({ "timeout": "120" }));
    let (outcome, ()) = tokio::join!(here.inline("true", &connection), async {
        until(|| server.connections() > 1).await;
        server.configure("");
    });
    outcome.succeeds().shows("Trying again").shows("Invalid connection timeout");
}

#[tokio::test]
async fn a_silent_server_meets_the_timeout() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = silent.local_addr().unwrap().port();
    let connection =
        json!({ "host": "127.0.0.1", "port": port, "password": PASSWORD, "timeout": "0.1s" });
    Workstation::new()
        .inline("true", &connection)
        .await
        .fails_with("timeout: The host did not answer.");
}

#[tokio::test]
async fn bad_connection_blocks_are_refused_by_name() {
    let (Some(server), here) = (Sshd::start(), Workstation::new()) else { return };
    server.keygen(&["-t", "ed25519", "-N", "passphrase", "-a", "1", "-f", "locked"]);
    for (more, message) in [
        (json!({ "type": "winrm" }), "WinRM connections are not supported"),
        (json!({ "type": "secret" }), "Its type"),
        (json!({ "host": "" }), "Its host"),
        (json!({ "port": 65536 }), "Its port"),
        (json!({ "target_platform": "secret" }), "Its target_platform"),
        (json!({ "private_key": "~/.ssh/secret" }), "Its private_key is not"),
        (json!({ "private_key": server.read("locked") }), "passphrase"),
        (
            json!({ "private_key": server.read("ca"), "certificate": server.read("ca.pub") }),
            "Its certificate",
        ),
        (
            json!({ "bastion_host": "127.0.0.1", "bastion_host_key": "secret" }),
            "Its bastion_host_key",
        ),
        (json!({ "agent": true }), "SSH_AUTH_SOCK"),
        (json!({ "proxy_host": "127.0.0.1" }), "Its proxy_port"),
    ] {
        let outcome = here.inline("true", &to(&server, more)).await.fails_with(message);
        assert!(!outcome.problems.contains("secret"));
    }
    here.inline("true", &Json::Null).await.fails_with("Missing connection block");
    assert_eq!(server.connections(), 0);
}
