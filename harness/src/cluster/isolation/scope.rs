//! The match condition by which the harness picks the requests that a hook or policy sees.

use serde_json::{Value, json};

use crate::{k8s::object::Fields, transcript::policies::scope::CONDITION};

/// Puts the condition first in a hook or a policy's spec, in place of an earlier one.
pub fn add_condition(owner: &mut Value, expression: &str) {
    let mut conditions = vec![json!({"name": CONDITION, "expression": expression})];
    let users = owner.items("/matchConditions").iter();
    conditions.extend(users.filter(|one| one["name"] != CONDITION).cloned());
    // Anything but a map is for the API server to refuse.
    if let Some(fields) = owner.as_object_mut() {
        fields.insert("matchConditions".into(), conditions.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_that_is_read_and_written_back_has_one_condition_of_ours() {
        let mut hook = json!({"matchConditions": [{"name": "theirs", "expression": "a"}]});
        add_condition(&mut hook, "old");
        add_condition(&mut hook, "new");
        let expected = json!([
            {"name": CONDITION, "expression": "new"},
            {"name": "theirs", "expression": "a"},
        ]);
        assert_eq!(hook["matchConditions"], expected);
    }
}
