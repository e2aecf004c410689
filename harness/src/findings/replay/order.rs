//! An order in which a dump's objects could have been made.

use std::collections::{BTreeMap, HashMap};

use super::dump::Entry;

/// The API server's own admission needs these before the objects that are in them or name them.
const NAMESPACES: [&str; 1] = ["Namespace"];
const NAMED_BY_PODS: [&str; 3] = ["ServiceAccount", "PriorityClass", "RuntimeClass"];
/// These would refuse or change the dump's objects for reasons of their own, so they come last.
const LIMITS: [&str; 2] = ["ResourceQuota", "LimitRange"];
/// Owners can form a circle, and real chains are far shorter than this.
const LONGEST_CHAIN: usize = 8;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Namespaces,
    NamedByPods,
    /// Objects with this many owners above them in the dump.
    Owned(usize),
    Limits,
}

/// Groups of objects, each of which needs all of the group before it.
///
/// Within a group the oldest come first, since what they look up existed when they were made.
pub(super) fn stages(entries: &[Entry]) -> Vec<Vec<&Entry>> {
    let with_uid = entries.iter().filter(|entry| !entry.uid.is_empty());
    let by_uid: HashMap<_, _> = with_uid.map(|entry| (entry.uid.as_str(), entry)).collect();
    let mut stages: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for entry in entries {
        let stage = match entry.kind.as_str() {
            kind if NAMESPACES.contains(&kind) => Stage::Namespaces,
            kind if NAMED_BY_PODS.contains(&kind) => Stage::NamedByPods,
            kind if LIMITS.contains(&kind) => Stage::Limits,
            _ => Stage::Owned(owners_above(entry, &by_uid)),
        };
        stages.entry(stage).or_default().push(entry);
    }
    for stage in stages.values_mut() {
        stage.sort_by_key(|entry| &entry.created);
    }
    stages.into_values().collect()
}

fn owners_above(entry: &Entry, by_uid: &HashMap<&str, &Entry>) -> usize {
    let chain = std::iter::successors(Some(entry), |owned| {
        let mut owners = owned.owner_uids.iter();
        owners.find_map(|uid| by_uid.get(uid.as_str()).copied())
    });
    chain.skip(1).take(LONGEST_CHAIN).count()
}

#[cfg(test)]
mod tests {
    use super::{super::dump::tests::dump, *};

    #[test]
    fn what_is_needed_comes_first_and_a_circle_of_owners_ends() {
        let dump = dump(
            "kind: List
items:
- {kind: ResourceQuota, metadata: {name: quota}}
- {kind: A, metadata: {name: circle, uid: c, ownerReferences: [{uid: c}]}}
- {kind: Pod, metadata: {name: owned, ownerReferences: [{uid: gone}, {uid: o}]}}
- {kind: Job, metadata: {name: owner, uid: o, creationTimestamp: '2021'}}
- {kind: Secret, metadata: {name: older, creationTimestamp: '2020'}}
- {kind: ServiceAccount, metadata: {name: account}}
- {kind: Namespace, metadata: {name: namespace}}",
        );
        let stages = stages(&dump.entries).concat();
        let names: Vec<_> = stages.iter().map(|entry| entry.name.as_str()).collect();
        assert_eq!(
            names.join(" "),
            "namespace account older owner owned circle quota"
        );
    }
}
