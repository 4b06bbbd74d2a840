//! Reads addresses from expressions and from text.

use std::str::FromStr;

use purlin_syntax::Sources;
use purlin_syntax::ast::{Expr, ExprKind, StepKind};
use purlin_value::{Str, Value};

use super::*;

/// Why a text is not an address, as a sentence.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct AddrError(String);

impl AddrError {
    pub(super) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// A name and the key after it.
type Segment = (Str, InstanceKey);

impl Target {
    /// Reads an address whose keys are literals.
    pub fn from_expr(expr: &Expr) -> Result<Self, AddrError> {
        Self::from_expr_with(expr, &mut literal_key)
    }

    /// Reads an address, asking `key` for the meaning of each index expression.
    pub fn from_expr_with(
        expr: &Expr,
        key: &mut dyn FnMut(&Expr) -> Option<InstanceKey>,
    ) -> Result<Self, AddrError> {
        let segments = segments(expr, key)?;
        let (module, rest) = split_module(&segments)?;
        let (mode, rest) = match rest {
            [] => return Ok(Self::Module(module)),
            [(word, InstanceKey::None), rest @ ..] if &**word == "data" => {
                (ResourceMode::Data, rest)
            }
            [(word, InstanceKey::None), rest @ ..] if &**word == "ephemeral" => {
                (ResourceMode::Ephemeral, rest)
            }
            [(word, InstanceKey::None), rest @ ..] if &**word == "resource" && rest.len() == 2 => {
                // An address is shown and stored without this prefix, and would not read back.
                if let word @ ("module" | "data" | "ephemeral" | "true" | "false" | "null") =
                    &*rest[0].0
                {
                    return Err(AddrError::new(format!("\"{word}\" is not a resource type.")));
                }
                (ResourceMode::Managed, rest)
            }
            _ => (ResourceMode::Managed, rest),
        };
        let [(type_name, InstanceKey::None), (name, key)] = rest else {
            return Err(AddrError::new(
                "A resource address has a type and a name, and at most one key after them.",
            ));
        };
        let addr = ResourceAddr {
            module,
            resource: ResourceName { mode, type_name: type_name.clone(), name: name.clone() },
        };
        Ok(if key.is_none() {
            Self::Resource(addr)
        } else {
            Self::Instance(addr.instance(key.clone()))
        })
    }

    /// The instance named, taking a resource without a key as its only instance.
    pub fn into_instance(self) -> Result<InstanceAddr, AddrError> {
        match self {
            Self::Module(_) => Err(AddrError::new(
                "The address names a module, but a resource instance is needed.",
            )),
            Self::Resource(addr) => Ok(addr.instance(InstanceKey::None)),
            Self::Instance(addr) => Ok(addr),
        }
    }
}

fn literal_key(expr: &Expr) -> Option<InstanceKey> {
    match &expr.kind {
        ExprKind::Number(digits) => digits.parse().ok().map(InstanceKey::Int),
        ExprKind::String(text) => InstanceKey::from_value(&Value::string(text.clone())),
        _ => None,
    }
}

fn segments(
    expr: &Expr,
    key: &mut dyn FnMut(&Expr) -> Option<InstanceKey>,
) -> Result<Vec<Segment>, AddrError> {
    let (base, steps) = match &expr.kind {
        ExprKind::Access { base, steps } => (&**base, &steps[..]),
        _ => (expr, &[][..]),
    };
    let ExprKind::Variable(root) = &base.kind else {
        return Err(AddrError::new(
            "An address is a chain of names and keys, such as module.a.aws_vpc.main[0].",
        ));
    };
    let mut segments = vec![(root.clone(), InstanceKey::None)];
    for step in steps {
        match (&step.kind, segments.last_mut()) {
            (StepKind::Attr(name), _) => segments.push((name.clone(), InstanceKey::None)),
            (StepKind::Index(index), Some((_, slot @ InstanceKey::None))) => {
                *slot = key(index)
                    .ok_or_else(|| AddrError::new("A key is a whole number or a quoted string."))?;
            }
            _ => {
                return Err(AddrError::new(
                    "A name in an address takes at most one key, and no splat.",
                ));
            }
        }
    }
    Ok(segments)
}

fn split_module(mut segments: &[Segment]) -> Result<(ModuleAddr, &[Segment]), AddrError> {
    let mut steps = Vec::new();
    while segments.first().is_some_and(|(word, _)| &**word == "module") {
        let [(_, InstanceKey::None), (name, key), rest @ ..] = segments else {
            return Err(AddrError::new(
                "The word \"module\" must be followed by a dot and the module's name.",
            ));
        };
        steps.push(ModuleStep { name: name.clone(), key: key.clone() });
        segments = rest;
    }
    Ok((ModuleAddr(steps.into()), segments))
}

fn parse(text: &str) -> Result<Expr, AddrError> {
    let (expr, problems) =
        purlin_syntax::parse_expression(&Sources::default().add("address", text));
    if problems.has_errors() {
        return Err(AddrError::new(
            "An address is a chain of names and keys, such as module.a.aws_vpc.main[\"x\"].",
        ));
    }
    Ok(expr)
}

impl FromStr for Target {
    type Err = AddrError;

    fn from_str(text: &str) -> Result<Self, AddrError> {
        Self::from_expr(&parse(text)?)
    }
}

impl FromStr for InstanceAddr {
    type Err = AddrError;

    fn from_str(text: &str) -> Result<Self, AddrError> {
        text.parse::<Target>()?.into_instance()
    }
}

/// The empty text is the root module.
impl FromStr for ModuleAddr {
    type Err = AddrError;

    fn from_str(text: &str) -> Result<Self, AddrError> {
        if text.is_empty() {
            return Ok(Self::root());
        }
        match text.parse()? {
            Target::Module(module) => Ok(module),
            _ => Err(AddrError::new("The address names a resource, but a module is needed.")),
        }
    }
}

/// Drops any keys, which old states have in `dependencies`.
impl FromStr for BlockAddr {
    type Err = AddrError;

    fn from_str(text: &str) -> Result<Self, AddrError> {
        Ok(text.parse::<InstanceAddr>()?.block())
    }
}

impl FromStr for ProviderInstanceAddr {
    type Err = AddrError;

    fn from_str(text: &str) -> Result<Self, AddrError> {
        let segments = segments(&parse(text)?, &mut literal_key)?;
        let (module, rest) = split_module(&segments)?;
        let (source, alias, key) = match rest {
            [(word, InstanceKey::String(source))] if &**word == "provider" => {
                (source, None, InstanceKey::None)
            }
            [(word, InstanceKey::String(source)), (alias, key)] if &**word == "provider" => {
                (source, Some(alias.clone()), key.clone())
            }
            _ => {
                return Err(AddrError::new(
                    "A provider address has the form provider[\"host/namespace/name\"].alias.",
                ));
            }
        };
        Ok(Self {
            config: ProviderConfigAddr { module: module.path(), provider: source.parse()?, alias },
            key,
        })
    }
}
