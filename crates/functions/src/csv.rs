//! Strict RFC 4180. The `csv` crate forgives misplaced quotes, which OpenTofu rejects.

pub(crate) struct Record {
    pub(crate) line: usize,
    pub(crate) fields: Vec<String>,
}

/// Splits text into records, skipping empty lines. An error is a line and what is wrong there.
pub(crate) fn parse(text: &str) -> Result<Vec<Record>, (usize, &'static str)> {
    let text = text.strip_suffix('\r').unwrap_or(text).replace("\r\n", "\n");
    let mut records = Vec::new();
    let (mut rest, mut line) = (text.as_str(), 1);
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix('\n') {
            (rest, line) = (after, line + 1);
            continue;
        }
        let (fields, after) = split_record(rest).map_err(|problem| (line, problem))?;
        records.push(Record { line, fields });
        line += rest[..rest.len() - after.len()].matches('\n').count();
        rest = after;
    }
    Ok(records)
}

fn split_record(mut text: &str) -> Result<(Vec<String>, &str), &'static str> {
    let mut fields = Vec::new();
    loop {
        let (field, rest) =
            text.strip_prefix('"').map_or_else(|| Ok(split_plain(text)), split_quoted)?;
        fields.push(field);
        match rest.chars().next() {
            Some(',') => text = &rest[1..],
            Some('\n') | None => return Ok((fields, rest)),
            Some(_) => {
                return Err(
                    "a quote must enclose a whole field, or be doubled inside a quoted one",
                );
            }
        }
    }
}

fn split_plain(text: &str) -> (String, &str) {
    let (field, rest) = text.split_at(text.find([',', '\n', '"']).unwrap_or(text.len()));
    (field.to_owned(), rest)
}

fn split_quoted(mut text: &str) -> Result<(String, &str), &'static str> {
    let mut field = String::new();
    loop {
        let (part, rest) = text.split_once('"').ok_or("a quoted field is never closed")?;
        field.push_str(part);
        let Some(rest) = rest.strip_prefix('"') else { return Ok((field, rest)) };
        field.push('"');
        text = rest;
    }
}
