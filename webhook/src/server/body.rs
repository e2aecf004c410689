//! Reads a review's body and holds its answer, both within the budget of bytes in flight.

use std::{fmt::Display, pin::pin, time::Duration};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::time::{Instant, timeout_at};

use super::rejection::Rejection;
use crate::sharing::budget::{Allowance, Size};

/// The largest review, in bytes: two objects of the API server's 3 MiB, and the envelope.
pub const BODY_LIMIT: usize = 7 << 20;
/// The time for a body to arrive, not counting its wait for a turn.
const BODY_TIME: Duration = Duration::from_secs(10);

/// Reads a body as far as `allowance` covers it, which may grow until `turn_deadline`.
pub async fn read(
    body: impl Body<Data = Bytes, Error: Display>,
    allowance: &Allowance,
    turn_deadline: Instant,
) -> Result<Vec<u8>, Rejection> {
    // The API server states the length, so its reviews wait before any of their bytes are read.
    let stated = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    make_room(stated, allowance, turn_deadline).await?;

    let mut text = Vec::with_capacity(stated);
    let mut body = pin!(body);
    let mut body_deadline = Instant::now() + BODY_TIME;
    loop {
        let chunk = match timeout_at(body_deadline, body.frame()).await {
            Ok(None) => return Ok(text),
            // Trailers have no data.
            Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
            Ok(Some(Err(error))) => return Err(Rejection::Unreadable(error.to_string())),
            Err(_) => return Err(Rejection::TooSlow(BODY_TIME)),
        };
        if text.len() + chunk.len() > stated {
            let waiting_since = Instant::now();
            make_room(text.len() + chunk.len(), allowance, turn_deadline).await?;
            body_deadline += waiting_since.elapsed();
        }
        text.extend_from_slice(&chunk);
    }
}

async fn make_room(
    bytes: usize,
    allowance: &Allowance,
    deadline: Instant,
) -> Result<(), Rejection> {
    if bytes > BODY_LIMIT {
        let mebibytes = BODY_LIMIT >> 20;
        return Err(Rejection::TooLarge { mebibytes });
    }
    // Nearly every review has room at once, and is spared a timer.
    if allowance.try_grow(bytes) {
        return Ok(());
    }
    timeout_at(deadline, allowance.grow(bytes))
        .await
        .map_err(|_| Rejection::NoTurn)
}

/// An answer's bytes, which keep their review's turn until they are sent, unless they are few.
pub fn hold(answer: Vec<u8>, allowance: Allowance) -> Bytes {
    if Size::of(answer.len()) == Size::Small {
        return answer.into();
    }
    keep_until_sent(answer, allowance)
}

/// Ties `guard` to some bytes, which hyper drops only once it has sent the last of them.
pub fn keep_until_sent(
    bytes: impl AsRef<[u8]> + Send + 'static,
    guard: impl Send + 'static,
) -> Bytes {
    Bytes::from_owner(Guarded {
        bytes,
        _guard: guard,
    })
}

struct Guarded<B, Guard> {
    bytes: B,
    _guard: Guard,
}

impl<B: AsRef<[u8]>, Guard> AsRef<[u8]> for Guarded<B, Guard> {
    fn as_ref(&self) -> &[u8] {
        self.bytes.as_ref()
    }
}
