//! Stands in for the controller that gives each namespace its default account.
//!
//! The API server refuses a Pod whose account is missing, and a program makes its own namespaces.

use std::{collections::HashSet, time::Duration};

use crate::{
    cluster::client::{Error, METADATA_LIST, Request},
    environment::Environment,
    k8s::object::Fields,
};

/// A Pod's create waits a second or more for its default account, so this is soon enough.
const PERIOD: Duration = Duration::from_millis(100);

/// Makes the accounts until this is dropped. It returns at once where the real controller runs.
pub async fn keep(environment: &Environment) -> Result<(), Error> {
    if environment.cluster.is_complete() || environment.project.config.controllers {
        return Ok(());
    }
    // A namespace that is deleted and made again has the same name, but another uid.
    let mut served_uids = HashSet::new();
    loop {
        let request = Request {
            accept: METADATA_LIST,
            ..Request::get("/api/v1/namespaces?resourceVersion=0")
        };
        for namespace in environment.api().call(request).await?.items("/items") {
            if served_uids.insert(namespace.text("/metadata/uid").to_owned()) {
                crate::environment::account::Account::default_in(namespace.name())
                    .ensure(environment.api())
                    .await?;
            }
        }
        tokio::time::sleep(PERIOD).await;
    }
}
