//! `cert-reload`.

use std::time::Duration;

use reqwest::tls::TlsInfo;

use super::Audit;
use crate::{
    config::Check,
    environment::{Environment, Error},
    runtime::Poll,
};

/// A server that watches its files needs milliseconds.
const RELOAD_TIME: Duration = Duration::from_secs(3);

/// The certificate that a new connection gets.
async fn served(base: &str) -> Option<Vec<u8>> {
    let client = reqwest::Client::builder()
        .tls_certs_only([])
        .tls_danger_accept_invalid_certs(true)
        .tls_info(true)
        .no_proxy();
    let response = client
        .timeout(RELOAD_TIME)
        .build()
        .ok()?
        .get(base)
        .send()
        .await
        .ok()?;
    Some(
        response
            .extensions()
            .get::<TlsInfo>()?
            .peer_certificate()?
            .to_vec(),
    )
}

pub async fn check(audit: &mut Audit, environment: &Environment) -> Result<(), Error> {
    environment.revive().await?;
    for webhook in environment
        .webhooks
        .iter()
        .filter(|webhook| webhook.entry.url.is_none())
    {
        let Some(replica) = webhook.replicas.first() else {
            continue;
        };
        if served(&replica.base).await.is_none() {
            continue;
        }
        audit.count(Check::CertReload);
        let new = webhook.rotate_certificate(&environment.authority)?;
        let poll = Poll::within(RELOAD_TIME);
        let mut last = served(&replica.base).await;
        while last.as_ref() != Some(&new) && poll.again().await {
            last = served(&replica.base).await;
        }
        if last.as_ref() != Some(&new) {
            let state = if last.is_some() {
                "still gets the old one"
            } else {
                "fails"
            };
            let evidence = format!(
                "{RELOAD_TIME:?} after the certificate was replaced, a new connection {state}."
            );
            audit.report(
                Check::CertReload,
                &webhook.entry.command[0].0,
                evidence,
                last.is_some(),
            );
        }
    }
    Ok(())
}
