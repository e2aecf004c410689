//! Reads from the API server. None comes from a cache, so each reflects every acknowledged write.

use std::{fmt::Write, time::Duration};

use http::{Method, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::{admission::object::Object, admission::refusal::Refusal, causes, kinds::Resource};

pub const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
pub const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
/// client-go's page size.
const PAGE: usize = 500;
/// What the API server asks for in a 429.
const BUSY_PAUSE: Duration = Duration::from_secs(1);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The API server, for as long as one piece of work may take.
#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub client: Option<&'a kube::Client>,
    pub deadline: Instant,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    #[error("the API server did not answer {0} in time")]
    TimedOut(String),
    #[error("{path}: {cause}")]
    Failed { path: String, cause: String },
}

impl Error {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(status) = self {
            Some(status.code)
        } else {
            None
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::forbidden(format_args!("lookup failed: {error}"))
    }
}

#[derive(Deserialize)]
pub struct Page<T> {
    pub metadata: PageMetadata,
    pub items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PageMetadata {
    pub resource_version: String,
    pub r#continue: String,
    pub remaining_item_count: Option<usize>,
}

/// What became of an object that another one refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    Terminating,
    Absent,
    KindNotServed,
}

fn escape(segment: &str) -> impl std::fmt::Display {
    utf8_percent_encode(segment, RESERVED)
}

/// Whether `name` can stand in a path without naming something else.
fn is_segment(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}

fn collection(group: &str, version: &str, plural: &str, namespace: Option<&str>) -> String {
    let mut path = if group.is_empty() {
        "/api".into()
    } else {
        format!("/apis/{}", escape(group))
    };
    let _ = write!(path, "/{}", escape(version));
    if let Some(namespace) = namespace {
        let _ = write!(path, "/namespaces/{}", escape(namespace));
    }
    if !plural.is_empty() {
        let _ = write!(path, "/{}", escape(plural));
    }
    path
}

impl Resource {
    pub(crate) fn collection(&self, namespace: Option<&str>) -> String {
        collection(self.group, self.version, self.plural, namespace)
    }

    pub(crate) fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(Some(namespace)), escape(name))
    }
}

impl Cluster<'_> {
    pub async fn call<T: DeserializeOwned>(
        self,
        method: Method,
        path: &str,
        accept: &str,
        body: Option<&Value>,
    ) -> Result<T, Error> {
        let subject = || path.split('?').next().unwrap_or(path).to_owned();
        let failed = |cause| Error::Failed {
            path: subject(),
            cause,
        };
        let client = self
            .client
            .ok_or_else(|| failed("no cluster is configured".into()))?;
        let request = http::Request::builder()
            .uri(path)
            .header(header::ACCEPT, accept)
            .header(
                header::CONTENT_TYPE,
                if method == Method::PATCH {
                    "application/json-patch+json"
                } else {
                    JSON
                },
            )
            .method(method)
            .body(
                body.map(|body| body.to_string().into_bytes())
                    .unwrap_or_default(),
            )
            .map_err(|error| failed(causes(&error)))?;
        let result = loop {
            match timeout_at(self.deadline, client.request(request.clone())).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(kube::Error::Api(status)))
                    if status.code == 429 && Instant::now() + 2 * BUSY_PAUSE < self.deadline =>
                {
                    tokio::time::sleep(BUSY_PAUSE).await;
                }
                Ok(Err(kube::Error::Api(status))) => break Error::Refused(status),
                Ok(Err(error)) => break failed(causes(&error)),
                Err(_) => break Error::TimedOut(subject()),
            }
        };
        if !matches!(result.code(), Some(404 | 409)) {
            tracing::warn!(error = %result, "a request to the API server failed");
        }
        Err(result)
    }

    async fn find<T: DeserializeOwned>(self, path: &str, accept: &str) -> Result<Option<T>, Error> {
        match self.call(Method::GET, path, accept, None).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    pub async fn get<T: DeserializeOwned>(
        self,
        resource: &Resource,
        namespace: &str,
        name: &str,
    ) -> Result<Option<T>, Error> {
        if is_segment(name) {
            self.find(&resource.path(namespace, name), JSON).await
        } else {
            Ok(None)
        }
    }

    /// Shows `visit` one consistent list until it returns false, and gives the list's resourceVersion.
    pub async fn list<T: DeserializeOwned>(
        self,
        resource: &Resource,
        namespace: Option<&str>,
        mut visit: impl FnMut(T) -> bool,
    ) -> Result<String, Error> {
        let mut token = String::new();
        loop {
            let path = format!(
                "{}?limit={PAGE}&continue={}",
                resource.collection(namespace),
                escape(&token)
            );
            let page: Page<T> = self.call(Method::GET, &path, JSON, None).await?;
            token = page.metadata.r#continue;
            if !page.items.into_iter().flatten().all(&mut visit) || token.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// Whether some object in `namespace` is `wanted`. A kind that is not served has no objects.
    pub async fn any<T: DeserializeOwned>(
        self,
        resource: &Resource,
        namespace: &str,
        wanted: impl Fn(&T) -> bool,
    ) -> Result<bool, Error> {
        let mut found = false;
        let visit = |item| {
            found = wanted(&item);
            !found
        };
        match self.list(resource, Some(namespace), visit).await {
            Err(error) if error.code() != Some(404) => Err(error),
            _ => Ok(found),
        }
    }

    /// Looks for an object of any kind, reading its metadata only.
    pub async fn presence(
        self,
        (group, version): (&str, &str),
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Presence, Error> {
        use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;

        if !is_segment(version) || !(group.is_empty() || is_segment(group)) {
            return Ok(Presence::KindNotServed);
        }
        let served: Option<APIResourceList> = self
            .find(&collection(group, version, "", None), JSON)
            .await?;
        let mut resources = served.into_iter().flat_map(|list| list.resources);
        let Some(resource) =
            resources.find(|resource| resource.kind == kind && !resource.name.contains('/'))
        else {
            return Ok(Presence::KindNotServed);
        };
        if !is_segment(name) {
            return Ok(Presence::Absent);
        }
        let objects = collection(
            group,
            version,
            &resource.name,
            resource.namespaced.then_some(namespace),
        );
        Ok(
            match self
                .find::<Object<IgnoredAny>>(&format!("{objects}/{}", escape(name)), METADATA)
                .await?
            {
                None => Presence::Absent,
                Some(object) if object.metadata.deletion_timestamp.is_some() => {
                    Presence::Terminating
                }
                Some(_) => Presence::Present,
            },
        )
    }
}
