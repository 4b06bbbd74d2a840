use std::os::unix::fs::PermissionsExt;

use purlin_testkit::postgres::{PASSWORD, Postgres, USER};

use super::suite::{self, Subject};
use super::with_backend;
use crate::support::{Project, held_resource, wait_until};

#[test]
fn passes_the_suite() {
    let Some(server) = Postgres::start() else { return };
    // OpenTofu fails when two runs make it at once.
    server.query("CREATE SEQUENCE global_states_id_seq AS bigint");
    suite::run(server.port, &|name, port| Subject {
        kind: "pg",
        settings: format!(
            "conn_str = \"postgres://{USER}@127.0.0.1:{port}/postgres\"\nschema_name = \"{name} \\\"X\\\"\""
        ),
        env: vec![("PGPASSWORD".to_owned(), PASSWORD.to_owned())],
        has_workspaces: true,
        lock_outlives_holder: false,
    });
}

#[test]
fn connections_and_tables_follow_the_settings() {
    let Some(server) = Postgres::start() else { return };
    let Some(project) = Project::with_tools(&with_backend("\"pg\" {}")) else { return };
    let (port, authority) = (server.port, server.certificate());
    let init = |conn_str: &str| project.purlin("init -reconfigure").env("PG_CONN_STR", conn_str);
    let pairs = format!("host=127.0.0.1 port={port} dbname=postgres user={USER}");
    let full = format!("{pairs} password='{PASSWORD}'");

    init(&full)
        .env("PG_SKIP_TABLE_CREATION", "T")
        .env("PG_SKIP_INDEX_CREATION", "1")
        .fails_with("does not exist");
    init(&full).succeeds();
    project
        .peer("tofu", "init -reconfigure")
        .env("PG_CONN_STR", &full)
        .env("PG_SCHEMA_NAME", "theirs")
        .succeeds();
    let layout = |schema: &str| {
        server.query(&format!("\\d {schema}.states")).replace(schema, "")
            + &server.query(&format!(
                "SELECT indexname FROM pg_indexes WHERE schemaname = '{schema}' ORDER BY 1"
            ))
    };
    assert_eq!(layout("terraform_remote_state"), layout("theirs"));

    init(&format!("postgres://{USER}:se%2Fcret%20word@127.0.0.1:{port}/postgres?sslmode=disable&search_path=a,+b")).succeeds();
    init(&format!("postgres://{USER}:{PASSWORD}@127.0.0.1:{port}/postgres"))
        .fails_with("conn_str")
        .hides("cret");
    init(&format!("{pairs} password=wrong")).fails_with("password authentication failed");
    init(&format!("{full} service=x")).fails_with("\"service\" is not supported");
    let socket = init("")
        .env("PGHOST", server.socket_dir().to_str().unwrap())
        .env("PGPORT", &port.to_string());
    socket.env("PGUSER", USER).env("PGDATABASE", "postgres").succeeds();

    let trusting = format!("{full} sslrootcert={}", authority.display());
    init(&format!("{full} sslmode=verify-ca")).fails_with("certificate");
    init(&format!("{trusting} sslmode=verify-ca")).succeeds();
    init(&format!("{trusting} sslmode=verify-full")).fails_with("certificate");
    init(&format!("{trusting} sslmode=verify-full host=localhost")).succeeds();

    let passwords = project.home().join(".pgpass");
    std::fs::write(&passwords, format!("*:{port}:*:{USER}:{PASSWORD}\n")).unwrap();
    std::fs::set_permissions(&passwords, PermissionsExt::from_mode(0o600)).unwrap();
    init(&pairs).succeeds();

    server.query("CREATE USER reader PASSWORD 'x' IN ROLE pg_read_all_data");
    init(&format!("{pairs} user=reader password=x")).succeeds();
}

#[test]
fn the_lock_outlasts_a_limit_on_idle_sessions() {
    let Some(server) = Postgres::start() else { return };
    let project = Project::new(&(with_backend("\"pg\" {}") + &held_resource("")));
    let pairs = format!("host=127.0.0.1 port={} dbname=postgres user={USER}", server.port);
    let run = |line| project.purlin(line).env("PG_CONN_STR", &pairs).env("PGPASSWORD", PASSWORD);
    run("init").succeeds();
    let apply = run("apply -auto-approve").env("PGOPTIONS", "-c idle_session_timeout=1s").spawn();
    project.wait_for("reached");
    let idle_holders = "SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid) \
        WHERE locktype = 'advisory' AND state_change < now() - interval '1.2s'";
    wait_until("an idle session with the lock", || server.query(idle_holders).trim() == "1");
    project.write("release", "");
    apply.exits(0);
}
