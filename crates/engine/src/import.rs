//! Brings an existing object under management.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use purlin_eval::{
    Evaluation, Failed, FunctionSource, Host, Instance, Outcome, Phase, Program, ResourceBlock,
};
use purlin_model::{
    InstanceAddr, InstanceKey, ModuleAddr, Object, ObjectAddr, ObjectId, Operation, Provider,
    ResourceMode, State,
};
use purlin_syntax::{Diagnostic, Diagnostics};
use purlin_value::{Str, Value};

use crate::context::compile;
use crate::data::unread;
use crate::existing::Existing;
use crate::marks::{mark_sensitive, sensitive_paths};
use crate::plan::store_output;
use crate::session::{Session, tidy};
use crate::site::Site;
use crate::stored::Live;
use crate::unconfigured::Unconfigured;
use crate::{Context, Inputs};

/// The `import` command: gives the state with the object in it.
pub async fn import(
    context: &Context,
    state: State,
    inputs: Inputs,
    addr: InstanceAddr,
    id: Str,
) -> (Option<State>, Diagnostics) {
    let mut problems = Diagnostics::new();
    let compiled = compile(context, &state, &mut problems).await.filter(|_| !problems.has_errors());
    let Some(compiled) = compiled else { return (None, tidy(problems)) };
    let addr = addr.current();
    if problems.take(check_target(&compiled.program, &state, &addr)).is_none() {
        return (None, tidy(problems));
    }

    context.providers.announce(&state, None);
    let unconfigured = Unconfigured::new(context);
    let session = Session::new(context, &compiled, unconfigured.clone());
    let mut settings = session.settings(Phase::Inspect, session.program.all_nodes(), inputs);
    settings.absent_is_unknown = true;
    let existing =
        Existing { session: session.clone(), state: Arc::new(state), opens_ephemerals: true };
    let importer = Arc::new(Importer { existing, addr: addr.clone(), id, found: Mutex::default() });
    let run = session.evaluate(importer.clone(), settings);
    problems.extend(session.finish(&run).await);
    unconfigured.close().await;

    let mut state = State::clone(&importer.existing.state);
    state.objects.extend(std::mem::take(&mut *importer.found.lock()));
    for (name, node) in session.program.root_outputs() {
        if let Some((value, output)) =
            run.output(node).zip(context.config.root.module.outputs.get(name))
        {
            store_output(&mut state.outputs, output, &value);
        }
    }
    if !state.objects.contains_key(&addr) && !problems.has_errors() {
        let detail = format!(
            "The configuration does not declare {addr}, or its instances are not known yet."
        );
        problems.push(Diagnostic::error("Import target does not exist").detail(detail));
    }
    (Some(state).filter(|_| !problems.has_errors()), tidy(problems))
}

fn check_target(program: &Program, state: &State, addr: &ObjectAddr) -> Result<(), Diagnostic> {
    if addr.instance.resource.mode != ResourceMode::Managed {
        return Err(Diagnostic::error("Invalid import address")
            .detail("Only a managed resource can be imported."));
    }
    if state.objects.contains_key(addr) {
        return Err(Diagnostic::error("Resource already managed")
            .detail(format!("State already has an object for {addr}."))
            .hint("To import another in its place, first remove it with \"state rm\"."));
    }
    program.find_resource(&addr.instance.block()).map(drop).ok_or_else(|| {
        Diagnostic::error("Import target does not exist")
            .detail(format!("The configuration has no resource block for {addr}."))
            .hint("Write the block first; its arguments can follow after the import.")
    })
}

/// Imports the target, and reads the data sources that it can: providers and counts may need them.
struct Importer {
    existing: Existing,
    addr: ObjectAddr,
    id: Str,
    found: Mutex<Vec<(ObjectAddr, Arc<Object>)>>,
}

impl Importer {
    fn is_target(&self, block: &ResourceBlock, module: &ModuleAddr) -> bool {
        block.addr.resource == self.addr.instance.resource && *module == self.addr.instance.module
    }

    async fn read(&self, instance: &Instance) -> Result<Value, Failed> {
        let (ready, addr) = (instance.ready().await?, instance.addr().current());
        let config = ready.config().await?;
        if !config.is_wholly_known() {
            return Ok(unread(&ready.block.schema, &config));
        }
        let site = Site::of(&self.existing.session, &addr, &ready).await?;
        let Some(live) = site.read_data(&ready, &config).await? else {
            return Ok(unread(&site.schema, &config));
        };
        self.keep(&site, &live)
    }

    fn keep(&self, site: &Site<'_>, live: &Live) -> Result<Value, Failed> {
        let object = site.encode(live)?.ok_or(Failed)?;
        self.found.lock().push((site.addr.clone(), object));
        Ok(site.mark(&live.value))
    }
}

#[async_trait]
impl Host for Importer {
    async fn instance(&self, instance: &Instance) -> Result<Outcome, Failed> {
        if instance.block().addr.resource.mode == ResourceMode::Data {
            return Ok(Some(self.read(instance).await?).into());
        }
        if instance.addr() != self.addr.instance {
            return self.existing.instance(instance).await;
        }
        let ready = instance.ready().await?;
        let site = Site::of(&self.existing.session, &self.addr, &ready).await?;
        let mut live = site.import(&self.id).await?;
        // The block may be no more than a sketch, so its mistakes do not count.
        live.value =
            mark_sensitive(&live.value, ready.tentative_config().iter().flat_map(sensitive_paths));
        Ok(Some(self.keep(&site, &live)?).into())
    }

    fn fixed_keys(&self, block: &ResourceBlock, module: &ModuleAddr) -> Option<Vec<InstanceKey>> {
        let is_configured =
            block.addr.resource.mode == ResourceMode::Data || self.is_target(block, module);
        self.existing.fixed_keys(block, module).filter(|_| !is_configured)
    }

    async fn function_provider(
        &self,
        run: &Evaluation,
        source: FunctionSource<'_>,
    ) -> Result<Arc<dyn Provider>, Failed> {
        self.existing.function_provider(run, source).await
    }
}

impl Site<'_> {
    /// Asks the provider for the object with this id, and reads it.
    pub(crate) async fn import(&self, id: &Str) -> Result<Live, Failed> {
        let shown = Some(ObjectId { attribute: "id", value: id.clone() });
        let reply = self
            .watch(Operation::Import, shown.clone(), self.provider.import(self.ty(), id), |_| shown)
            .await?;
        let mut found = self.accept(reply)?;
        let absent = || {
            self.fail(
                Diagnostic::error("Cannot import non-existent remote object")
                    .detail(format!(
                        "The provider found no object with the id {id:?} for {}.",
                        self.addr
                    ))
                    .hint("Check the id, and the provider's region or endpoint."),
            )
        };
        if found.len() > 1 || found.iter().any(|(type_name, _)| **type_name != *self.ty().name) {
            let types: Vec<_> = found.iter().map(|(type_name, _)| type_name.as_str()).collect();
            let detail = format!(
                "The id {id:?} stands for objects of the types {}, but one {} is needed.",
                types.join(", "),
                self.ty().name
            );
            return Err(self.fail(
                Diagnostic::error("Import of several objects is not supported").detail(detail),
            ));
        }
        let (_, object) =
            found.pop().filter(|(_, object)| !object.value.is_null()).ok_or_else(absent)?;
        Some(self.refresh(&Live::new(object)).await?)
            .filter(|live| !live.value.is_null())
            .ok_or_else(absent)
    }
}
