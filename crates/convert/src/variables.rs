//! The root module's variables: params, data, secrets and the environment.

use std::collections::BTreeMap;

use purlin_syntax::Diagnostic;

use crate::Converter;
use crate::hcl::{self, Block, Names, Text};
use crate::scope::Shared;
use crate::template::find_encrypted;
use crate::yaml::Node;

pub(crate) struct Variables {
    names: Names,
    /// By origin and forjar's name, with the default.
    declared: BTreeMap<(Origin, String), (Shared, Option<String>)>,
    /// The text of `variables.tf`.
    pub(crate) blocks: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    Param,
    Data,
    Secret,
    Environment,
    /// An `ENC[age,...]` marker.
    Encrypted,
    Address,
}

impl Default for Variables {
    fn default() -> Self {
        Self { names: Names::for_variables(), declared: BTreeMap::new(), blocks: Vec::new() }
    }
}

impl Variables {
    pub(crate) fn get(&self, origin: Origin, key: &str) -> Option<&(Shared, Option<String>)> {
        self.declared.get(&(origin, key.to_owned()))
    }

    pub(crate) fn keys(&self, origin: Origin) -> impl Iterator<Item = &str> {
        self.declared.keys().filter(move |(it, _)| *it == origin).map(|(_, key)| &**key)
    }

    fn declare(&mut self, origin: Origin, key: &str, variable: Variable) -> String {
        let Variable { description, default, is_sensitive } = variable;
        let name = self.names.claim_variable(&match origin {
            Origin::Encrypted => "decrypted".to_owned(),
            Origin::Environment => format!("env_{}", key.to_lowercase()),
            Origin::Address => format!("{key}_address"),
            Origin::Param | Origin::Data | Origin::Secret => key.to_owned(),
        });
        let block = Block::new("variable", &[&name])
            .set_some("description", description.as_deref().map(hcl::quote))
            .set("type", "string")
            .set_some("default", default.as_deref().map(|text| Text::literal(text).constant()))
            .set_some("sensitive", is_sensitive.then_some(true))
            .to_string();
        self.blocks.push(block);
        let shared = Shared::Variable { name: name.clone(), is_sensitive };
        self.declared.insert((origin, key.to_owned()), (shared, default));
        name
    }

    /// The name of a variable that the user must set, which is declared at its first use.
    pub(crate) fn required(&mut self, origin: Origin, key: &str, description: String) -> String {
        if let Some((Shared::Variable { name, .. }, _)) = self.get(origin, key) {
            return name.clone();
        }
        let is_sensitive = matches!(origin, Origin::Secret | Origin::Encrypted);
        let description = Some(description);
        self.declare(origin, key, Variable { description, default: None, is_sensitive })
    }
}

#[derive(Default)]
struct Variable {
    description: Option<String>,
    default: Option<String>,
    is_sensitive: bool,
}

impl Converter {
    pub(crate) fn declare_param(&mut self, param: &Node) -> Result<(), Diagnostic> {
        let mut variable = Variable { default: param.printed(), ..Variable::default() };
        if let Some(default) = param.take("default") {
            let reason = "Its default is taken as its value. forjar would print the whole mapping.";
            self.report.differs(param, reason);
            variable.default = default.printed();
            variable.description = param.take_text("description")?;
            self.report.rest_of(param);
        }
        self.note_normalization(param, variable.default.as_deref().unwrap_or_default());
        variable.is_sensitive = variable.default.as_deref().and_then(find_encrypted).is_some();
        let obstacle = match variable.default {
            None => Some("It is not text, a number or a bool"),
            Some(_) => variable.is_sensitive.then_some("Purlin does not decrypt it"),
        };
        variable.default.take_if(|_| obstacle.is_some());
        let name = self.variables.declare(Origin::Param, &param.key, variable);
        if let Some(obstacle) = obstacle {
            self.report.left_out(param, format!("{obstacle}. Set the variable {name}."));
        }
        Ok(())
    }

    pub(crate) fn declare_data(&mut self, data: &Node) -> Result<(), Diagnostic> {
        let kind = data.require("type")?.choice(&["file", "command", "dns", "forjar-state"])?;
        if kind != "file" {
            let description = format!("What forjar's {kind} data source {} gave.", data.key);
            let name = self.variables.required(Origin::Data, &data.key, description);
            let reason = format!("Purlin has no {kind} data source. Set the variable {name}.");
            self.report.left_out(data, reason);
            return Ok(());
        }
        let path = Text::literal(data.require("value")?.text()?);
        let mut value = format!("trimspace(file({}))", self.controller_path(data, path).inline());
        if let Some(default) = data.take_text("default")? {
            value = format!("try({value}, {})", hcl::quote(&default));
        }
        self.report.rest_of(data);
        let name = self.variables.names.claim_variable(&format!("data_{}", data.key));
        self.variables.blocks.push(Block::new("locals", &[]).set(&name, value).to_string());
        let declared = (Shared::Local { name }, None);
        self.variables.declared.insert((Origin::Data, data.key.clone()), declared);
        Ok(())
    }
}
