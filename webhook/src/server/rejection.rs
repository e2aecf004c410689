//! Answers in plain text, for requests that get no verdict.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::Full;

pub type Answer = Response<Full<Bytes>>;

/// Why a request is not reviewed.
#[derive(Debug, thiserror::Error)]
pub enum Rejection {
    #[error("no hook is served at this path; see --kinds")]
    UnknownPath,
    #[error("a review must be a POST")]
    WrongMethod,
    #[error("the content type must be application/json")]
    WrongContentType,
    #[error("a review may have at most {mebibytes} MiB")]
    TooLarge { mebibytes: usize },
    #[error("the body did not arrive within {0:?}")]
    TooSlow(Duration),
    #[error("cannot read the body: {0}")]
    Unreadable(String),
    // serde quotes what it did not expect, which may be most of the body.
    #[error("the body is not an AdmissionReview request: {0:.1000}")]
    Malformed(String),
    #[error("too many large reviews are waiting; try again")]
    NoTurn,
    #[error("too many HTTP/2 requests are under way; try again")]
    TooManyStreams,
}

impl Rejection {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::UnknownPath => StatusCode::NOT_FOUND,
            Self::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::WrongContentType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Self::TooSlow(_) => StatusCode::REQUEST_TIMEOUT,
            Self::Unreadable(_) | Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::NoTurn | Self::TooManyStreams => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    pub fn answer(&self) -> Answer {
        let mut answer = text(self.status(), &self.to_string());
        if matches!(self, Self::WrongMethod) {
            answer
                .headers_mut()
                .insert(header::ALLOW, HeaderValue::from_static("POST"));
        }
        answer
    }
}

/// An answer of one line.
pub fn text(status: StatusCode, line: &str) -> Answer {
    respond(
        status,
        "text/plain; charset=utf-8",
        format!("{line}\n").into(),
    )
}

pub fn respond(status: StatusCode, content_type: &'static str, body: Bytes) -> Answer {
    let mut answer = Response::new(Full::new(body));
    *answer.status_mut() = status;
    answer
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    answer
}
