use std::fs;

use expect_test::expect;
use purlin_atlantis::{CheckoutStrategy, FLAGS, GitHubAuth, Inputs, Settings, Verb};

const SECRET: &str = "s3cret";

/// `line` has words such as `automerge=true` and `ATLANTIS_PORT=1`. `file` is in the folder as `f`.
fn read(line: &str, file: &str) -> Result<Settings, String> {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("f"), file).unwrap();
    let pairs = line.split_whitespace().map(|word| word.split_once('=').unwrap());
    let (variables, flags): (Vec<_>, Vec<_>) = pairs
        .map(|(name, value)| (name, value.to_owned()))
        .partition(|(name, _)| name.starts_with(char::is_uppercase));
    let variables = Vec::from_iter(variables.into_iter().map(|(name, value)| (name.into(), value)));
    let settings =
        Settings::read(&Inputs { flags: &flags, variables: &variables, dir: dir.path() });
    assert!(!format!("{settings:?}").contains(SECRET), "{settings:?}");
    settings.map_err(|error| format!("{}. {}", error.summary, error.detail))
}

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() {
    let file = "port: 1\nvcs-status-name: file\nautomerge: true\nCheckout-Strategy: merge\ngitea-token: 007";
    let line = "ATLANTIS_CONFIG=f ATLANTIS_PORT=2 ATLANTIS_VCS_STATUS_NAME=variable vcs-status-name=flag \
        automerge=false gitea-user=@bot HOME=/home/a ATLANTIS_DATA_DIR=~/.atlantis allow-commands=all";
    let settings = read(line, file).unwrap();
    assert_eq!((settings.process.port, &*settings.status_name), (Some(2), "flag"));
    assert!(!settings.planning.automerge && settings.commands.allowed.contains(&Verb::StateRm));
    assert_eq!(settings.planning.checkout_strategy, CheckoutStrategy::Merge);
    assert_eq!(settings.process.data_dir, Some("/home/a/.atlantis".into()));
    assert_eq!(settings.process.private_files.len(), 1);
    let gitea = settings.gitea.unwrap();
    assert_eq!([&*gitea.user, &gitea.token.0], ["bot", "007"]);
}

#[test]
fn github_takes_a_token_or_an_app() {
    let auth = |line: &str| read(line, SECRET).unwrap().github.unwrap().auth;
    assert!(matches!(auth("gh-user=a gh-token=s3cret"), GitHubAuth::Token { .. }));
    assert!(matches!(auth("gh-user=a gh-token-file=f"), GitHubAuth::TokenFile { .. }));
    assert!(
        matches!(auth("gh-app-id=7 gh-app-key-file=f"), GitHubAuth::App { key, .. } if key.0 == SECRET)
    );
    assert!(!Settings::default().has_forge());
}

#[test]
fn what_has_no_effect_is_named() {
    let line = "config=f gitlab-user=a gitlab-token=s3cret ATLANTIS_REDIS_PASSWORD=s3cret \
        web-basic-auth=true tf-download=false ATLANTIS_AUTO_MERGE=true ATLANTIS_SERVICE_HOST=a \
        ATLANTIS_PORT=tcp://10.0.0.1:80 atlantis-url=https://a.example/atlantis/";
    let settings = read(line, "webhooks: [{event: apply}]\nrepo-alowlist: s3cret").unwrap();
    assert_eq!(settings.process.url.as_deref(), Some("https://a.example/atlantis"));
    expect![[r#"
        Other users of this machine can see -gitlab-token. Give it as ATLANTIS_GITLAB_TOKEN instead.
        ATLANTIS_AUTO_MERGE is not known. Did you mean ATLANTIS_AUTOMERGE?
        webhooks in f is not supported, and has no effect.
        repo-alowlist in f is not known, and has no effect. Did you mean repo-allowlist?
        ATLANTIS_REDIS_PASSWORD has no effect: locks and plans are kept in the database.
        There is no -gitlab-webhook-secret, so webhooks are refused, and only the poll finds pull requests.
        -web-basic-auth has no effect until -web-password is one of your own."#]].assert_eq(&settings.warnings.join("\n"));
}

#[test]
fn what_is_always_so_gets_no_warning() {
    let line = "checkout-depth=50 gh-app-slug=bot hide-prev-plan-comments=true \
        max-comments-per-command=1 websocket-check-origin=true";
    assert_eq!(read(line, "").unwrap().warnings, [""; 0]);
}

#[test]
fn there_is_no_default_password() {
    let login = |line: &str| read(line, "").unwrap().process.web_login.map(|(user, _)| user);
    assert_eq!(login("web-basic-auth=true web-password=s3cret").as_deref(), Some("atlantis"));
    for line in
        ["web-basic-auth=true web-password=atlantis", "web-basic-auth=true", "web-password=s3cret"]
    {
        assert_eq!(login(line), None, "{line}");
    }
}

#[test]
fn a_mistake_is_named_without_its_value() {
    let cases = [
        ("ATLANTIS_PORT=s3cret", ""),
        ("config=f", "automerge: s3cret"),
        ("config=f", "port: 1\ngh-token: [s3cret]"),
        ("config=f", "{gh-token:s3cret}"),
        ("checkout-strategy=s3cret", ""),
        ("allow-commands=plan,s3cret", ""),
        ("atlantis-url=s3cret", ""),
        ("gh-token=s3cret", ""),
        ("gh-user=a gh-token-file=s3cret", ""),
        ("gh-app-id=1", ""),
        ("gitea-token=s3cret", ""),
        ("gh-user=a gh-token=s3cret gh-team-allowlist=ops", ""),
        ("ssl-key-file=f", ""),
        ("repo-config=f", ""),
        ("repo-config=f repo-config-json={}", ""),
        ("ATLANTIS_ENABLE_POLICY_CHECKS=true", ""),
    ];
    let errors =
        cases.map(|(line, file)| read(line, file).unwrap_err().trim_end().to_owned() + "\n");
    expect![[r#"
        Invalid value for ATLANTIS_PORT. It must be a whole number in range.
        Invalid value for automerge in f. It must be true or false.
        Invalid f, at line 2. It must be YAML with one "flag: value" for each flag.
        Invalid f. It must be YAML with one "flag: value" for each flag.
        Invalid value for -checkout-strategy. It must be one of branch, merge.
        Invalid value for -allow-commands. It must be all, or any of plan, apply, unlock, cancel, version, import, state.
        Invalid value for -atlantis-url. It must be a URL that starts with https:// or http://.
        -gh-token needs -gh-user.
        Cannot read the file that -gh-token-file names. No such file or directory (os error 2).
        -gh-app-id needs one of -gh-app-key and -gh-app-key-file.
        -gitea-user and -gitea-token are needed together.
        Invalid value for -gh-team-allowlist. It must be pairs such as ops:apply, with commas between them.
        TLS needs both -ssl-cert-file and -ssl-key-file.
        f is empty.
        Give -repo-config or -repo-config-json, not both.
        ATLANTIS_ENABLE_POLICY_CHECKS is not supported. Without it, plans that your policies forbid could be applied. Give the server those policies with -policy, and then remove this flag.
    "#]].assert_eq(&errors.concat());
}

#[test]
fn each_flag_is_listed_once() {
    let names = std::collections::BTreeSet::from_iter(FLAGS.iter().map(|flag| flag.name));
    assert_eq!(names.len(), FLAGS.len());
}
