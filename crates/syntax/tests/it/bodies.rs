use purlin_syntax::*;

use crate::cases::check_cases;
use crate::print::Printer;

const SHAPE: StaticShape =
    StaticShape::new(&["name", "size"], &[("disk", 0), ("dynamic", 1), ("rule", 2)]);

/// Blocks are shown by their arguments alone, since JSON could be read as either.
fn read(file: &SourceFile, body: &Body) -> String {
    let (mut content, diagnostics) = body.content(&SHAPE);
    for block in &mut content.blocks {
        block.body = Body::from_attributes(block.header, block.body.attributes().0);
    }
    Printer(file).diagnostics(&diagnostics) + &Printer(file).content(&content)
}

#[test]
fn files_and_recovery_after_errors() {
    check_cases("files", |file| {
        let (body, diagnostics) = parse_file(file);
        Printer(file).diagnostics(&diagnostics) + &Printer(file).body(&body)
    });
}

#[test]
fn reading_against_a_shape() {
    check_cases("shapes", |file| read(file, &parse_file(file).0));
}

#[test]
fn json() {
    check_cases("json", |file| {
        let (body, diagnostics) = parse_json_file(file);
        Printer(file).diagnostics(&diagnostics) + &read(file, &body)
    });
}

#[test]
fn json_strings_have_three_readings() {
    check_cases("json_readings", |file| {
        let attribute = parse_json_file(file).0.attributes().0.remove(0);
        let readings = [attribute.expr.clone(), attribute.literal(), attribute.bare()];
        readings.map(|expr| Printer(file).expr(&expr) + "\n").concat()
    });
}

#[test]
fn layers() {
    check_cases("layers", |file| {
        let layers = StaticShape::new(&[], &[("base", 0), ("override", 0), ("join", 0)]);
        let blocks = parse_file(file).0.content(&layers).0.blocks;
        let merged =
            blocks[1..].iter().fold(blocks[0].body.clone(), |base, top| match &*top.kind.name {
                "join" => base.joined_with(top.body.clone()),
                _ => base.overridden_by(top.body.clone()),
            });
        read(file, &merged)
    });
}
