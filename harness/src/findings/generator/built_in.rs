//! Valid values of Kubernetes' own types, whose schemas say less than their validation asks.

use std::{collections::HashMap, sync::LazyLock};

use serde::Deserialize;
use serde_json::Value;

static SAMPLES: LazyLock<Samples> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("built_in.yaml")).expect("a test reads this file")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Samples {
    types: HashMap<String, Vec<Value>>,
    fields: HashMap<String, Vec<Value>>,
}

/// Values of a kind or a type, such as `Pod` or `Probe`.
pub(super) fn values_of(type_name: &str) -> &'static [Value] {
    SAMPLES.types.get(type_name).map_or(&[], Vec::as_slice)
}

/// Texts that a field of this name usually holds, in whichever kind.
pub(super) fn texts_of(key: &str) -> &'static [Value] {
    SAMPLES.fields.get(key).map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workloads_sample_holds_a_pod() {
        let containers = values_of("CronJob")[0]
            .pointer("/spec/jobTemplate/spec/template/spec/containers/0/image");
        assert!(containers.is_some_and(Value::is_string));
        assert!(texts_of("image").iter().all(Value::is_string));
    }
}
