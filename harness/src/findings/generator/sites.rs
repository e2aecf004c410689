//! The places in an object at which an edit can be made.

use fastrand::Rng;
use serde_json::Value;

use super::{ENVELOPE, schema::Field};
use crate::{findings::pods, k8s::pointer};

/// The part of an object that a request can change.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Region {
    /// Everything but the status, and of the metadata only labels and annotations.
    Body,
    /// What is at this pointer, and below it.
    Below(&'static str),
}

/// A value in an object, with its schema.
pub(crate) struct Site<'a, 'v> {
    pub(super) pointer: String,
    pub(super) value: &'v Value,
    pub(super) field: Field<'a>,
    /// Whether the schema lets it be removed.
    pub(super) is_optional: bool,
}

impl Site<'_, '_> {
    /// An object with many fields that it could have gets more of the edits.
    fn weight(&self) -> usize {
        2 + self.field.schema.properties.len().min(24) / 2
    }
}

pub(super) fn find<'a, 'v>(
    object: &'v Value,
    root: Field<'a>,
    region: Region,
) -> Vec<Site<'a, 'v>> {
    let mut found = Vec::new();
    let mut pending = vec![Site {
        pointer: String::new(),
        value: object,
        field: root,
        is_optional: false,
    }];
    while let Some(site) = pending.pop() {
        pending.extend(parts(&site));
        if region.holds(&site.pointer) {
            found.push(site);
        }
    }
    found
}

impl Region {
    fn holds(self, pointer: &str) -> bool {
        let mut keys = pointer.split('/').skip(1);
        match (self, keys.next()) {
            (Self::Below(top), _) => pointer.starts_with(top),
            (Self::Body, Some("metadata")) => matches!(keys.next(), Some("labels" | "annotations")),
            (Self::Body, Some(key)) => !ENVELOPE.contains(&key),
            (Self::Body, None) => true,
        }
    }
}

/// The sites just below one. A field that the schema does not know is none.
fn parts<'a, 'v>(site: &Site<'a, 'v>) -> Vec<Site<'a, 'v>> {
    let mut parts = Vec::new();
    for (key, value) in site.value.as_object().into_iter().flatten() {
        if let Some(field) = site.field.member(key) {
            let is_top = site.pointer.is_empty() && field.schema.properties.len() > 1;
            parts.push(Site {
                pointer: format!("{}/{}", site.pointer, pointer::escape(key)),
                value,
                field,
                is_optional: !is_top && !site.field.requires(key),
            });
        }
    }
    let items = site.value.as_array().map_or(&[][..], Vec::as_slice);
    for (index, value) in items.iter().enumerate() {
        // No scenario can spell the token volume's name.
        if let Some(field) = site.field.item()
            && !pods::is_token_volume(value)
        {
            parts.push(Site {
                pointer: format!("{}/{index}", site.pointer),
                value,
                field,
                is_optional: items.len() > site.field.schema.min_items,
            });
        }
    }
    parts
}

pub(super) fn choose<'s, 'a, 'v>(
    sites: &'s [Site<'a, 'v>],
    random: &mut Rng,
) -> Option<&'s Site<'a, 'v>> {
    let total: usize = sites.iter().map(Site::weight).sum();
    let mut remaining = random.usize(..total.max(1));
    for site in sites {
        if remaining < site.weight() {
            return Some(site);
        }
        remaining -= site.weight();
    }
    None
}
