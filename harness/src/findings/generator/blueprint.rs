//! What is known of a kind before anything is generated: its schema, and words that suit it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, LazyLock},
};

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::{
    built_in,
    schema::{Document, Field},
};
use crate::{
    cluster::client::{self, Api, Request},
    host::runtime::Poll,
    k8s::resource::Resource,
};

static CEL_LITERAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"'([^'\\]*)'|"([^"\\]*)""#).expect("the pattern is a literal"));

/// The API server's OpenAPI documents, each of which is fetched once.
#[derive(Default)]
pub(crate) struct Schemas(HashMap<String, Arc<Document>>);

/// A kind's schema, with the texts that its hooks and rules are likely to care about.
pub(crate) struct Blueprint {
    pub resource: Arc<Resource>,
    document: Arc<Document>,
    /// The name of the kind's own schema in the document.
    root: String,
    /// The texts of the examples, by the name of the field that held them.
    pub(super) texts: BTreeMap<String, Vec<String>>,
    /// The keys of the examples' maps, by the name of the map.
    pub(super) keys: BTreeMap<String, Vec<String>>,
    /// The string literals of CEL expressions that judge the kind.
    pub(super) literals: Vec<String>,
}

impl Schemas {
    /// The blueprint of a kind in one version. A new CRD's schema is published a moment late.
    pub async fn blueprint(
        &mut self,
        api: &Api,
        resource: &Arc<Resource>,
    ) -> Result<Blueprint, client::Error> {
        let prefix = if resource.group.is_empty() {
            "api"
        } else {
            "apis"
        };
        let path = format!("/openapi/v3/{prefix}/{}", resource.api_version());
        let poll = Poll::within(client::PATIENCE);
        loop {
            if let Some(document) = self.0.get(&path)
                && let Some(blueprint) = Blueprint::within(document, resource)
            {
                return Ok(blueprint);
            }
            if !poll.again().await {
                let kind = &resource.kind;
                return Err(client::Error::Waited(format!("the schema of {kind}")));
            }
            let reply = api.send(Request::get(&path)).await?;
            match Document::deserialize(&reply.body["components"]) {
                Ok(document) => drop(self.0.insert(path.clone(), Arc::new(document))),
                Err(error) => tracing::debug!(path, reply.code, %error, "no OpenAPI document yet"),
            }
        }
    }
}

impl Blueprint {
    fn within(document: &Arc<Document>, resource: &Arc<Resource>) -> Option<Self> {
        let (root, schema) = document.schemas.iter().find(|(_, schema)| {
            let mut kinds = schema.describes.iter();
            kinds.any(|it| resource.is(&it.group, &it.kind) && it.version == resource.version)
        })?;
        let mut blueprint = Self {
            resource: resource.clone(),
            document: document.clone(),
            root: root.clone(),
            texts: BTreeMap::new(),
            keys: BTreeMap::new(),
            literals: Vec::new(),
        };
        blueprint.learn_expressions(schema.all_rules());
        Some(blueprint)
    }

    pub(super) fn root(&self) -> Field<'_> {
        Field::new(&self.document, "", &self.document.schemas[&self.root])
    }

    /// Whether it is one of Kubernetes' own kinds, whose schemas say less than their validation.
    pub fn is_built_in(&self) -> bool {
        self.root.starts_with("io.k8s.api.")
    }

    /// Whether its CRD has CEL rules of its own.
    pub fn has_rules(&self) -> bool {
        !self.root().schema.all_rules().is_empty()
    }

    /// Valid objects of a built-in kind, without their `apiVersion` and `kind`.
    pub fn samples(&self) -> &'static [Value] {
        if self.is_built_in() {
            built_in::values_of(&self.resource.kind)
        } else {
            &[]
        }
    }

    /// Takes up the texts and map keys of the user's own objects.
    pub fn learn_examples<'v>(&mut self, examples: impl IntoIterator<Item = &'v Value>) {
        for example in examples {
            self.learn_value("", example);
        }
        for words in self.texts.values_mut().chain(self.keys.values_mut()) {
            words.sort_unstable();
            words.dedup();
        }
    }

    fn learn_value(&mut self, key: &str, value: &Value) {
        match value {
            Value::String(text) => self.texts.entry(key.into()).or_default().push(text.clone()),
            Value::Array(items) => items.iter().for_each(|item| self.learn_value(key, item)),
            Value::Object(fields) => {
                let keys = self.keys.entry(key.into()).or_default();
                keys.extend(fields.keys().cloned());
                for (key, field) in fields {
                    self.learn_value(key, field);
                }
            }
            _ => {}
        }
    }

    /// Takes up the string literals of CEL expressions, since a rule turns on just those values.
    pub fn learn_expressions<'e>(&mut self, expressions: impl IntoIterator<Item = &'e str>) {
        let mut literals: BTreeSet<_> = self.literals.drain(..).collect();
        for expression in expressions {
            for found in CEL_LITERAL.captures_iter(expression) {
                let (_, [literal]) = found.extract();
                literals.insert(literal.to_owned());
            }
        }
        self.literals = Vec::from_iter(literals);
    }

    /// The blueprint of a custom kind whose `spec` has this schema.
    #[cfg(test)]
    pub fn of_spec(spec: &Value) -> Self {
        let resource = Resource {
            group: "example.com".into(),
            version: "v1".into(),
            kind: "Widget".into(),
            ..Resource::default()
        };
        let kinds =
            serde_json::json!([{"group": "example.com", "version": "v1", "kind": "Widget"}]);
        let schemas = serde_json::json!({"schemas": {"Widget": {
            "type": "object",
            "properties": {"spec": spec},
            "x-kubernetes-group-version-kind": kinds,
        }}});
        let document = Arc::new(Document::deserialize(schemas).unwrap());
        Self::within(&document, &Arc::new(resource)).unwrap()
    }
}
