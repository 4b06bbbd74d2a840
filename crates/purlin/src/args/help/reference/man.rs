//! The command line's reference, as a man page.

use super::{exit_codes, variables};
use crate::args::help::{Description, Row};

pub(super) fn page(commands: &[(Vec<String>, Description)]) -> String {
    let [(_, program), commands @ ..] = commands else { unreachable!("the program comes first") };
    let mut page = format!(
        ".\\\" Generated: `UPDATE_EXPECT=1 scripts/test reference` rewrites it.\n\
         .TH PURLIN 1 \"\" \"Purlin {}\"\n.nh\n.ad l\n\
         .SH NAME\npurlin \\- plan and apply Terraform and OpenTofu configurations\n\
         .SH SYNOPSIS\n{}\n.SH DESCRIPTION\n{}\n.SH OPTIONS\n",
        env!("CARGO_PKG_VERSION"),
        bold(&program.usage),
        line(&program.about),
    );
    page += &rows(&program.options);
    page += &rows(&program.display_options);

    page += ".SH COMMANDS\n";
    for (path, it) in commands {
        page += &format!(".SS {}\n{}\n", line(&path.join(" ")), bold(&it.usage));
        let paragraphs = it.about.lines().filter(|text| !text.is_empty());
        page.extend(paragraphs.map(|text| format!(".PP\n{}\n", line(text))));
        page += &rows(&it.arguments);
        page += &rows(&it.options);
    }

    page += &format!(".SH ENVIRONMENT\n{}\n", prose(variables::OTHERS));
    for group in variables::GROUPS {
        page += &format!(".SS {}\n", line(group.title));
        page.extend(group.variables.iter().map(|(name, effect)| item(name, &prose(effect))));
    }

    page += ".SH EXIT STATUS\n";
    for (code, from, meaning) in exit_codes::ALL {
        page += &item(&code.to_string(), &prose(&format!("{from}: {meaning}")));
    }
    page + ".SH SEE ALSO\nThe manual, in \\fIshare/doc/purlin\\fR where Purlin is installed.\n"
}

fn rows(rows: &[Row]) -> String {
    rows.iter().map(|(label, help)| item(label, &line(help))).collect()
}

fn item(label: &str, body: &str) -> String {
    format!(".TP\n{}\n{body}\n", bold(label))
}

/// What stands between backticks becomes bold.
fn prose(markdown: &str) -> String {
    let fonts = [line, bold].into_iter().cycle();
    markdown.split('`').zip(fonts).map(|(text, font)| font(text)).collect()
}

fn bold(text: &str) -> String {
    format!("\\fB{}\\fR", line(text))
}

/// Plain text that can be copied into a shell as it is printed, and is never taken for a request.
fn line(text: &str) -> String {
    let text = text.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq");
    let guard = if text.starts_with('.') { "\\&" } else { "" };
    format!("{guard}{}", text.replace('~', "\\(ti"))
}
