//! What expressions refer to, and which of their parts every instance shares.

use expect_test::expect;
use purlin_lang::{Use, invariant_parts, uses};

use crate::world::{World, table};

pub(crate) fn describe(found: Use) -> String {
    match found {
        Use::Variable { root, steps, bound_index, .. } => {
            format!("{root}+{}{}", steps.len(), if bound_index { "(bound index)" } else { "" })
        }
        Use::ProviderFunction(name) => name.name.to_string(),
    }
}

#[test]
fn free_names_are_found_in_order() {
    let world = World::new();
    let inputs = [
        "a.b[c.d].e",
        "true ? a : b",
        "[for k, v in k : [k, v, w] if x]",
        "[for k in a : [b.c[k], b.c[each.key], b.c[[for k in d : k][0]]]]",
        r#""%{ for x in a }${x}${y}%{ endfor }${x}%{ if b }${c}%{ else }${d}%{ endif }""#,
        "{ a = 1, (b) = c }",
        "a[*].b[c]",
        "provider::time::parse(a).year",
        "convert(a, list(string))",
    ];
    let found = |text: &str| {
        let mut all = Vec::new();
        uses(&world.parse(text).0, &mut |found| all.push(describe(found)));
        all.join(" ")
    };
    expect![[r#"
        a.b[c.d].e
        => a+3 c+1
        true ? a : b
        => a+0 b+0
        [for k, v in k : [k, v, w] if x]
        => k+0 w+0 x+0
        [for k in a : [b.c[k], b.c[each.key], b.c[[for k in d : k][0]]]]
        => a+0 b+2(bound index) b+2 each+1 b+2 d+0
        "%{ for x in a }${x}${y}%{ endfor }${x}%{ if b }${c}%{ else }${d}%{ endif }"
        => a+0 y+0 x+0 b+0 c+0 d+0
        { a = 1, (b) = c }
        => b+0 c+0
        a[*].b[c]
        => a+1 c+0
        provider::time::parse(a).year
        => provider::time::parse a+0
        convert(a, list(string))
        => a+0
    "#]]
    .assert_eq(&table(&inputs, found));
}

#[test]
fn the_largest_invariant_parts_are_found() {
    let world = World::new();
    let inputs = [
        "element(a[*].id, count.index)",
        "a.*.id[count.index]",
        "lookup(merge(a, keys(b)), each.key)",
        "(on ? a : b)[each.key]",
        "upper(self.id)",
        "[upper(uuid()), upper(provider::p::f(lower(a)))]",
        "[for x in each.value : [upper(x), keys(a)]]",
        "[for x in keys(a) : contains(keys(b), x)]",
        "[for each in a : upper(each)]",
    ];
    let found = |text: &str| {
        let mut all = Vec::new();
        invariant_parts(&world.parse(text).0, &mut |at| {
            all.push(&text[at.start as usize..at.end as usize])
        });
        format!("{all:?}")
    };
    expect![[r#"
        element(a[*].id, count.index)
        => ["a[*].id"]
        a.*.id[count.index]
        => ["a.*.id"]
        lookup(merge(a, keys(b)), each.key)
        => ["merge(a, keys(b))"]
        (on ? a : b)[each.key]
        => ["on ? a : b"]
        upper(self.id)
        => []
        [upper(uuid()), upper(provider::p::f(lower(a)))]
        => ["lower(a)"]
        [for x in each.value : [upper(x), keys(a)]]
        => ["keys(a)"]
        [for x in keys(a) : contains(keys(b), x)]
        => ["[for x in keys(a) : contains(keys(b), x)]", "keys(b)"]
        [for each in a : upper(each)]
        => ["[for each in a : upper(each)]"]
    "#]]
    .assert_eq(&table(&inputs, found));
}
