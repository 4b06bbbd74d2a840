//! Expressions, each as its constant value and its references, and bodies full of them.

use std::collections::BTreeMap;

use purlin_lang::evaluate_constant;
use purlin_model::{Block, Nesting};
use purlin_syntax::ast::Expr;
use purlin_syntax::{Attribute, Body, Diagnostics, Member, Shape, Sources};
use purlin_value::{ObjectType, Str, Type, Value, convert};

use super::references::references;
use crate::json::writer::Json;

/// What the format tells of an expression.
pub(super) struct Expression {
    constant: Option<Value>,
    references: Vec<String>,
}

impl Expression {
    pub(super) fn of(expr: &Expr, sources: &Sources) -> Self {
        Self { constant: constant(expr, sources), references: references(expr) }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.constant.is_none() && self.references.is_empty()
    }

    pub(super) fn write(&self, json: &mut Json) {
        json.object(|json| {
            self.constant.iter().for_each(|value| json.key("constant_value").known_parts(value));
            json.list("references", &self.references, |json, text| json.string(text));
        });
    }

    /// A list of objects that was written as blocks, as the old plugin SDK allows.
    fn of_blocks(bodies: &[Body], object: &ObjectType, sources: &Sources) -> Self {
        let (mut elements, mut references) = (Vec::new(), Vec::new());
        for body in bodies {
            let mut members = read(body, &Members::Type(object), sources);
            let fields = object.iter().map(|(name, ty)| match members.remove(name) {
                Some(Written::Argument(mut argument)) => {
                    references.append(&mut argument.references);
                    Some((name.clone(), convert(&argument.constant?, ty).ok()?))
                }
                _ => Some((name.clone(), Value::null(ty.clone()))),
            });
            // Every field is visited for its references, also after one that is not constant.
            let fields: Vec<_> = fields.collect();
            elements.push(fields.into_iter().collect::<Option<Vec<_>>>().map(Value::object));
        }
        Self {
            constant: elements.into_iter().collect::<Option<Vec<_>>>().map(Value::tuple),
            references,
        }
    }
}

fn constant(expr: &Expr, sources: &Sources) -> Option<Value> {
    // In a JSON file, OpenTofu reports each value as written, templates and all.
    if let Some(file) = sources.get(expr.span.file).filter(|file| file.name.ends_with(".json")) {
        let written = file.text.get(expr.span.start as usize..expr.span.end as usize)?;
        return purlin_value::json::decode_implied(written).ok();
    }
    let mut problems = Diagnostics::new();
    let value = evaluate_constant(expr, &mut problems);
    (!problems.has_errors() && purlin_value::json::encode_plain(&value).is_ok()).then_some(value)
}

/// The `expressions` member, for a body that holds only arguments.
pub(super) fn write_arguments<'a>(
    json: &mut Json,
    arguments: impl IntoIterator<Item = &'a Attribute>,
    sources: &Sources,
) {
    let by_name: BTreeMap<_, _> =
        arguments.into_iter().map(|it| (&it.name.name, &it.expr)).collect();
    json.map("expressions", by_name, |json, expr| Expression::of(expr, sources).write(json));
}

/// The `expressions` member, for a body with a schema. As in OpenTofu, `dynamic` blocks are left out.
pub(super) fn write_body(json: &mut Json, body: &Body, schema: &Block, sources: &Sources) {
    let members = read(body, &Members::Schema(schema), sources);
    json.map("expressions", &members, |json, member| member.write(json));
}

type Contents = BTreeMap<Str, Written>;

enum Written {
    Argument(Expression),
    Block(Contents),
    Blocks(Vec<Contents>),
    Labelled(BTreeMap<Str, Contents>),
}

impl Written {
    fn write(&self, json: &mut Json) {
        let contents =
            |json: &mut Json, it: &Contents| json.entries(it, |json, member| member.write(json));
        match self {
            Self::Argument(expression) => expression.write(json),
            Self::Block(only) => contents(json, only),
            Self::Blocks(all) => json.array(all, contents),
            Self::Labelled(all) => json.entries(all, contents),
        }
    }
}

fn read(body: &Body, members: &Members, sources: &Sources) -> Contents {
    let (content, _, _) = body.partial_content(members);
    let mut contents: Contents = (content.attributes.iter())
        .map(|it| (it.name.name.clone(), Written::Argument(Expression::of(&it.expr, sources))))
        .collect();
    let mut by_kind = BTreeMap::<_, Vec<_>>::new();
    content
        .blocks
        .iter()
        .for_each(|block| by_kind.entry(&block.kind.name).or_default().push(block));
    for (kind, blocks) in by_kind {
        let written = if let Some(object) = members.objects_in(kind) {
            let bodies: Vec<_> = blocks.iter().map(|block| block.body.clone()).collect();
            Written::Argument(Expression::of_blocks(&bodies, object, sources))
        } else if let Members::Schema(schema) = members
            && let Some(nested) = schema.blocks().get(kind)
        {
            let all =
                blocks.iter().map(|it| read(&it.body, &Members::Schema(&nested.block), sources));
            let labels =
                blocks.iter().flat_map(|block| &block.labels).map(|label| label.name.clone());
            match nested.nesting {
                Nesting::Single | Nesting::Group => Written::Block(all.take(1).flatten().collect()),
                Nesting::List | Nesting::Set => Written::Blocks(all.collect()),
                Nesting::Map => Written::Labelled(labels.zip(all).collect()),
            }
        } else {
            continue;
        };
        contents.insert(kind.clone(), written);
    }
    contents
}

/// What a body may hold.
enum Members<'a> {
    Schema(&'a Block),
    Type(&'a ObjectType),
}

impl Members<'_> {
    fn argument(&self, name: &str) -> Option<&Type> {
        match self {
            Self::Schema(schema) => schema.attributes().get(name).map(|attribute| &attribute.ty),
            Self::Type(object) => object.get(name),
        }
    }

    /// The elements' type, if the argument is a list or a set of objects.
    fn objects_in(&self, name: &str) -> Option<&ObjectType> {
        match self.argument(name)? {
            Type::List(element) | Type::Set(element) => element.as_object().map(|object| &**object),
            _ => None,
        }
    }
}

impl Shape for Members<'_> {
    fn member(&self, name: &str) -> Option<Member> {
        match self {
            _ if self.objects_in(name).is_some() => Some(Member::Either),
            _ if self.argument(name).is_some() => Some(Member::Argument),
            Self::Schema(schema) => (schema.blocks().get(name)).map(|nested| Member::Block {
                labels: usize::from(nested.nesting == Nesting::Map),
            }),
            Self::Type(_) => None,
        }
    }

    /// Mistakes are not reported from here, so no name is ever suggested.
    fn names(&self) -> Vec<&str> {
        Vec::new()
    }
}
