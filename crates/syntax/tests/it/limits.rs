use purlin_syntax::*;

use crate::print::source;

/// Parses and drops a tree on the stack that a main thread has.
fn headlines(parse: fn(&SourceFile) -> (Body, Diagnostics), text: String) -> Vec<String> {
    let run = move || parse(&source(&text)).1.iter().map(|it| it.summary.clone()).collect();
    std::thread::Builder::new().stack_size(8 << 20).spawn(run).unwrap().join().unwrap()
}

#[test]
fn every_kind_of_nesting_is_limited() {
    let native = [
        ("a = ", "(", "1", ")", ""),
        ("a = ", "[", "1", "]", ""),
        ("a = ", "{ a = ", "1", "}", ""),
        ("a = ", "f(", "1", ")", ""),
        ("a = ", "a[", "1", "]", ""),
        ("a = a", "[*]", "", "", ""),
        ("a = ", "!", "a", "", ""),
        ("a = ", "a ? b : ", "c", "", ""),
        ("a = ", "[for a in b : ", "a", "]", ""),
        ("a = ", "\"${", "a", "}\"", ""),
        ("a = \"", "%{ if a }", "", "%{ endif }", "\""),
        ("", "a {\n", "", "}\n", ""),
    ];
    let json = [("{\"a\":", "[", "", "]", "}"), ("", "{\"a\":", "1", "}", "")];
    let native = native.map(|case| (parse_file as fn(&_) -> _, case));
    let json = json.map(|case| (parse_json_file as fn(&_) -> _, case));
    for (parse, (start, open, inside, close, end)) in native.into_iter().chain(json) {
        let text = |depth| [start, &open.repeat(depth), inside, &close.repeat(depth), end].concat();
        assert_eq!(headlines(parse, text(MAX_NESTING - 1)), [""; 0], "{open}");
        for depth in [MAX_NESTING + 1, 20 * MAX_NESTING] {
            assert_eq!(headlines(parse, text(depth)), ["Nesting too deep"], "{open}");
        }
    }
}

#[test]
fn operator_chains_are_limited_through_brackets() {
    let chain = |len| " + 1".repeat(len);
    let half = chain(MAX_OPERATOR_CHAIN / 2 + 1);
    let headlines = |text| headlines(parse_file, text);
    assert_eq!(headlines(format!("a = 1{}", chain(MAX_OPERATOR_CHAIN))), [""; 0]);
    assert_eq!(headlines(format!("a = [1{half}, 1{half}]")), [""; 0]);
    assert_eq!(headlines(format!("a = (1{half}){half}")), ["Expression too long"]);
}

#[test]
fn size_and_errors_are_limited() {
    assert_eq!(headlines(parse_file, " ".repeat(MAX_SOURCE_BYTES + 1)), ["File too large"]);
    assert_eq!(headlines(parse_file, "not hcl\n".repeat(1000)).len(), 50);
}
