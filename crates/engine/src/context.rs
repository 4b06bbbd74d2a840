//! What every operation of the engine works with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::future::join_all;
use purlin_config::{Config, InputValue};
use purlin_eval::{Environment, Program};
use purlin_model::{
    Observer, ProviderAddr, ProviderFactory, ProviderInstanceAddr, Provisioners, RemoteStates,
    Schemas, State,
};
use purlin_syntax::Diagnostics;
use purlin_value::Str;
use tokio_util::sync::CancellationToken;

use crate::builtin::builtin_schema;

#[derive(Clone)]
pub struct Context {
    pub config: Arc<Config>,
    pub providers: Arc<dyn ProviderFactory>,
    pub remote_states: Arc<dyn RemoteStates>,
    pub provisioners: Arc<dyn Provisioners>,
    pub host: Arc<dyn purlin_functions::Host>,
    pub observer: Arc<dyn Observer>,
    /// Once cancelled, nothing new starts, and what is running is asked to end.
    pub cancel: CancellationToken,
    pub workspace: Str,
    /// The value of `path.cwd`.
    pub cwd: Str,
    /// How many provider and provisioner calls may run at once.
    pub parallelism: usize,
    /// How deep templates may call templates, if not as deep as by default.
    pub max_template_depth: Option<usize>,
}

/// The values given for root variables.
pub type Inputs = BTreeMap<Str, InputValue>;

/// The schemas of every provider that the configuration or the state uses.
pub async fn schemas(context: &Context, state: &State) -> Result<Schemas, Diagnostics> {
    let mut needed: BTreeSet<ProviderAddr> =
        context.config.required_providers().into_keys().collect();
    needed.extend(stored_providers(state).map(|stored| stored.config.provider.clone()));
    let load = async |provider: &ProviderAddr| {
        if *provider == ProviderAddr::builtin() {
            Ok(builtin_schema())
        } else {
            context.providers.schema(provider).await
        }
    };
    let loaded = join_all(needed.iter().map(load)).await;
    let (mut schemas, mut problems) = (Schemas::default(), Diagnostics::new());
    for (provider, schema) in needed.into_iter().zip(loaded) {
        schemas.0.extend(problems.take(schema).map(|schema| (provider, schema)));
    }
    if problems.has_errors() { Err(problems) } else { Ok(schemas) }
}

/// Each provider instance that stored objects name, at least once.
fn stored_providers(state: &State) -> impl Iterator<Item = &ProviderInstanceAddr> {
    let mut last = None;
    let providers = state.objects.values().map(|object| &*object.provider);
    providers.filter(move |provider| last.replace(*provider) != Some(*provider))
}

/// A configuration compiled against its providers' schemas.
#[derive(Clone)]
pub(crate) struct Compiled {
    pub(crate) program: Arc<Program>,
    pub(crate) schemas: Schemas,
}

/// Gives a program despite most errors.
pub(crate) async fn compile(
    context: &Context,
    state: &State,
    problems: &mut Diagnostics,
) -> Option<Compiled> {
    let schemas = problems.take(schemas(context, state).await)?;
    let program = compile_against(context, &schemas, state, problems)?;
    Some(Compiled { program: Arc::new(program), schemas })
}

fn compile_against(
    context: &Context,
    schemas: &Schemas,
    state: &State,
    problems: &mut Diagnostics,
) -> Option<Program> {
    let stored: BTreeSet<_> = stored_providers(state).map(|stored| &stored.config).collect();
    let stored: Vec<_> = stored
        .into_iter()
        .filter_map(|addr| context.config.resolve_stored_provider(addr))
        .collect();
    let environment = Environment {
        schemas,
        provisioners: &*context.provisioners,
        stored_providers: &stored,
        workspace: context.workspace.clone(),
        cwd: context.cwd.clone(),
    };
    Program::compile(context.config.clone(), &environment, problems)
}
