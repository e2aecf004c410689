//! `cert-reload`: a server must pick up its renewed certificate.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::tls::TlsInfo;

use crate::{
    environment::Error,
    findings::{
        audit::{
            check::{Check, Description},
            lab::Lab,
            sample::Sample,
            sighting::Sighting,
        },
        finding::Explanation,
    },
    host::runtime::Poll,
};

/// A server that watches its files needs milliseconds.
const RELOAD_TIME: Duration = Duration::from_secs(3);

const READ_ONCE: Explanation = Explanation {
    consequence: "The server goes on with its old certificate, so its calls fail when that expires \
                  unless it was restarted.",
    fix: "Read the files again when they change, or restart the Pods on each renewal.",
};

pub struct CertReload;

#[async_trait(?Send)]
impl Check for CertReload {
    fn description(&self) -> &'static Description {
        &Description {
            name: "cert-reload",
            method: "Swaps the server's certificate as a Secret volume does. Reports it if new \
                     connections then fail. If they still get the old certificate after 3 s, that \
                     is advice.",
            needs: "a server that is started with the harness' certificate",
            explanation: Explanation {
                consequence: "The server stops answering when its certificate is rotated, and so \
                              do the requests that it admits.",
                fix: "Load the new pair whole, and keep the old one until that has worked.",
            },
        }
    }

    async fn after_scenarios(&mut self, lab: &mut Lab<'_>, _: &[Sample]) -> Result<(), Error> {
        let environment = lab.environment;
        environment.revive().await?;
        for webhook in &environment.webhooks {
            let Some(replica) = webhook.replicas.first() else {
                continue;
            };
            if webhook.entry.url.is_some()
                || !webhook.serves_issued_certificate()
                || served(replica.base.as_str()).await.is_none()
            {
                continue;
            }
            lab.count();
            let new = webhook.rotate_certificate(&environment.authority)?;
            let poll = Poll::within(RELOAD_TIME);
            let mut last = served(replica.base.as_str()).await;
            while last.as_ref() != Some(&new) && poll.again().await {
                last = served(replica.base.as_str()).await;
            }
            let program = webhook.title();
            let then = format!("{RELOAD_TIME:?} after the certificate was replaced");
            match last {
                Some(certificate) if certificate == new => {}
                Some(_) => {
                    let evidence = format!("{then}, a new connection still gets the old one.");
                    lab.report(
                        Sighting::new(program, evidence)
                            .advice()
                            .explained_by(READ_ONCE),
                    );
                }
                None => {
                    lab.report(Sighting::new(
                        program,
                        format!("{then}, a new connection fails."),
                    ));
                }
            }
        }
        Ok(())
    }
}

/// The certificate that a new connection gets. None if the server does not speak TLS just now.
async fn served(base: &str) -> Option<Vec<u8>> {
    let response = handshake(base)
        .await
        .inspect_err(|error| tracing::debug!(base, %error, "no certificate was served"))
        .ok()?;
    let connection = response.extensions().get::<TlsInfo>()?;
    connection.peer_certificate().map(<[u8]>::to_vec)
}

async fn handshake(base: &str) -> reqwest::Result<reqwest::Response> {
    let client = reqwest::Client::builder()
        .tls_certs_only([])
        .tls_danger_accept_invalid_certs(true)
        .tls_info(true)
        .no_proxy()
        .timeout(RELOAD_TIME)
        .build()?;
    client.get(base).send().await
}
