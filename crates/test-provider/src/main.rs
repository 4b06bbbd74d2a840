//! The lab provider, against which Purlin and its peers are tested. `README.md` is its manual.
//!
//! Invariant: touches nothing outside its folder and its socket. A request that breaks the protocol
//! makes it panic, so that a test cannot miss one.

mod call;
mod folder;
mod functions;
mod objects;
mod provider;
mod resources;
mod schema;
mod server;
mod wire;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::{env, fs, panic, process};

use purlin_plugin::proto::MAGIC_COOKIE;
use serde_json::json;
use tokio::net::UnixListener;

use crate::provider::Lab;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let debug = env::args().any(|argument| argument == "-debug");
    if let Some(reason) = refusal().filter(|_| !debug) {
        eprintln!("{reason}");
        return ExitCode::FAILURE;
    }
    behave_like_a_go_plugin();

    let lab = Arc::new(Lab::from_environment());
    let _presence = lab.folder.announce_process();
    if lab.call("start", "", json!({ "alive": lab.folder.count_processes() })).await.failed() {
        eprintln!("The lab was told not to start.");
        return ExitCode::FAILURE;
    }

    let folder = env::var_os("PLUGIN_UNIX_SOCKET_DIR").map_or_else(env::temp_dir, PathBuf::from);
    let socket = folder.join(format!("lab{}", process::id()));
    let _ = fs::remove_file(&socket);
    let listener = UnixListener::bind(&socket).expect("the socket folder is writable");
    if debug {
        let address = json!({ "Network": "unix", "String": socket });
        let entry = json!({ "Protocol": "grpc", "ProtocolVersion": 6, "Pid": process::id(), "Test": true, "Addr": address });
        println!("{}", json!({ "example.test/purlin/lab": entry }));
    } else {
        println!("1|6|unix|{}|grpc|", socket.display());
    }
    lab.shutdown.run_until_cancelled(server::serve(listener, lab.clone())).await;
    lab.call("stop", "", json!({})).await;
    let _ = fs::remove_file(&socket);
    ExitCode::SUCCESS
}

fn refusal() -> Option<&'static str> {
    let variable = |name| env::var(name).unwrap_or_default();
    if variable(MAGIC_COOKIE.0) != MAGIC_COOKIE.1 {
        Some("This program is a provider plugin, and is not meant to be run by hand.")
    } else if !variable("PLUGIN_PROTOCOL_VERSIONS").split(',').any(|version| version == "6") {
        Some("The lab provider speaks only protocol 6.")
    } else if !variable("PLUGIN_CLIENT_CERT").is_empty() {
        Some("The lab provider has no TLS. Set TF_DISABLE_PLUGIN_TLS=1.")
    } else {
        None
    }
}

/// Ignores Ctrl-C, and dies of a panic in any task.
fn behave_like_a_go_plugin() {
    // SAFETY: ignoring a signal installs no handler.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::exit(2);
    }));
}
