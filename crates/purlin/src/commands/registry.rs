//! `login`, `logout`, `providers lock` and `providers mirror`.

use purlin_workdir::LockSource;

use super::{Exit, at_most_one};
use crate::app::App;
use crate::args::{LockProvidersArgs, MirrorProvidersArgs, VariableFlags};

pub(super) async fn login(app: &App, host: String) -> Exit {
    app.open(&VariableFlags::default()).login(host).await.map(|()| 0)
}

pub(super) fn logout(app: &App, host: &str) -> Exit {
    app.open(&VariableFlags::default()).logout(host).map(|()| 0)
}

pub(super) async fn lock(app: &App, args: LockProvidersArgs) -> Exit {
    at_most_one(&[
        ("-fs-mirror", args.fs_mirror.is_some()),
        ("-net-mirror", args.net_mirror.is_some()),
    ])?;
    let mirror = args
        .fs_mirror
        .map(LockSource::FilesystemMirror)
        .or(args.net_mirror.map(LockSource::NetworkMirror));
    let source = mirror.unwrap_or(LockSource::Registry);
    app.open(&args.variables)
        .lock_providers(args.providers, args.platforms.names, source)
        .await
        .map(|()| 0)
}

pub(super) async fn mirror(app: &App, args: MirrorProvidersArgs) -> Exit {
    app.open(&args.variables).mirror_providers(args.dir, args.platforms.names).await.map(|()| 0)
}
