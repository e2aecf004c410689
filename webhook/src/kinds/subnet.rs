//! Subnet: it is sized in exactly one way, never moves, and goes only when nothing uses it.

mod spec;
mod users;

use self::{
    spec::{Consumer, Spec},
    users::{IPS, IpSpec, NETWORKS, SUBNETS, Users},
};
use super::{
    definition::Definition,
    kind::{Hook, Kind},
    rules::{Context, Rules, admit},
};
use crate::{
    admission::{
        object::Object,
        refusal::{FieldError, Refusal},
        resource::Resource,
        review::Operation::{Create, Delete, Update},
    },
    cluster::{
        presence::Presence,
        rights::{Right, Scope},
    },
    values::go_types::GoField,
};

const CONFIG_MAPS: Resource = Resource {
    group: "",
    version: "v1",
    kind: "ConfigMap",
    plural: "configmaps",
};

pub const KIND: Kind = Kind {
    resource: SUBNETS,
    hooks: &[Hook::validating("vsubnet.kb.io", &[Create, Update, Delete])],
    rights: &[
        Right::everywhere(SUBNETS, &["list"]),
        Right::everywhere(IPS, &["list"]),
        // A consumer can be of any kind, and the right to read everything is too much to ship.
        Right {
            resource: CONFIG_MAPS,
            verbs: &["get"],
            scope: Scope::Aggregated {
                role: "consumers",
                label: "admitkit/aggregate-to-subnet-consumers",
            },
        },
    ],
    definitions: &[
        Definition::of::<Spec>(SUBNETS, &[]),
        Definition::of::<IpSpec>(IPS, &[]),
        Definition::unread(NETWORKS),
    ],
    admit: admit::<Spec>,
};

impl Rules for Spec {
    const RESOURCE: Resource = SUBNETS;

    /// The rules themselves parse `cidr` and `capacity`, and the CRD bounds `prefixBits`.
    const GO_FIELDS: &[GoField] = &[];

    async fn create(new: &Object<Self>, _: &Context<'_>) -> Result<(), Refusal> {
        Self::unless_valid(new, new.spec.errors())
    }

    async fn update(
        new: &Object<Self>,
        old: &Object<Self>,
        _: &Context<'_>,
    ) -> Result<(), Refusal> {
        Self::unless_valid(new, new.spec.forbidden_changes(&old.spec))
    }

    async fn delete(old: &Object<Self>, context: &mut Context<'_>) -> Result<(), Refusal> {
        let name = &old.metadata.name;
        let consumer = old.spec.consumer.as_ref();
        if let Some(consumer) = consumer
            && consumer.group_version().is_none()
        {
            context.warnings.push(format!(
                "unable to parse APIVersion of consumer resource, therefore allowing to delete \
                 Subnet. name: {name}, api version: {}",
                consumer.api_version
            ));
        }
        match Users::of(name, consumer, context).await {
            Ok(users) => Self::unless_valid(old, uses(consumer, &users)),
            Err(refusal) => {
                // The original says this twice.
                context.warnings.push(refusal.message.clone());
                Err(refusal)
            }
        }
    }
}

/// An error for each way in which the Subnet is still in use.
fn uses(consumer: Option<&Consumer>, users: &Users) -> Vec<FieldError> {
    let mut errors = Vec::from_iter(consumer.and_then(|consumer| consumer_error(consumer, users)));
    if users.has_finished_subnets {
        let detail = "Subnet is still in use by another subnets";
        errors.push(FieldError::internal("metadata.name", detail));
    }
    if users.has_finished_ips {
        errors.push(FieldError::internal(
            "metadata.name",
            "Subnet is still in use by IPs",
        ));
    }
    errors
}

fn consumer_error(consumer: &Consumer, users: &Users) -> Option<FieldError> {
    let detail = match &users.consumer {
        Ok(Presence::Absent | Presence::Terminating) => return None,
        Ok(Presence::Present) => "Consumer is not deleted".to_owned(),
        Ok(Presence::KindNotServed) => {
            format!(
                "kind {:?} is not served in version {:?}",
                consumer.kind, consumer.api_version
            )
        }
        Err(error) => format!("unable to get the consumer: {error}"),
    };
    Some(FieldError::invalid("spec.consumer", consumer, detail))
}
