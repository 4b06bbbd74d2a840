use purlin_value::{Marks, Number, Path, Type, Value};

use crate::{ty, value};

#[test]
fn values_are_small_and_shareable() {
    fn size<T: Send + Sync>() -> usize {
        size_of::<T>()
    }
    assert!(size::<Value>() <= 32);
}

#[test]
fn strings_and_keys_are_normalised() {
    assert_eq!(Value::string("e\u{301}").as_str(), Some("\u{e9}"));
    let object = Value::object([("e\u{301}", Value::int(1)), ("\u{e9}", Value::int(2))]);
    assert_eq!((object.len(), object.get("e\u{301}")), (1, Some(&Value::int(2))));
}

#[test]
fn sets_have_one_order() {
    let set = |items: &str| {
        let items = value(items).children().to_vec();
        format!("{:?}", Value::set(Type::Dynamic, items))
    };
    assert_eq!(set(r#"["b",null,"B","a","b",null]"#), r#"set["B", "a", "b", null(string)]"#);
    assert_eq!(set("[10,9,-1,9.0]"), "set[-1, 9, 10]");
    assert_eq!(set("[[10],[9],[1],[9]]"), "set[[10], [1], [9]]");
    assert_eq!(set(r#"[["a"],["a b"],["a\n"]]"#), r#"set[["a b"], ["a"], ["a\n"]]"#);
}

#[test]
fn a_float_and_its_text_are_one_element() {
    let float = Value::tuple([Number::from_f64(0.1).unwrap().into()]);
    assert_eq!(Value::set(Type::Dynamic, [float, value("[0.1]")]).len(), 1);
}

#[test]
fn marks_come_off_and_go_back_by_path() {
    let plain = value(r#"{"a":[1,2],"b":{"k":3}}"#);
    let paths = vec![
        (Path::new().attr("a").index(1i64), Marks::SENSITIVE),
        (Path::new().attr("b"), Marks::EPHEMERAL),
    ];
    let marked = plain.mark_paths(&paths);
    assert_eq!(format!("{marked:?}"), "{a = [1, (sensitive)], b = (ephemeral)}");
    assert_eq!(marked.deep_marks(), Marks::SENSITIVE | Marks::EPHEMERAL);
    assert_eq!(marked.unmark_with_paths(), (plain.clone(), paths));
    assert_eq!(plain.mark_paths(&[(Path::new().attr("c"), Marks::SENSITIVE)]), plain);
}

#[test]
fn a_mark_inside_a_set_marks_the_set() {
    let element = value(r#"{"a":1}"#);
    let set = Value::set(Type::Dynamic, [element.clone()]);
    let marked = set.mark_paths(&[(Path::new().index(element).attr("a"), Marks::SENSITIVE)]);
    assert_eq!(marked, set.with_marks(Marks::SENSITIVE));
}

#[test]
fn paths_hide_marked_keys() {
    let secret = Value::string("hunter2").with_marks(Marks::SENSITIVE);
    let path = Path::new().attr("a").index(0i64).index("k\n").index(secret);
    assert_eq!(path.to_string(), r#".a[0]["k\n"][...]"#);
}

#[test]
fn an_object_takes_the_types_of_dynamic_attributes() {
    let shape = ty(r#"["object",{"a":"dynamic","b":"bool"}]"#);
    let object = Value::object_of(shape.as_object().unwrap(), [Value::int(1)]);
    assert_eq!(object.ty(), &ty(r#"["object",{"a":"number","b":"bool"}]"#));
}

#[test]
fn transform_rewrites_innermost_first() {
    let replaced = value(r#"{"a":[1]}"#).transform(&mut |path, value| match value.as_number() {
        Some(_) => path.to_string().into(),
        None => value,
    });
    assert_eq!(replaced, value(r#"{"a":[".a[0]"]}"#));
}
