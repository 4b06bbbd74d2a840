//! Asks for the required arguments that the root module's provider configurations lack.

use std::sync::Arc;

use purlin_config::{Config, ProviderBlock};
use purlin_model::{Block, ProviderConfigAddr, Schemas};
use purlin_syntax::ast::{Expr, ExprKind, Ident};
use purlin_syntax::{Attribute, Body, StaticShape};
use purlin_value::Type;

use crate::{Question, Workdir};

impl Workdir {
    /// Writes the answers into the provider blocks, in memory: no file or saved plan gets them.
    pub(crate) async fn complete_providers(&self, config: &mut Arc<Config>, schemas: &Schemas) {
        if !self.settings.input {
            return;
        }
        for mut block in root_blocks(config) {
            let provider = config.root.module.provider_for(&block.provider.name);
            let Some(schema) = schemas.0.get(&provider).map(|it| it.config()) else { continue };
            let mut answers = Vec::new();
            for (name, attribute) in missing(&block.body, &schema.block) {
                let title = format!("provider.{}.{name}", block.provider);
                let (detail, secret) = (attribute.docs.description.clone(), attribute.sensitive);
                let ask = move |it: &Workdir| {
                    it.ask(&Question { title: &title, detail: &detail, secret })
                };
                let Some(answer) = self.blocking(ask).await else { return };
                let expr = Expr { kind: ExprKind::String(answer.into()), span: block.span };
                answers.push(Attribute::new(Ident { name: name.into(), span: block.span }, expr));
            }
            if !answers.is_empty() {
                block.body = block.body.joined_with(Body::from_attributes(block.span, answers));
                let root = Arc::make_mut(&mut Arc::make_mut(config).root);
                let blocks = &mut Arc::make_mut(&mut root.module).providers;
                blocks.insert(block.provider.clone(), Arc::new(block));
            }
        }
    }
}

/// The root module's provider blocks, and an empty one for each that its resources imply.
fn root_blocks(config: &Config) -> Vec<ProviderBlock> {
    let module = &config.root.module;
    let mut blocks: Vec<_> = module.providers.values().map(|it| (**it).clone()).collect();
    for resource in module.resources.values() {
        let (provider, span) = (&resource.provider.provider, resource.span);
        if provider.alias.is_some() || blocks.iter().any(|block| block.provider == *provider) {
            continue;
        }
        // A block may configure the same provider under another local name.
        let addr = ProviderConfigAddr::root_default(module.provider_for(&provider.name));
        if config.provider_block(&addr).is_none() {
            let (provider, body) = (provider.clone(), Body::empty(span));
            let (for_each, version, mock, test_names) = Default::default();
            blocks.push(ProviderBlock {
                provider,
                body,
                for_each,
                version,
                mock,
                test_names,
                span,
            });
        }
    }
    blocks
}

/// As in OpenTofu, only strings are asked for.
fn missing<'a>(body: &Body, schema: &'a Block) -> Vec<(&'a str, &'a purlin_model::Attribute)> {
    let is_set = |name| {
        let (content, ..) = body.partial_content(&StaticShape::new(&[name], &[]));
        content.get(name).is_some()
    };
    let attributes = schema.attributes().iter().map(|(name, it)| (&**name, it));
    attributes.filter(|(name, it)| it.required && it.ty == Type::String && !is_set(*name)).collect()
}
