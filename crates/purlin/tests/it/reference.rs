//! Keeps the pages in `docs/reference` that are made from what the program says of itself up to
//! date. `UPDATE_EXPECT=1` rewrites them.

use expect_test::expect_file;
use serde_json::Value as Json;

use crate::server::Site;
use crate::support::Project;

#[track_caller]
fn check(name: &str, title: &str, body: &str) {
    let note = "<!-- Generated: `UPDATE_EXPECT=1 scripts/test reference` rewrites it. -->";
    let path = format!("{}/../../docs/reference/{name}", env!("CARGO_MANIFEST_DIR"));
    expect_file![path].assert_eq(&format!("# {title}\n\n{note}\n\n{body}"));
}

fn members(object: &Json) -> impl Iterator<Item = (&String, &Json)> {
    object.as_object().into_iter().flatten()
}

fn elements(array: &Json) -> impl Iterator<Item = &Json> {
    array.as_array().into_iter().flatten()
}

/// A description as one line of a table. What is not between backticks is plain text.
fn cell(text: &Json) -> String {
    let text = text.as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|");
    let parts = text.split('`').enumerate().map(|(at, part)| match at % 2 {
        0 => part.replace('*', "\\*").replace('<', "\\<"),
        _ => part.to_owned(),
    });
    Vec::from_iter(parts).join("`")
}

/// A type, from its JSON form to the form in a configuration.
fn hcl_type(ty: &Json) -> String {
    match (ty.as_str(), ty[0].as_str()) {
        (Some("dynamic"), _) => "any".into(),
        (Some(name), _) => name.into(),
        (_, Some(kind @ ("list" | "set" | "map"))) => format!("{kind}({})", hcl_type(&ty[1])),
        (_, kind) => kind.expect("it is a type").into(),
    }
}

#[test]
fn the_page_of_functions_is_up_to_date() {
    let all = Project::new("").purlin("metadata functions -json").succeeds().json();
    let mut page = "Each can also be called as `core::NAME`. `purlin console` tries them out.\n\n\
                    | Function | Returns | Does |\n|---|---|---|\n"
        .to_owned();
    let parameter =
        |it: &Json| format!("{} {}", it["name"].as_str().unwrap(), hcl_type(&it["type"]));
    for (name, it) in members(&all["function_signatures"]).filter(|it| !it.0.contains("::")) {
        let mut parameters = Vec::from_iter(elements(&it["parameters"]).map(parameter));
        parameters.extend(it.get("variadic_parameter").map(|rest| parameter(rest) + "..."));
        let (returns, does) = (hcl_type(&it["return_type"]), cell(&it["description"]));
        page += &format!("| `{name}({})` | `{returns}` | {does} |\n", parameters.join(", "));
    }
    check("functions.md", "Functions", &page);
}

#[test]
fn the_pages_of_providers_are_up_to_date() {
    let project = Project::new(
        "resource \"machine_host\" \"a\" {}\nresource \"purlin_environment\" \"a\" {}",
    );
    let all = project.purlin("providers schema -json").succeeds().json();
    for (name, guide) in [
        ("machine", "[Machines](../machines.md)"),
        ("purlin", "[Environments](../environments.md)"),
    ] {
        let provider = &all["provider_schemas"][format!("terraform.io/builtin/{name}")];
        let mut page = format!("It is built in. {guide} says how to use it.\n");
        if provider["provider"].get("block").is_some() {
            page += &block(&format!("provider \"{name}\""), &provider["provider"]["block"]);
        }
        for (keyword, key) in [("resource", "resource_schemas"), ("data", "data_source_schemas")] {
            for (ty, schema) in members(&provider[key]) {
                page += &block(&format!("{keyword} \"{ty}\""), &schema["block"]);
            }
        }
        check(&format!("{name}-provider.md"), &format!("The `{name}` provider"), &page);
    }
}

fn block(title: &str, schema: &Json) -> String {
    let mut text =
        format!("\n## {title}\n\n| Attribute | Type | Use | Meaning |\n|---|---|---|---|\n");
    let mut attributes = Vec::from_iter(members(&schema["attributes"]));
    attributes.sort_by_key(|(_, it)| (it["required"] != true, it["optional"] != true));
    for (name, it) in attributes {
        let usage = ["required", "optional"].into_iter().find(|flag| it[flag] == true);
        let traits = ["sensitive", "write_only"].into_iter().filter(|flag| it[flag] == true);
        let usage = Vec::from_iter([usage.unwrap_or("read-only")].into_iter().chain(traits));
        let usage = usage.join(", ").replace('_', "-");
        let (ty, meaning) = (hcl_type(&it["type"]), cell(&it["description"]));
        text += &format!("| `{name}` | `{ty}` | {usage} | {meaning} |\n");
    }
    text.extend(
        members(&schema["block_types"])
            .map(|(name, inner)| block(&format!("{title}: {name}"), &inner["block"])),
    );
    text
}

#[test]
fn the_page_of_routes_is_up_to_date() {
    let server = Site::sqlite().server("-workers=0").start();
    let document = server.get("/openapi.json").is(200).json();
    let mut page = "Paths start with `/api/v1`. A server's `/api/v1/openapi.json` also has the members of \
                    each body,\nand [the server's page](../server.md#the-api) what all routes share.\n\n\
                    | Route | Query | Body | Reply | Does |\n|---|---|---|---|---|\n"
        .to_owned();
    let schema = |message: &Json| {
        let schema = &message["content"]["application/json"]["schema"];
        let name = |it: &Json| Some(it["$ref"].as_str()?.rsplit('/').next()?.to_owned());
        let list = name(&schema["items"]).map(|item| format!("[{item}]"));
        name(schema).or(list).map(|name| format!("`{name}`")).unwrap_or_default()
    };
    for (path, operations) in members(&document["paths"]) {
        for (method, it) in members(operations) {
            let route = format!("{} {}", method.to_uppercase(), path.trim_start_matches("/api/v1"));
            let query = elements(&it["parameters"]).filter(|it| it["in"] == "query");
            let query =
                Vec::from_iter(query.map(|it| format!("`{}`", cell(&it["name"])))).join(", ");
            let replies = members(&it["responses"]).filter(|(status, _)| *status != "default");
            let replies = replies.map(|(status, reply)| format!("{status} {}", schema(reply)));
            let (body, replies) = (schema(&it["requestBody"]), Vec::from_iter(replies).join(", "));
            let does = cell(&it["summary"]);
            page += &format!("| `{route}` | {query} | {body} | {} | {does} |\n", replies.trim());
        }
    }
    check("api.md", "The API's routes", &page);
}
