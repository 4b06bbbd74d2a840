//! Makes up the values that a provider would compute.

use std::hash::{DefaultHasher, Hash, Hasher};

use purlin_model::{Attribute, Block, NestedBlock, Nesting};
use purlin_value::{Kind, Path, PathError, Type, Value, convert};

/// Fills in an object's computed attributes, from `given` or else with placeholders.
///
/// The result depends only on the arguments, so that an apply agrees with its plan.
pub(super) fn compose(
    type_name: &str,
    block: &Block,
    config: &Value,
    given: Option<&Value>,
) -> Result<Value, PathError> {
    Composer { type_name }.object(block, config, given, &Path::new())
}

struct Composer<'a> {
    type_name: &'a str,
}

impl Composer<'_> {
    fn object(
        &self,
        block: &Block,
        config: &Value,
        given: Option<&Value>,
        path: &Path,
    ) -> Result<Value, PathError> {
        let Some(fields) = config.fields() else { return Ok(config.clone()) };
        let given = given.and_then(Value::fields);
        let mut names = given.iter().flat_map(|given| given.keys());
        if let Some(name) = names.find(|name| fields.get(name).is_none()) {
            return Err(PathError::at(
                path.attr(name.clone()),
                "the schema has nothing of this name",
            ));
        }
        let values = fields.iter().map(|(name, value)| {
            let (path, given) = (path.attr(name.clone()), given.and_then(|given| given.get(name)));
            match (block.attributes().get(name), block.blocks().get(name)) {
                (Some(attribute), _) => self.attribute(attribute, value, given, path),
                (_, Some(nested)) => self.blocks(nested, value, given, path),
                _ => Ok(value.clone()),
            }
        });
        Ok(config.with_children(values.collect::<Result<_, _>>()?))
    }

    fn attribute(
        &self,
        attribute: &Attribute,
        config: &Value,
        given: Option<&Value>,
        path: Path,
    ) -> Result<Value, PathError> {
        // `ignore_changes` can copy an earlier value of a computed attribute into the configuration.
        let is_set = !config.is_null() && (attribute.required || attribute.optional);
        match given {
            Some(_) if !attribute.computed => {
                Err(PathError::at(path, "only a computed attribute can be given a value"))
            }
            Some(_) if is_set => Err(PathError::at(path, "the configuration sets this attribute")),
            Some(given) => convert(given, &attribute.ty).map_err(|error| {
                PathError::at(path.iter().chain(&error.path).cloned().collect(), error.message)
            }),
            None if attribute.computed && !is_set => Ok(self.placeholder(&attribute.ty, &path)),
            None => Ok(config.clone()),
        }
    }

    /// One given object applies to every block of the type.
    fn blocks(
        &self,
        nested: &NestedBlock,
        config: &Value,
        given: Option<&Value>,
        path: Path,
    ) -> Result<Value, PathError> {
        if given.is_some_and(|given| !matches!(given.kind(), Kind::Object(_))) {
            return Err(PathError::at(path, "the values for a block must be one object"));
        }
        if given.is_some() && config.is_known() && config.is_empty() {
            return Err(PathError::at(path, "the configuration has no such block"));
        }
        let one = |config: &Value| self.object(&nested.block, config, given, &path);
        match nested.nesting {
            Nesting::Single | Nesting::Group => one(config),
            _ if config.is_empty() => Ok(config.clone()),
            _ => {
                Ok(config
                    .with_children(config.children().iter().map(one).collect::<Result<_, _>>()?))
            }
        }
    }

    fn placeholder(&self, ty: &Type, path: &Path) -> Value {
        match ty {
            Type::Dynamic => Value::null(Type::Dynamic),
            Type::Bool => Value::bool(false),
            Type::Number => Value::int(0),
            Type::String => Value::string(self.word(path)),
            Type::List(element) => Value::list((**element).clone(), []),
            Type::Set(element) => Value::set((**element).clone(), []),
            Type::Map(element) => Value::map::<&str>((**element).clone(), []),
            Type::Tuple(types) => Value::tuple(types.iter().map(|ty| self.placeholder(ty, path))),
            Type::Object(shape) => {
                Value::object(shape.iter().map(|(name, ty)| {
                    (name.clone(), self.placeholder(ty, &path.attr(name.clone())))
                }))
            }
        }
    }

    fn word(&self, path: &Path) -> String {
        let mut hasher = DefaultHasher::new();
        (self.type_name, path.to_string()).hash(&mut hasher);
        hasher.finish().to_le_bytes().iter().map(|byte| char::from(b'a' + byte % 26)).collect()
    }
}

#[cfg(test)]
mod tests {
    use purlin_syntax::{Diagnostics, Sources, parse_expression};
    use purlin_value::json;

    use super::*;

    fn value(text: &str) -> Value {
        let (expr, _) = parse_expression(&Sources::default().add("", text));
        purlin_lang::evaluate_constant(&expr, &mut Diagnostics::new())
    }

    fn composed(config: &str, given: &str) -> String {
        let computed = |name: &str, ty| (name.into(), Attribute::computed(ty));
        let either = Attribute { computed: true, ..Attribute::optional(Type::Number) };
        let rule = Block::new([computed("hits", Type::Number)], []);
        let rules = NestedBlock { nesting: Nesting::List, block: rule, min_items: 0, max_items: 0 };
        let block = Block::new(
            [
                ("name".into(), Attribute::optional(Type::String)),
                ("size".into(), either),
                computed("tags", Type::list(Type::Bool)),
            ],
            [("rule".into(), rules)],
        );
        let config = convert(&value(config), block.ty()).unwrap();
        match compose("t", &block, &config, Some(&value(given))) {
            Ok(object) => json::encode_plain(&object).unwrap(),
            Err(error) => error.message,
        }
    }

    #[test]
    fn only_computed_attributes_are_filled_in() {
        let empty = "{ name = null, size = null, tags = null, rule = [] }";
        let full =
            "{ name = \"a\", size = 2, tags = null, rule = [{ hits = null }, { hits = null }] }";
        for (config, given, expected) in [
            (empty, "{}", r#"{"name":null,"rule":[],"size":0,"tags":[]}"#),
            (
                empty,
                r#"{ size = "7", tags = [true] }"#,
                r#"{"name":null,"rule":[],"size":7,"tags":[true]}"#,
            ),
            (
                full,
                "{ rule = { hits = 3 } }",
                r#"{"name":"a","rule":[{"hits":3},{"hits":3}],"size":2,"tags":[]}"#,
            ),
            (empty, "{ name = \"b\" }", "only a computed attribute can be given a value"),
            (full, "{ size = 1 }", "the configuration sets this attribute"),
            (empty, "{ colour = 1 }", "the schema has nothing of this name"),
            (empty, "{ rule = {} }", "the configuration has no such block"),
            (full, "{ rule = [] }", "the values for a block must be one object"),
        ] {
            assert_eq!(composed(config, given), expected, "{given}");
        }
    }

    #[test]
    fn strings_are_stable_and_differ_by_type_and_attribute() {
        let word = |type_name, name: &str| Composer { type_name }.word(&Path::new().attr(name));
        assert_eq!(word("a", "id"), word("a", "id"));
        assert_ne!(word("a", "id"), word("a", "arn"));
        assert_ne!(word("a", "id"), word("b", "id"));
    }
}
