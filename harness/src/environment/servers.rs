//! Builds and starts the project's webhook servers, and waits until their hooks are in effect.

use std::{
    io,
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::future::{join_all, try_join_all};
use kube::config::AuthInfo;
use serde_json::json;

use super::{Environment, Error, account::Account, registrar::ServerRegistrar};
use crate::{
    cluster::client::Access,
    hooks::{
        proxy::Proxy,
        server::{self, Grant, Redact, Webhook},
    },
    host::{
        pki::Authority,
        runtime::{Poll, Task, lock},
    },
    k8s::registration::{Hook, Phase},
    project::Project,
    transcript::Redactor,
};

/// A server that has several registrations writes them within this time of each other.
const BURST_TIME: Duration = Duration::from_millis(200);
/// A registration without hooks may stay so: kopf always makes a mutating one.
const EMPTY_REGISTRATION_TIME: Duration = Duration::from_secs(1);
/// A hook without rules is nearly always about to get some, but may be left so on purpose.
const RULES_TIME: Duration = Duration::from_secs(5);
/// A server that registers itself calls the API server before it listens, or just after.
const FIRST_CALL_TIME: Duration = Duration::from_secs(4);

/// Starts a service in this process with the given client, and gives its URL.
pub(crate) type Serve = Box<dyn FnOnce(kube::Client) -> io::Result<(String, Task)> + Send>;

/// One server for each of the first `count` entries of `webhooks`, with its files in `folder`.
pub fn prepare(
    project: &Project,
    count: usize,
    folder: &Path,
    authority: &Authority,
    log_redactor: &Arc<Mutex<Redactor>>,
) -> Result<Vec<Webhook>, Error> {
    let config = &project.config;
    let redactor = log_redactor.clone();
    let redact: Redact = Arc::new(move |text| lock(&redactor).text(text));
    let mut servers = Vec::new();
    for index in 0..count {
        let declared = project.hooks.iter();
        let own = declared.filter(|hook| hook.entry(&config.webhooks) == Ok(index));
        let hooks: Vec<_> = own.map(|hook| hook.item.clone()).collect();
        servers.push(Webhook::new(
            config, index, &hooks, folder, authority, &redact,
        )?);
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

/// Gives each server its account's token, and gives the task of the in-process one.
pub async fn grant(
    environment: &Environment,
    accounts: &[Account],
    mut serve: Option<Serve>,
) -> Result<Option<Task>, Error> {
    let mut service = None;
    for (index, (server, account)) in environment.webhooks.iter().zip(accounts).enumerate() {
        if !server.entry.has_account() {
            continue;
        }
        let access = grant_one(environment, index, account).await?;
        if let Some(serve) = serve.take_if(|_| server.entry.in_process) {
            let (url, task) = serve(access.client().await?)?;
            server.upstream.add(&url.parse().map_err(io::Error::other)?);
            service = Some(task);
        }
    }
    Ok(service)
}

/// Opens a server's proxy, and gives the access that leads through it.
async fn grant_one(
    environment: &Environment,
    index: usize,
    account: &Account,
) -> Result<Access, Error> {
    let (cluster, authority) = (&environment.cluster, &environment.authority);
    let token = account.token(&cluster.api).await?;
    let redactor = environment.log_redactor.clone();
    lock(&redactor).learn_secrets(&json!({"stringData": {"token": token}}), "Secret");

    let registrar = Box::new(ServerRegistrar {
        server: index,
        adapter: environment.adapter.clone(),
        ledger: environment.ledger.clone(),
        discovery: environment.discovery(),
    });
    let anonymous = Access {
        cluster: cluster.access.cluster.clone(),
        user: AuthInfo::default(),
    };
    let anonymous = anonymous.client().await?;
    let proxy = Proxy::open(anonymous, cluster.api.clone(), &token, registrar, authority)?;
    let user = AuthInfo {
        token: Some(token.clone().into()),
        ..AuthInfo::default()
    };
    let access = Access::on_loopback(proxy.port(), &authority.pem(), user);
    environment.webhooks[index].grant(Grant {
        access: access.clone(),
        proxy,
        token,
        authority: authority.pem(),
        api: cluster.api.clone(),
        learn_secret: Box::new(move |secret| lock(&redactor).learn_secrets(secret, "Secret")),
    })?;
    Ok(access)
}

/// Starts what is not running, and waits until each server's hooks would reach it.
pub async fn start(environment: &Environment) -> Result<(), Error> {
    let starts = (0..environment.webhooks.len()).map(|index| start_one(environment, index));
    let result = try_join_all(starts.collect::<Vec<_>>()).await;
    // A server that was refused a write may have given up, and would not know why.
    environment.adapter.guard.check_refusals()?;
    result.map(drop)
}

async fn start_one(environment: &Environment, index: usize) -> Result<(), Error> {
    let server = &environment.webhooks[index];
    if !server.needs_start() {
        return Ok(());
    }
    server.start().await?;
    let answered = Instant::now();
    let hooks = own_hooks(environment, index);
    let lacks_rules = hooks.is_empty() || idle_hook(&hooks).is_some();
    // If nobody will change them, the hooks are final, and waiting would be in vain.
    if lacks_rules && let Some(reason) = why_none_will_register(environment, index).await {
        check_reachable(environment, index, &hooks).map_err(|obstacle| {
            let name = server.title().to_owned();
            server::Error::NeverCalled {
                name,
                obstacle,
                reason,
            }
        })?;
        return Ok(server.await_hooks(|| Ok(hooks.clone())).await?);
    }
    let hooks = || complete_hooks(environment, index, answered);
    Ok(server.await_hooks(hooks).await?)
}

/// Says why no more hooks will come for a server that answers, unless some may.
async fn why_none_will_register(environment: &Environment, index: usize) -> Option<&'static str> {
    // An operator may register the hooks of another server.
    let rights = environment.webhooks.iter().map(Webhook::may_register);
    let rights = join_all(rights.collect::<Vec<_>>()).await;
    let count = rights.iter().filter(|&&may| may).count();
    if count == 0 {
        return Some("no server may write a registration");
    }
    // Every server has that right by default, and most never call the API server at all.
    let server = &environment.webhooks[index];
    if count > 1 || !rights[index] || server.entry.start_seconds.is_some() {
        return None;
    }
    let poll = Poll::within(FIRST_CALL_TIME);
    while !server.has_called_cluster() {
        if !poll.again().await {
            return Some(
                "it has not called the API server, for which `startSeconds` allows more time",
            );
        }
    }
    None
}

/// The hooks that lead to a server now.
fn own_hooks(environment: &Environment, index: usize) -> Vec<Hook> {
    let all = environment.hooks.all().into_iter();
    let own = all.filter(|hook| environment.adapter.server_of(hook, None) == Ok(index));
    own.map(|hook| hook.item.clone()).collect()
}

/// An admission hook that has no rule, and so is never called.
fn idle_hook(hooks: &[Hook]) -> Option<&Hook> {
    let mut admission = hooks.iter().filter(|hook| hook.phase != Phase::Conversion);
    admission.find(|hook| hook.rules.is_empty())
}

/// Says why no request would reach a server that has these hooks, if none would.
fn check_reachable(environment: &Environment, index: usize, hooks: &[Hook]) -> Result<(), String> {
    if hooks.is_empty() && environment.project.needs_hooks_of(index) {
        return Err("no hook leads to it, and it has registered none".into());
    }
    let has_rules = hooks.iter().any(|hook| !hook.rules.is_empty());
    match idle_hook(hooks) {
        Some(Hook { name, .. }) if !has_rules => {
            Err(format!("none of its hooks, such as {name}, has a rule"))
        }
        _ => Ok(()),
    }
}

/// A server's hooks, or what it has yet to register. It has answered since `answered`.
///
/// No server says when it has registered all that it will. So beyond the first hook with rules,
/// this goes by how long the server has left its registrations alone.
fn complete_hooks(
    environment: &Environment,
    index: usize,
    answered: Instant,
) -> Result<Vec<Hook>, String> {
    let guard = &environment.adapter.guard;
    // The wait is over, since `start` reports the refusal.
    if guard.check_refusals().is_err() {
        return Ok(Vec::new());
    }
    if environment.webhooks[index].is_registering() {
        return Err("it keeps writing its registrations".into());
    }
    let hooks = own_hooks(environment, index);
    check_reachable(environment, index, &hooks)?;

    let last_change = lock(&environment.ledger).since_last_change(index);
    // After a restart, the hooks that are there may still be those of the previous process.
    let quiet = answered.elapsed().min(last_change.unwrap_or(Duration::MAX));
    if last_change.is_some() && quiet < BURST_TIME {
        return Err("it keeps changing its registrations".into());
    }
    if let Some(hook) = idle_hook(&hooks).filter(|_| quiet < RULES_TIME) {
        return Err(format!("{} has no rule yet", hook.name));
    }
    if last_change.is_some()
        && guard.has_empty_registration(index)
        && quiet < EMPTY_REGISTRATION_TIME
    {
        return Err("one of its registrations has no hook yet".into());
    }
    Ok(hooks)
}
