//! Bounds the bytes in flight, so that small reviews go on while large ones wait.
//!
//! What a review holds is a small multiple of the largest text that it reads, be that its body or
//! an object that it looks up. So reviews are sorted by that size, and each class has its turns.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const LARGEST_SMALL: usize = 32 << 10;
const LARGEST_MEDIUM: usize = 256 << 10;
const MEDIUM_TURNS: usize = 16;
/// The largest review can take about 50 MiB.
const LARGE_TURNS: usize = 1;

/// A class of reviews.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Size {
    /// These never wait. The limits on connections and streams bound their number.
    Small,
    Medium,
    Large,
}

impl Size {
    pub fn of(bytes: usize) -> Self {
        if bytes <= LARGEST_SMALL {
            Self::Small
        } else if bytes <= LARGEST_MEDIUM {
            Self::Medium
        } else {
            Self::Large
        }
    }
}

/// The turns of the whole process.
pub struct Budget {
    medium: Arc<Semaphore>,
    large: Arc<Semaphore>,
}

impl Budget {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            medium: Arc::new(Semaphore::new(MEDIUM_TURNS)),
            large: Arc::new(Semaphore::new(LARGE_TURNS)),
        })
    }

    /// The allowance with which each piece of work begins.
    pub fn small(self: &Arc<Self>) -> Allowance {
        Allowance {
            budget: self.clone(),
            turn: Mutex::new(None),
        }
    }
}

/// What one piece of work may read. It only grows, and gives its turn back when it is dropped.
///
/// One piece of work must not grow it twice at once, or it would wait for its own turn.
pub struct Allowance {
    budget: Arc<Budget>,
    turn: Mutex<Option<(Size, OwnedSemaphorePermit)>>,
}

impl Allowance {
    pub fn size(&self) -> Size {
        self.turn().as_ref().map_or(Size::Small, |(size, _)| *size)
    }

    /// Waits until a text of this many bytes may be read.
    pub async fn grow(&self, bytes: usize) {
        if let Some(turns) = self.turns_needed(bytes) {
            let permit = turns
                .acquire_owned()
                .await
                .expect("the budget is never closed");
            *self.turn() = Some((Size::of(bytes), permit));
        }
    }

    /// Grows if that takes no waiting, and says whether a text of this many bytes may be read.
    pub fn try_grow(&self, bytes: usize) -> bool {
        let Some(turns) = self.turns_needed(bytes) else {
            return true;
        };
        let Ok(permit) = turns.try_acquire_owned() else {
            return false;
        };
        *self.turn() = Some((Size::of(bytes), permit));
        true
    }

    fn turns_needed(&self, bytes: usize) -> Option<Arc<Semaphore>> {
        match Size::of(bytes) {
            Size::Small => None,
            wanted if wanted <= self.size() => None,
            Size::Medium => Some(self.budget.medium.clone()),
            Size::Large => Some(self.budget.large.clone()),
        }
    }

    fn turn(&self) -> MutexGuard<'_, Option<(Size, OwnedSemaphorePermit)>> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn smaller_reviews_go_on_while_a_large_one_has_the_turn() {
        let budget = Budget::new();
        let (first, second) = (budget.small(), budget.small());
        assert!(first.try_grow(1 << 20));
        assert!(first.try_grow(7 << 20));
        assert!(!second.try_grow(1 << 20));
        assert!(second.try_grow(LARGEST_MEDIUM));

        drop(first);
        assert!(second.try_grow(1 << 20));
        assert_eq!(budget.medium.available_permits(), MEDIUM_TURNS);
    }
}
