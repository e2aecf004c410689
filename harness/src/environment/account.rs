//! The ServiceAccounts that webhooks run as.

use k8s_openapi::api::{core::v1::ServiceAccount, rbac::v1::Subject};
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::{
    cluster::client::{Api, Error, Request},
    k8s::{
        object::{Fields, RBAC_GROUP},
        resource::encode,
    },
};

/// Longer than any run, and within what clusters commonly allow.
const TOKEN_SECONDS: i64 = 24 * 60 * 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account {
    pub namespace: String,
    pub name: String,
}

impl Account {
    /// Reads `namespace/name`.
    pub fn parse(written: &str) -> Option<Self> {
        let (namespace, name) = written.split_once('/')?;
        Some(Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        })
    }

    /// The account of an entry of `webhooks` that names none.
    pub fn of_webhook(index: usize) -> Self {
        Self {
            namespace: "kube-system".into(),
            name: format!("admitkit-webhook-{index}"),
        }
    }

    /// The account that a Pod gets if it names none.
    pub fn default_in(namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: "default".into(),
        }
    }

    /// The name by which the API server knows its requests.
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.name)
    }

    /// Whether a manifest is this account.
    pub fn is(&self, object: &Value) -> bool {
        let namespace = match object.namespace() {
            "" => "default",
            stated => stated,
        };
        object.kind() == "ServiceAccount"
            && namespace == self.namespace
            && object.name() == self.name
    }

    pub fn object(&self) -> ServiceAccount {
        ServiceAccount {
            metadata: ObjectMeta {
                namespace: Some(self.namespace.clone()),
                name: Some(self.name.clone()),
                ..ObjectMeta::default()
            },
            ..ServiceAccount::default()
        }
    }

    pub fn subject(&self) -> Subject {
        Subject {
            api_group: None,
            kind: "ServiceAccount".into(),
            namespace: Some(self.namespace.clone()),
            name: self.name.clone(),
        }
    }

    fn collection(&self) -> String {
        let namespace = encode(&self.namespace);
        format!("/api/v1/namespaces/{namespace}/serviceaccounts")
    }

    /// Creates it, unless it is there, and says whether it did. If its namespace is missing or
    /// terminating, the step that needs the account is refused for that, and says so itself.
    pub async fn ensure(&self, api: &Api) -> Result<bool, Error> {
        let create = Request::post(self.collection(), &self.object());
        Ok(api.send(create).await?.unless(&[403, 404, 409])?.is_some())
    }

    pub async fn token(&self, api: &Api) -> Result<String, Error> {
        let path = format!("{}/{}/token", self.collection(), encode(&self.name));
        let request = json!({"spec": {"expirationSeconds": TOKEN_SECONDS}});
        let granted = api.call(Request::post(path, &request)).await?;
        Ok(granted.text("/status/token").to_owned())
    }
}

/// Gives a subject every right, without making it one of `system:masters`.
pub fn admin_binding(name: &str, subject: &Subject) -> Value {
    json!({
        "apiVersion": format!("{RBAC_GROUP}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [subject],
    })
}
