//! Sends requests to the API server, a bounded number at a time.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use http_body_util::BodyExt;
use kube::{client::Body, core::Status};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};

use super::{error::Error, list_reader::ListReader};
use crate::sharing::budget::Allowance;

pub const JSON: &str = "application/json";
/// Each slot is a connection, with a descriptor and up to 400 kB of buffers.
const OBJECT_SLOTS: usize = 32;
/// This many half-read answers may wait for their reviews' turns, outside the slots.
const PARKING_SLOTS: usize = 32;
/// Lists have slots of their own, since they are slow and each holds an item of any size.
const LIST_SLOTS: usize = 8;
/// What the API server asks for in a 429.
const BUSY_PAUSE: Duration = Duration::from_secs(1);

/// One request, which may be sent more than once.
pub struct Call<'a> {
    pub method: Method,
    pub path: &'a str,
    pub accept: &'a str,
    pub body: Bytes,
    /// A 429 is not retried if the next try would come too close to this.
    pub deadline: Instant,
}

/// What a list says besides its items.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ListMetadata {
    pub resource_version: String,
    pub r#continue: String,
}

#[derive(Deserialize)]
struct ListEnvelope {
    metadata: ListMetadata,
}

pub struct Connection {
    client: Option<kube::Client>,
    object_slots: Semaphore,
    parking_slots: Semaphore,
    list_slots: Semaphore,
}

impl Connection {
    /// Without a client, every request fails.
    pub fn new(client: Option<kube::Client>) -> Self {
        Self {
            client,
            object_slots: Semaphore::new(OBJECT_SLOTS),
            parking_slots: Semaphore::new(PARKING_SLOTS),
            list_slots: Semaphore::new(LIST_SLOTS),
        }
    }

    pub fn client(&self) -> Result<&kube::Client, Error> {
        self.client.as_ref().ok_or(Error::NoCluster)
    }

    /// Reads one object, and grows `allowance` to its size.
    pub async fn object<T: DeserializeOwned>(
        &self,
        call: &Call<'_>,
        allowance: &Allowance,
    ) -> Result<T, Error> {
        'request: loop {
            let mut slot = self
                .object_slots
                .acquire()
                .await
                .expect("the slots are never closed");
            let mut body = self.send(call).await?;
            let mut text = Vec::new();
            while let Some(chunk) = next_chunk(&mut body, call.path).await? {
                text.extend_from_slice(&chunk);
                let size = text.len();
                // A write cannot be repeated, and its answer is kept no longer than this function.
                if call.method != Method::GET || allowance.try_grow(size) {
                    continue;
                }
                // The review that has the turn may need this slot, so it cannot be kept meanwhile.
                drop(slot);
                let Ok(parked) = self.parking_slots.try_acquire() else {
                    drop((body, text));
                    allowance.grow(size).await;
                    continue 'request;
                };
                slot = parked;
                allowance.grow(size).await;
            }
            return decode(&text, call.path);
        }
    }

    /// Shows `visit` each item of one page of a list.
    pub async fn page<T: DeserializeOwned>(
        &self,
        call: &Call<'_>,
        mut visit: impl FnMut(T),
    ) -> Result<ListMetadata, Error> {
        let _slot = self.list_slots.acquire().await;
        let mut body = self.send(call).await?;
        let mut reader = ListReader::default();
        while let Some(chunk) = next_chunk(&mut body, call.path).await? {
            reader.read(&chunk, |item| decode(item, call.path).map(&mut visit))?;
        }
        let envelope: ListEnvelope = decode(&reader.into_envelope(), call.path)?;
        Ok(envelope.metadata)
    }

    /// Reads a list that is known to be empty. It is quick, and so does not queue behind others.
    pub async fn empty_page(
        &self,
        call: &Call<'_>,
        allowance: &Allowance,
    ) -> Result<ListMetadata, Error> {
        let envelope: ListEnvelope = self.object(call, allowance).await?;
        Ok(envelope.metadata)
    }

    /// The body of a successful answer.
    async fn send(&self, call: &Call<'_>) -> Result<Body, Error> {
        loop {
            let response = self.client()?.send(call.request()?).await;
            let (head, body) = response
                .map_err(|e| Error::failed(call.path, &e))?
                .into_parts();
            if head.status.is_success() {
                return Ok(body);
            }
            let text = body
                .collect_bytes()
                .await
                .map_err(|e| Error::failed(call.path, &e))?;
            let has_time = Instant::now() + 2 * BUSY_PAUSE < call.deadline;
            if head.status != StatusCode::TOO_MANY_REQUESTS || !has_time {
                return Err(refusal(head.status, &text));
            }
            sleep(BUSY_PAUSE).await;
        }
    }
}

impl Call<'_> {
    fn request(&self) -> Result<Request<Body>, Error> {
        let content_type = match self.method {
            Method::PATCH => "application/json-patch+json",
            _ => JSON,
        };
        Request::builder()
            .method(&self.method)
            .uri(self.path)
            .header(header::ACCEPT, self.accept)
            .header(header::CONTENT_TYPE, content_type)
            .body(Body::from(self.body.clone()))
            .map_err(|error| Error::failed(self.path, &error))
    }
}

async fn next_chunk(body: &mut Body, path: &str) -> Result<Option<Bytes>, Error> {
    let frame = body
        .frame()
        .await
        .transpose()
        .map_err(|error| Error::failed(path, &error))?;
    // Only trailers are not data, and they come last.
    Ok(frame.and_then(|frame| frame.into_data().ok()))
}

fn decode<T: DeserializeOwned>(text: &[u8], path: &str) -> Result<T, Error> {
    serde_json::from_slice(text).map_err(|error| Error::failed(path, &error))
}

fn refusal(code: StatusCode, body: &[u8]) -> Error {
    // A path that is not served, or a proxy, answers in plain text.
    let status = serde_json::from_slice(body)
        .unwrap_or_else(|_| Status::failure(String::from_utf8_lossy(body).trim(), "Unknown"));
    Error::Refused(status.with_code(code.as_u16()).boxed())
}
