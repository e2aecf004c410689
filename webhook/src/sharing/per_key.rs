//! State that exists for a key only while somebody uses it.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, PoisonError, Weak},
};

/// One shared `V` for each key in use. Callers choose the keys, so unused ones must not pile up.
pub struct PerKey<K, V>(Mutex<HashMap<K, Weak<V>>>);

impl<K, V> Default for PerKey<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> PerKey<K, V> {
    /// The value that others hold for `key`, or else a new one.
    pub fn get(&self, key: K, create: impl FnOnce() -> V) -> Arc<V> {
        let mut values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(value) = values.get(&key).and_then(Weak::upgrade) {
            return value;
        }
        values.retain(|_, value| value.strong_count() > 0);
        let value = Arc::new(create());
        values.insert(key, Arc::downgrade(&value));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_a_value_only_while_it_is_held() {
        let values = PerKey::default();
        let held = values.get("a", || 1);
        assert_eq!(*values.get("a", || 2), 1);
        drop(held);
        assert_eq!(*values.get("b", || 3), 3);
        assert_eq!(values.0.lock().unwrap().len(), 1);
    }
}
