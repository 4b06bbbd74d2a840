//! The arguments of the `purlin` provider and of `purlin_environment`.

use std::sync::{Arc, LazyLock};

use purlin_model::{
    Attribute, Block, Docs, NestedBlock, Nesting, ProviderSchema, ResourceMode, Schema,
};
use purlin_value::{Str, Type, Value};

pub(super) const TYPE_NAME: &str = "purlin_environment";
pub(super) const DESTROY: &str = "destroy";
pub(super) const MARK_AS_ARCHIVED: &str = "mark_as_archived";
pub(super) const TIMEOUTS: [&str; 3] = ["create", "update", "delete"];

/// An argument, which has the name that the API has for it.
pub(super) struct Argument {
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    pub(super) effect: Effect,
    about: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Required,
    Text,
    TextOr(&'static str),
    /// The environment's name by default.
    Workspace,
    Switch(bool),
    List,
    Map,
    Secrets,
}

/// What a change of an argument does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Replaces,
    Deploys,
    Updates,
    /// The server never hears of it.
    Local,
}

#[rustfmt::skip]
pub(super) const ARGUMENTS: &[Argument] = {
    use {Effect::*, Shape::*};
    const fn row(name: &'static str, shape: Shape, effect: Effect, about: &'static str) -> Argument {
        Argument { name, shape, effect, about }
    }
    &[
        row("name", Required, Replaces, "Unique among the environments that are not archived."),
        row("repo", Required, Deploys, "Any URL that git takes."),
        row("ref", Text, Deploys, "A branch, tag or commit. Without one, the default branch."),
        row("dir", Text, Deploys, "The root module's folder in the repository."),
        row("workspace", Workspace, Replaces, "The environment's name by default."),
        row("vars", Map, Deploys, "Root variables, each as -var takes it."),
        row("env", Map, Deploys, "Environment variables of runs."),
        row("secrets", Secrets, Deploys, "Input and environment variables that are never shown."),
        row("auto_approve", Switch(false), Updates, "Applies plans without approval."),
        row("force_destroy", Switch(false), Updates, "Consents to destroys."),
        row("adopt", Switch(false), Updates, "Consents to taking over a state that holds objects."),
        row("ttl", Text, Updates, "How long after its first deploy it is destroyed, such as 12h."),
        row("deploy_cron", Text, Updates, "When to deploy, in UTC."),
        row("destroy_cron", Text, Updates, "When to destroy, in UTC."),
        row("drift_cron", Text, Updates, "When to check for drift, in UTC."),
        row("deploy_on_push", Switch(false), Updates, "Deploys after each push to its branch."),
        row("paths", List, Updates, "With any, a push deploys only if a matching file changed."),
        row("removal_strategy", TextOr(DESTROY), Local, "\"destroy\" or \"mark_as_archived\"."),
        row("wait_for_destroy", Switch(true), Local, "Whether removal waits for the destroy."),
    ]
};

/// What a deploy decides.
pub(super) const RESULTS: [(&str, Type, &str); 6] = [
    ("status", Type::String, "Such as ACTIVE."),
    ("outputs", Type::Dynamic, "The root module's outputs that are not sensitive, by name."),
    ("sensitive_outputs", Type::Dynamic, "Its sensitive outputs, by name."),
    ("commit", Type::String, "The commit that was last applied."),
    ("expires_at", Type::String, "When its TTL ends."),
    ("deployment_id", Type::String, "The deploy that applied these arguments, if one has."),
];

impl Argument {
    pub(super) fn default(&self) -> Option<Value> {
        match self.shape {
            Shape::TextOr(text) => Some(text.into()),
            Shape::Switch(is_on) => Some(is_on.into()),
            _ => None,
        }
    }

    fn attribute(&self) -> Attribute {
        let defaulted = |ty| Attribute { computed: true, ..Attribute::optional(ty) };
        match self.shape {
            Shape::Required => Attribute::required(Type::String),
            Shape::Text => Attribute::optional(Type::String),
            Shape::TextOr(_) | Shape::Workspace => defaulted(Type::String),
            Shape::Switch(_) => defaulted(Type::Bool),
            Shape::List => Attribute::optional(Type::list(Type::String)),
            Shape::Map | Shape::Secrets => Attribute::optional(Type::map(Type::String)),
        }
    }
}

pub(super) static ENVIRONMENT: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    let arguments = ARGUMENTS.iter().map(|it| described(it.name, it.attribute(), it.about));
    let id = ("id", Type::String, "Differs from that of any other that has had this name.");
    let results = RESULTS.into_iter().chain([id]);
    let results = results.map(|(name, ty, about)| described(name, Attribute::computed(ty), about));
    let limit = |name| described(name, Attribute::optional(Type::String), "30m by default.");
    let block = Block::new(TIMEOUTS.map(limit), []);
    let timeouts = NestedBlock { nesting: Nesting::Single, block, min_items: 0, max_items: 0 };
    let block = Block::new(arguments.chain(results), [("timeouts".into(), timeouts)]);
    Arc::new(Schema { block, ..Schema::default() })
});

fn described(name: &str, attribute: Attribute, about: &str) -> (Str, Attribute) {
    let sensitive = matches!(name, "secrets" | "sensitive_outputs" | "token");
    let docs = Docs { description: about.to_owned(), ..Docs::default() };
    (name.into(), Attribute { sensitive, docs, ..attribute })
}

pub(super) struct Catalog;

impl ProviderSchema for Catalog {
    fn config(&self) -> Arc<Schema> {
        let settings =
            [("server", "PURLIN_SERVER by default."), ("token", "PURLIN_TOKEN by default.")];
        let setting = |(name, about)| described(name, Attribute::optional(Type::String), about);
        Arc::new(Schema { block: Block::new(settings.map(setting), []), ..Schema::default() })
    }

    fn resource(&self, mode: ResourceMode, type_name: &str) -> Option<Arc<Schema>> {
        (mode == ResourceMode::Managed && type_name == TYPE_NAME).then(|| ENVIRONMENT.clone())
    }

    fn resource_types(&self, mode: ResourceMode) -> Vec<Str> {
        Vec::from_iter((mode == ResourceMode::Managed).then(|| TYPE_NAME.into()))
    }

    fn plans_destroy(&self) -> bool {
        true
    }
}
