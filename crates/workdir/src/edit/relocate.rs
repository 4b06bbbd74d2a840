//! `state mv`: gives modules, resources and instances other addresses.

use std::collections::BTreeSet;
use std::sync::Arc;

use purlin_model::{
    BlockAddr, InstanceAddr, InstanceKey, ModuleAddr, Object, ObjectAddr, ResourceAddr,
    ResourceMode, State, Target,
};
use purlin_syntax::Diagnostic;

use super::not_in_state;

/// One module, resource or instance that moved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub from: Target,
    pub to: Target,
}

/// Moves what is at `from` to `to`, in `destination` if there is one. After an error, discard both states.
pub fn relocate(
    source: &mut State,
    destination: Option<&mut State>,
    from: &Target,
    to: &Target,
) -> Result<Vec<Move>, Diagnostic> {
    let moves = expand(source, from, to)?;
    let mut taken: Vec<_> = source
        .objects
        .extract_if(.., |addr, _| is_at(from, &addr.instance))
        .map(|(addr, object)| {
            (
                ObjectAddr { instance: readdress(&addr.instance, from, &moves[0], to), ..addr },
                object,
            )
        })
        .collect();
    let same_state = destination.is_none();
    let destination = destination.unwrap_or(source);
    if (same_state && moves[0].from == moves[0].to) || is_occupied(destination, &moves) {
        return Err(cannot(from, to, "The state already has something at that address."));
    }
    if let Target::Instance(addr) = &moves[0].to {
        adopt_provider(destination, &addr.resource_addr(), &mut taken);
    }
    destination.objects.extend(taken);
    drop_dependencies(destination, &moves);
    Ok(moves)
}

/// Unlike a `-target`, a module without a key does not stand for its instances.
fn is_at(from: &Target, addr: &InstanceAddr) -> bool {
    match from {
        Target::Module(module) => module.contains(&addr.module),
        _ => from.contains(addr),
    }
}

/// The moves that the two addresses ask for: at least one.
fn expand(state: &State, from: &Target, to: &Target) -> Result<Vec<Move>, Diagnostic> {
    let found: Vec<_> =
        state.objects.keys().map(|addr| &addr.instance).filter(|addr| is_at(from, addr)).collect();
    let Some(&first) = found.first() else { return Err(not_in_state(state, from)) };
    let (old, new) = match (from, to) {
        (Target::Module(old), Target::Module(new)) => {
            let modules: BTreeSet<_> = found.iter().map(|addr| &addr.module).collect();
            let moved = |module: &ModuleAddr| Move {
                from: Target::Module(module.clone()),
                to: Target::Module(rebase(module, old, new)),
            };
            return Ok(modules.into_iter().map(moved).collect());
        }
        _ => from
            .resource()
            .zip(to.resource())
            .ok_or_else(|| cannot(from, to, "Only a module moves to a module."))?,
    };
    if old.mode != new.mode || old.mode == ResourceMode::Ephemeral || old.type_name != new.type_name
    {
        return Err(cannot(
            from,
            to,
            "A move keeps the resource's type, and whether it is managed or data.",
        ));
    }
    let is_whole_resource = matches!(from, Target::Resource(_)) && !first.key.is_none();
    let to = match (is_whole_resource, to) {
        (true, Target::Resource(_)) => {
            return Ok(vec![Move { from: from.clone(), to: to.clone() }]);
        }
        (true, _) => {
            return Err(cannot(
                from,
                to,
                "A resource with several instances cannot become one instance.",
            ));
        }
        (false, Target::Resource(addr)) => Target::Instance(addr.instance(InstanceKey::None)),
        (false, _) => to.clone(),
    };
    if found.iter().any(|addr| *addr != first) {
        return Err(cannot(
            from,
            &to,
            "The resource has instances both with and without keys: move the keyed first.",
        ));
    }
    Ok(vec![Move { from: Target::Instance(first.clone()), to }])
}

fn readdress(addr: &InstanceAddr, from: &Target, first: &Move, to: &Target) -> InstanceAddr {
    match &first.to {
        Target::Module(_) => InstanceAddr {
            module: rebase(&addr.module, from.module(), to.module()),
            ..addr.clone()
        },
        Target::Resource(resource) => resource.instance(addr.key.clone()),
        Target::Instance(instance) => instance.clone(),
    }
}

fn rebase(module: &ModuleAddr, old: &ModuleAddr, new: &ModuleAddr) -> ModuleAddr {
    ModuleAddr(new.0.iter().chain(&module.0[old.0.len()..]).cloned().collect())
}

fn is_occupied(state: &State, moves: &[Move]) -> bool {
    let mut instances = state.objects.keys().map(|addr| &addr.instance);
    if let Target::Module(_) = moves[0].to {
        let modules: BTreeSet<_> = moves.iter().map(|moved| moved.to.module()).collect();
        return instances.any(|addr| modules.contains(&addr.module));
    }
    instances.any(|addr| moves[0].to.contains(addr))
}

/// All instances of a resource share one provider configuration, so a newcomer takes its siblings'.
fn adopt_provider(
    state: &State,
    resource: &ResourceAddr,
    newcomers: &mut [(ObjectAddr, Arc<Object>)],
) {
    let resource = Target::Resource(resource.clone());
    if let Some((_, sibling)) =
        state.objects.iter().find(|(addr, _)| resource.contains(&addr.instance))
    {
        for (_, object) in newcomers {
            Arc::make_mut(&mut Arc::make_mut(object).provider).config =
                sibling.provider.config.clone();
        }
    }
}

/// An object that depended on what moved forgets all its dependencies; the next plan finds them again.
fn drop_dependencies(state: &mut State, moves: &[Move]) {
    // One instance leaving a module does not take the module's blocks with it.
    let is_keyed_module = |from: &Target| {
        from.resource().is_none() && from.module().0.iter().any(|s| !s.key.is_none())
    };
    let sources: Vec<_> =
        moves.iter().map(|moved| &moved.from).filter(|from| !is_keyed_module(from)).collect();
    let has_moved = |block: &BlockAddr| sources.iter().any(|from| from.touches(block));
    for (addr, object) in &mut state.objects {
        if addr.deposed.is_none() && object.dependencies.iter().any(has_moved) {
            Arc::make_mut(object).dependencies = Arc::default();
        }
    }
}

fn cannot(from: &Target, to: &Target, reason: &str) -> Diagnostic {
    Diagnostic::error(format!("Cannot move {from} to {to}")).detail(reason)
}
