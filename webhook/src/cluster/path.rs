//! The paths of the API. Tenants choose names, so each segment is escaped.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::admission::{object::LONGEST_NAME, resource::Resource};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub fn escape(segment: &str) -> impl Display {
    utf8_percent_encode(segment, RESERVED)
}

/// Whether something can be named so. Other texts would lead to another path, or to an error.
pub fn is_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(['/', '%']) && text.len() <= LONGEST_NAME
}

/// The path under which a version of a group lists its kinds.
pub fn group_version(group: &str, version: &str) -> String {
    if group.is_empty() {
        format!("/api/{}", escape(version))
    } else {
        format!("/apis/{}/{}", escape(group), escape(version))
    }
}

/// The path of a kind's objects below [`group_version`], in one namespace or in all.
pub fn collection_in(group_version: &str, plural: &str, namespace: Option<&str>) -> String {
    let plural = escape(plural);
    match namespace {
        Some(namespace) => format!("{group_version}/namespaces/{}/{plural}", escape(namespace)),
        None => format!("{group_version}/{plural}"),
    }
}

pub fn collection(resource: &Resource, namespace: Option<&str>) -> String {
    let group_version = group_version(resource.group, resource.version);
    collection_in(&group_version, resource.plural, namespace)
}

pub fn object(resource: &Resource, namespace: &str, name: &str) -> String {
    format!("{}/{}", collection(resource, Some(namespace)), escape(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_segment() {
        let maps = Resource {
            group: "",
            version: "v1",
            kind: "ConfigMap",
            plural: "configmaps",
        };
        assert_eq!(
            object(&maps, "a", "b?c"),
            "/api/v1/namespaces/a/configmaps/b%3Fc"
        );
        assert!(!["", "..", "a/b", "%2e"].into_iter().any(is_name));
    }
}
