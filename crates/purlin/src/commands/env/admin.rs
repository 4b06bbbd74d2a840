//! `token` and `policy`.

use purlin_api::{Policy, TokenRequest};
use purlin_syntax::Diagnostic;
use serde_json::json;

use super::{connect, print, read_file, text_of};
use crate::app::App;
use crate::args::{PolicyCommand, TokenCommand};
use crate::commands::Exit;

pub(crate) async fn token(app: &App, command: TokenCommand) -> Exit {
    let client = connect(app)?;
    match command {
        TokenCommand::Create { role, format, name } => {
            let created = client.create_token(&TokenRequest { name, role }).await?;
            let token = created.token.as_ref();
            let token =
                token.ok_or_else(|| Diagnostic::error("The server's answer has no token"))?;
            print::remark(&format!("Created the {role} token {}. It is shown once.", created.name));
            print::outcome(format, &created, &token.0);
        }
        TokenCommand::List(format) => {
            print::list(format, &client.tokens().await?, ["NAME", "ROLE", "CREATED"], |it| {
                [it.name.clone(), it.role.to_string(), print::time(it.created_at)]
            });
        }
        TokenCommand::Revoke { format, name } => {
            client.revoke_token(&name).await?;
            print::outcome(format, &json!({"name": name}), &format!("Revoked the token {name}."));
        }
    }
    Ok(0)
}

pub(crate) async fn policy(app: &App, command: PolicyCommand) -> Exit {
    let client = connect(app)?;
    match command {
        PolicyCommand::Put { format, name, file } => {
            let source = text_of(&read_file(app, &file)?)
                .ok_or_else(|| Diagnostic::error("The policy is not UTF-8 text"))?;
            let policy = Policy { name, source };
            client.put_policy(&policy).await?;
            print::outcome(format, &policy, &format!("Stored the policy {}.", policy.name));
        }
        PolicyCommand::List(format) => {
            print::list(format, &client.policies().await?, ["NAME", "LINES"], |it| {
                [it.name.clone(), it.source.lines().count().to_string()]
            });
        }
        PolicyCommand::Rm { format, name } => {
            client.remove_policy(&name).await?;
            print::outcome(format, &json!({"name": name}), &format!("Removed the policy {name}."));
        }
    }
    Ok(0)
}
