use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use purlin_value::{Number, Refinement, Type, Value, json, msgpack};

fn types() -> impl Strategy<Value = Type> {
    let leaves = prop_oneof![Just(Type::Bool), Just(Type::Number), Just(Type::String)];
    leaves.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(Type::list),
            inner.clone().prop_map(Type::set),
            inner.clone().prop_map(Type::map),
            vec(inner.clone(), 0..3).prop_map(Type::tuple),
            btree_map(text(), inner, 0..3).prop_map(Type::object),
        ]
    })
}

fn text() -> impl Strategy<Value = String> {
    vec(any::<char>(), 0..4).prop_map(String::from_iter)
}

fn numbers() -> impl Strategy<Value = Number> {
    let parse = |(digits, power): (i128, i8)| format!("{digits}e{power}").parse().unwrap();
    prop_oneof![
        any::<i64>().prop_map(Number::from),
        (-1e9..1e9).prop_map(|float| Number::from_f64(float).unwrap()),
        (any::<i128>(), -60..30i8).prop_map(parse),
    ]
}

fn values(ty: Type, unknowns: bool) -> BoxedStrategy<Value> {
    let of = |ty: &Type| values(ty.clone(), unknowns);
    let each = |types: &[Type]| types.iter().map(of).collect::<Vec<_>>();
    let known = match ty.clone() {
        Type::Dynamic | Type::Bool => any::<bool>().prop_map(Value::bool).boxed(),
        Type::Number => numbers().prop_map(Value::number).boxed(),
        Type::String => text().prop_map(Value::string).boxed(),
        Type::List(e) => vec(of(&e), 0..3).prop_map(move |v| Value::list((*e).clone(), v)).boxed(),
        Type::Set(e) => vec(of(&e), 0..3).prop_map(move |v| Value::set((*e).clone(), v)).boxed(),
        Type::Map(e) => {
            btree_map(text(), of(&e), 0..3).prop_map(move |v| Value::map((*e).clone(), v)).boxed()
        }
        Type::Tuple(types) => each(&types).prop_map(Value::tuple).boxed(),
        Type::Object(o) => each(o.types()).prop_map(move |v| Value::object_of(&o, v)).boxed(),
    };
    let absent = if unknowns { Value::unknown(ty.clone()) } else { Value::null(ty.clone()) };
    let refined =
        (any::<bool>(), text(), numbers(), 0..3usize).prop_map(move |(flag, s, n, len)| {
            let limits = Refinement { not_null: flag, ..Refinement::NONE };
            absent
                .clone()
                .refine(limits.with_prefix(&s).with_min(n, flag).with_length(len, Some(9)))
        });
    prop_oneof![6 => known, 1 => Just(Value::null(ty)), 1 => refined].boxed()
}

fn any_value(unknowns: bool) -> impl Strategy<Value = Value> {
    types().prop_flat_map(move |ty| values(ty, unknowns))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn json_restores_values(value in any_value(false)) {
        for ty in [value.ty(), &Type::Dynamic] {
            prop_assert_eq!(&json::decode(&json::encode(&value, ty)?, ty)?, &value);
        }
    }

    #[test]
    fn msgpack_restores_values(value in any_value(true)) {
        for ty in [value.ty(), &Type::Dynamic] {
            prop_assert_eq!(&msgpack::decode(&msgpack::encode(&value, ty)?, ty)?, &value);
        }
    }

    #[test]
    fn cut_msgpack_is_an_error(value in any_value(true), cut in any::<prop::sample::Index>()) {
        let bytes = msgpack::encode(&value, &Type::Dynamic)?;
        prop_assert!(msgpack::decode(&bytes[..cut.index(bytes.len())], &Type::Dynamic).is_err());
    }

    #[test]
    fn floats_convert_exactly(float in any::<f64>()) {
        prop_assert_eq!(Number::from_f64(float).unwrap().to_exact_f64(), Some(float));
    }
}
