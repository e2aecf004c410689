//! Restarts the servers with another profile, once no scenario needs the current one.

use tokio::sync::RwLockReadGuard;

use super::{Environment, Error};

/// The name of the profile that the servers run with. They keep it while this is held.
pub type ProfileTurn<'a> = RwLockReadGuard<'a, Option<String>>;

pub async fn enter<'a>(
    environment: &'a Environment,
    wanted: Option<&str>,
) -> Result<ProfileTurn<'a>, Error> {
    let current = environment.profile.read().await;
    if current.as_deref() == wanted {
        return Ok(current);
    }
    drop(current);

    let mut current = environment.profile.write().await;
    // Another scenario may have wanted the same, and come first.
    if current.as_deref() != wanted {
        let profiles = &environment.project.config.profiles;
        let profile = wanted.and_then(|name| profiles.get(name));
        for server in &environment.webhooks {
            server.set_profile(profile.cloned().unwrap_or_default());
        }
        *current = wanted.map(str::to_owned);
        environment.stop_servers().await;
        environment.revive().await?;
    }
    Ok(current.downgrade())
}
