//! When a scenario may run: beside others, alone, or not at all.

use std::{collections::HashMap, sync::Arc};

use super::{Session, locate::locate};
use crate::{
    cluster::client::Discovery,
    environment::{Environment, Error, install},
    host::runtime::lock,
    project::scenario::{NAMESPACE, Scenario, Verb},
};

/// Who else may run while a scenario does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Company {
    /// Any scenario that keeps to its own namespace.
    Others,
    /// Nobody, and the cluster holds nothing of any other scenario.
    Alone,
}

impl Company {
    /// A scenario runs alone if it says so, or if others could notice it.
    pub fn of(environment: &Environment, scenario: &Scenario) -> Self {
        if scenario.serial || writes_outside(&environment.installer.discovery(), scenario) {
            Self::Alone
        } else {
            Self::Others
        }
    }
}

/// Why a scenario cannot run in this environment, if it cannot.
pub(super) fn obstacle(environment: &Environment, scenario: &Scenario) -> Option<&'static str> {
    let needs_tap = scenario
        .all_steps()
        .any(|step| step.action.bypass || step.action.fault.is_some());
    if needs_tap && environment.project.config.is_deployed() {
        return Some("`bypass` and `fault` need the tap, and this webhook is deployed");
    }
    None
}

/// Gives `work` a fresh namespace when it is the scenario's turn, and takes back what it did.
pub(crate) async fn in_turn<T>(
    environment: &Arc<Environment>,
    scenario: &Scenario,
    work: impl AsyncFnOnce(&mut Session) -> Result<T, Error>,
) -> Result<T, Error> {
    let company = Company::of(environment, scenario);
    in_company(environment, scenario, company, work).await
}

/// Does the same as [`in_turn`], in a company that the caller chooses.
pub(super) async fn in_company<T>(
    environment: &Arc<Environment>,
    scenario: &Scenario,
    company: Company,
    work: impl AsyncFnOnce(&mut Session) -> Result<T, Error>,
) -> Result<T, Error> {
    if company == Company::Others {
        let _turn = environment.gate.read().await;
        return in_session(environment, scenario, company, work).await;
    }
    let _turn = environment.gate.write().await;
    let leftovers = std::mem::take(&mut *lock(&environment.leftovers));
    install::undo(&environment.installer, leftovers).await?;

    // Other runs on a shared cluster have gates of their own.
    let tenancy = environment.installer.tenancy.as_ref();
    if let Some(tenancy) = tenancy {
        tenancy.take_turn().await?;
    }
    let result = in_session(environment, scenario, company, work).await;
    if let Some(tenancy) = tenancy {
        tenancy.end_turn().await?;
    }
    result
}

async fn in_session<T>(
    environment: &Arc<Environment>,
    scenario: &Scenario,
    company: Company,
    work: impl AsyncFnOnce(&mut Session) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut session = Session::open(environment.clone(), &scenario.namespace)
        .await
        .map_err(|error| error.at(&scenario.place))?;
    let result = work(&mut session).await;
    if company == Company::Alone || environment.installer.tenancy.is_some() {
        session.undo().await?;
    }
    result
}

/// Whether any step writes to something that is not in the scenario's own namespace.
fn writes_outside(discovery: &Discovery, scenario: &Scenario) -> bool {
    let mut named = HashMap::new();
    for step in scenario.all_steps() {
        let is_write = step.action.verb != Verb::Get;
        let Ok(mut located) = locate(discovery, &step.action, NAMESPACE, &named) else {
            // Its kind may come from a CRD that is not there yet, and may have any scope.
            if is_write {
                return true;
            }
            continue;
        };
        if is_write && located.namespace != NAMESPACE {
            return true;
        }
        if let Some(name) = &step.name {
            // A later step can refer only to an object with a name, which may yet be generated.
            located.name = "any".into();
            named.insert(name.clone(), located);
        }
    }
    false
}
