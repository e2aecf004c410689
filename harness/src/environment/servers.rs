//! Builds and starts the project's webhook servers.

use std::{io, path::Path};

use futures::future::try_join_all;

use super::{Error, account::Account};
use crate::{
    cluster::Cluster,
    hooks::server::Webhook,
    host::{pki::Authority, runtime::Task},
    project::Project,
};

/// Starts a service in this process with the given client, and gives its URL.
pub(crate) type Serve = Box<dyn FnOnce(kube::Client) -> io::Result<(String, Task)> + Send>;

/// One server for each of the first `count` entries of `webhooks`, with its files in `folder`.
pub fn prepare(
    project: &Project,
    count: usize,
    folder: &Path,
    authority: &Authority,
) -> Result<Vec<Webhook>, Error> {
    let config = &project.config;
    let mut servers = Vec::new();
    for index in 0..count {
        let mut hooks = project.hooks.clone();
        hooks.retain(|hook| hook.entry(&config.webhooks) == Ok(index));
        servers.push(Webhook::new(config, index, &hooks, folder, authority)?);
    }
    Ok(servers)
}

/// Builds often share a lock or an output, so they take turns.
pub async fn build(servers: &[Webhook]) -> Result<(), Error> {
    for server in servers {
        server.build().await?;
    }
    Ok(())
}

/// Starts each server with its account's token, and gives the task of the in-process one.
pub async fn start(
    servers: &[Webhook],
    accounts: &[Account],
    cluster: &Cluster,
    mut serve: Option<Serve>,
) -> Result<Option<Task>, Error> {
    let mut starts = Vec::new();
    for (server, account) in servers.iter().zip(accounts) {
        let serve = serve.take_if(|_| server.entry.in_process);
        starts.push(start_one(server, account, cluster, serve));
    }
    Ok(try_join_all(starts).await?.into_iter().flatten().next())
}

async fn start_one(
    server: &Webhook,
    account: &Account,
    cluster: &Cluster,
    serve: Option<Serve>,
) -> Result<Option<Task>, Error> {
    let mut service = None;
    if serve.is_some() || !server.entry.command.is_empty() {
        let token = account.token(&cluster.api).await?;
        let access = cluster.access.with_token(&token);
        server.grant(&access)?;
        if let Some(serve) = serve {
            let (url, task) = serve(access.client().await?)?;
            server.upstream.add(&url);
            service = Some(task);
        }
    }
    server.start().await?;
    Ok(service)
}
