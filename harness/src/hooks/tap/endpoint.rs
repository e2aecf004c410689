//! The tap's paths, below its secret.

/// What the API server can call at the tap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// A user's hook, by the id of its route.
    Hook(usize),
    /// A hook of the harness' own, which only notes that it was called.
    Marker(String),
    /// A hook that refuses a webhook's own writes.
    RefuseWrites,
    /// A hook that notes a webhook's own writes.
    NoteWrites,
}

impl Endpoint {
    pub fn path(&self) -> String {
        match self {
            Self::Hook(id) => format!("/hook/{id}"),
            Self::Marker(name) => format!("/marker/{name}"),
            Self::RefuseWrites => "/writes/refuse".into(),
            Self::NoteWrites => "/writes/note".into(),
        }
    }

    pub(super) fn at(path: &str) -> Option<Self> {
        match path.strip_prefix('/')?.split_once('/')? {
            ("hook", id) => id.parse().ok().map(Self::Hook),
            ("marker", name) => Some(Self::Marker(name.to_owned())),
            ("writes", "refuse") => Some(Self::RefuseWrites),
            ("writes", "note") => Some(Self::NoteWrites),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_endpoint_is_found_at_its_path_and_at_no_other() {
        for endpoint in [
            Endpoint::Hook(12),
            Endpoint::Marker("validating-3".into()),
            Endpoint::RefuseWrites,
            Endpoint::NoteWrites,
        ] {
            assert_eq!(Endpoint::at(&endpoint.path()), Some(endpoint));
        }
        assert_eq!(Endpoint::at("/hook/12/more"), None);
        assert_eq!(Endpoint::at("x/hook/12"), None);
    }
}
