//! Asks a provider for its schema, and checks all of it once.

use std::collections::BTreeMap;

use bytes::Bytes;
use purlin_syntax::Diagnostics;

use super::archive::{Archive, Section};
use super::decode;
use crate::connection::Connection;
use crate::grpc::CallError;
use crate::instance::problem;
use crate::proto::{ListResponse, Named, Protocol, Rpc, SchemaResponse};

pub(crate) async fn fetch(connection: &Connection) -> Result<Archive, Diagnostics> {
    let response = request(connection).await?;
    let identities = identities(connection).await?;
    let protocol = connection.protocol;
    let built = tokio::task::spawn_blocking(move || archive(protocol, response, identities)).await;
    let built = built.unwrap_or_else(|error| Err(error.to_string()));
    Ok(built.map_err(|reason| {
        connection.invalid_answer(format!("Its schema is malformed: {reason}."))
    })?)
}

pub(crate) async fn request(connection: &Connection) -> Result<SchemaResponse, Diagnostics> {
    let mut response: SchemaResponse = connection.call(Rpc::GetProviderSchema, &()).await?;
    let diagnostics: Diagnostics =
        response.diagnostics.drain(..).map(|sent| problem(sent).diagnostic).collect();
    if diagnostics.has_errors() { Err(diagnostics) } else { Ok(response) }
}

/// Providers work without identities, so any refusal to list them will do as an empty list.
async fn identities(connection: &Connection) -> Result<Vec<Named>, Diagnostics> {
    let rpc = Rpc::GetResourceIdentitySchemas;
    match connection.try_call::<ListResponse>(rpc, &()).await {
        Ok(response) => Ok(response.entries),
        Err(CallError::Unimplemented | CallError::Failed(_)) => Ok(Vec::new()),
        Err(lost) => Err(connection.explain(rpc, lost).await.into()),
    }
}

fn archive(
    protocol: Protocol,
    response: SchemaResponse,
    identities: Vec<Named>,
) -> Result<Archive, String> {
    let unnamed = |encoded: Option<Bytes>| {
        Vec::from_iter(encoded.map(|encoded| Named { name: String::new(), encoded }))
    };
    let config = response.provider.ok_or("it does not describe the provider's configuration")?;
    let sections = [
        (Section::Config, unnamed(Some(config))),
        (Section::Meta, unnamed(response.provider_meta)),
        (Section::Managed, response.resources),
        (Section::Data, response.data_sources),
        (Section::Ephemeral, response.ephemerals),
        (Section::Function, response.functions),
        (Section::Identity, identities),
    ];
    let mut entries = BTreeMap::new();
    for (section, list) in sections {
        for Named { name, encoded } in list {
            let checked = match section {
                Section::Identity => Ok(()),
                Section::Function => decode::function(encoded.clone()).map(drop),
                _ => decode::schema(encoded.clone(), protocol).map(drop),
            };
            let place = if name.is_empty() { "its configuration" } else { &name };
            checked.map_err(|reason| format!("in {place}, {reason}"))?;
            entries.insert((section, name), encoded);
        }
    }
    Ok(Archive::build(protocol, response.capabilities.unwrap_or_default(), &entries))
}
