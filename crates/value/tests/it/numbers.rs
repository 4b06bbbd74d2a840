use purlin_value::{Notation, Number, NumberError};

use crate::replay;

fn number(text: &str) -> Number {
    match text.split_once(':') {
        Some(("int", digits)) => digits.parse::<i64>().unwrap().into(),
        Some((_, float)) => Number::from_f64(float.parse().unwrap()).unwrap(),
        None => text.parse().unwrap(),
    }
}

fn run(input: &str) -> Option<String> {
    let result = match input.split(' ').collect::<Vec<_>>()[..] {
        ["parse", text] => Number::parse(text.trim_matches('"')),
        ["floor", a] => Ok(number(a).floor()),
        ["ceil", a] => Ok(number(a).ceil()),
        [verb, a] => {
            let notation = match verb.chars().last() {
                Some('e') => Notation::Scientific,
                Some('f') => Notation::Fixed,
                _ => Notation::General,
            };
            let precision = verb.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok();
            return Some(number(a).format(notation, precision));
        }
        [a, "==", b] => return Some((number(a) == number(b)).to_string()),
        [a, "<", b] => return Some(number(a).compare(&number(b)).is_lt().to_string()),
        [a, "+", b] => number(a).add(&number(b)),
        [a, "-", b] => number(a).sub(&number(b)),
        [a, "*", b] => number(a).mul(&number(b)),
        [a, "/", b] => number(a).div(&number(b)),
        [a, "%", b] => number(a).rem(&number(b)),
        _ => panic!("unknown case {input}"),
    };
    result.ok().map(|number| number.to_string())
}

#[test]
fn agrees_with_opentofu() {
    replay(include_str!("../data/numbers.txt"), run);
}

#[test]
fn fractions_that_print_alike_are_equal() {
    assert_eq!(number("0.1").add(&number("0.2")), Ok(number("0.3")));
    assert_eq!(number("1").div(&number("3")).unwrap().mul(&number("3")), Ok(number("1")));
}

#[test]
fn huge_exponents_are_refused() {
    for text in ["1e999999999", "1e-999999999", "1p999999999", "1e200000", "1e-9223372036854775808"]
    {
        assert_eq!(Number::parse(text), Err(NumberError::OutOfRange), "{text}");
    }
    assert_eq!(number("1p500000").mul(&number("1p500000")), Err(NumberError::OutOfRange));
}

#[test]
fn converts_to_the_nearest_float() {
    for text in
        ["0.1", "-2.675", "1e308", "1e309", "4.9e-324", "2e-324", "1e-310", "9007199254740993"]
    {
        assert_eq!(number(text).to_f64(), text.parse::<f64>().unwrap(), "{text}");
    }
    assert_eq!(number("0.5").to_exact_f64(), Some(0.5));
    assert_eq!(number("0.1").to_exact_f64(), None);
}

#[test]
fn converts_to_and_from_big_integers() {
    let big = number("-1e40");
    assert_eq!(Number::from_bigint(&big.to_bigint().unwrap()), Ok(big));
    assert_eq!(number("1.5").to_bigint(), None);
}
