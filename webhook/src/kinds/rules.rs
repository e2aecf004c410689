//! The questions that a kind answers, and what holds for every kind.

use futures::future::BoxFuture;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;

use crate::{
    addresses::allocator::Allocator,
    admission::{
        defaults::Defaults,
        json,
        object::{Object, view},
        refusal::{FieldError, Refusal},
        resource::Resource,
        review::{Operation, Request, Verdict},
    },
    cluster::lookups::Cluster,
    values::go_types::{self, GoField},
};

/// Which of the API server's two rounds of hooks a review belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Mutate,
    Validate,
}

impl Phase {
    /// The name in paths, logs and metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
        }
    }
}

/// What a rule has besides the views.
pub struct Context<'a> {
    pub request: &'a Request<'a>,
    pub cluster: Cluster<'a>,
    pub addresses: &'a Allocator,
    /// The client sees these, whatever the verdict.
    pub warnings: Vec<String>,
}

/// A kind's rules, implemented on the view of its spec. What is left out allows the request.
pub trait Rules: DeserializeOwned + Default + Send + Sync + 'static {
    const RESOURCE: Resource;

    /// The fields whose Go types take less than the CRD does.
    const GO_FIELDS: &[GoField];

    /// The values that a create or an update should get.
    fn defaults(
        _new: &Object<Self>,
        _: &Context,
    ) -> impl Future<Output = Result<Defaults, Refusal>> + Send {
        async { Ok(Defaults::default()) }
    }

    fn create(
        _new: &Object<Self>,
        _: &Context,
    ) -> impl Future<Output = Result<(), Refusal>> + Send {
        async { Ok(()) }
    }

    fn update(
        _new: &Object<Self>,
        _old: &Object<Self>,
        _: &Context,
    ) -> impl Future<Output = Result<(), Refusal>> + Send {
        async { Ok(()) }
    }

    fn delete(
        _old: &Object<Self>,
        _: &mut Context,
    ) -> impl Future<Output = Result<(), Refusal>> + Send {
        async { Ok(()) }
    }

    /// Takes back the side effects of [`Self::defaults`], after the create was refused.
    fn undo_defaults(_new: &Object<Self>, _: &Context) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Refuses in the kind's own form, unless there are no errors.
    fn unless_valid(new: &Object<Self>, errors: Vec<FieldError>) -> Result<(), Refusal> {
        Refusal::unless_valid(&Self::RESOURCE, &new.metadata.name, errors)
    }
}

/// [`admit`] for one kind.
pub type Admit = for<'a> fn(Phase, &'a mut Context<'_>) -> BoxFuture<'a, Verdict>;

/// Answers a request by the rules of `Spec`.
pub fn admit<'a, Spec: Rules>(
    phase: Phase,
    context: &'a mut Context<'_>,
) -> BoxFuture<'a, Verdict> {
    match phase {
        Phase::Mutate => Box::pin(mutate::<Spec>(context)),
        Phase::Validate => Box::pin(async { validate::<Spec>(context).await.map(|()| None) }),
    }
}

async fn mutate<Spec: Rules>(context: &Context<'_>) -> Verdict {
    let request = context.request;
    // A default could make the update that removes the last finalizer invalid.
    if is_terminating(request) {
        return Ok(None);
    }
    let defaults = Spec::defaults(&new(request)?, context).await?;
    Ok(request.object.and_then(|object| defaults.patch(object)))
}

async fn validate<Spec: Rules>(context: &mut Context<'_>) -> Result<(), Refusal> {
    let request = context.request;
    match request.operation {
        Operation::Create => {
            let new = new(request)?;
            let verdict = match check_go_types(&new, request.object, None) {
                Ok(()) => Spec::create(&new, context).await,
                refused => refused,
            };
            if verdict.is_err() {
                Spec::undo_defaults(&new, context).await;
            }
            verdict
        }
        // An object that has become invalid must still be able to lose its finalizers.
        Operation::Update if is_terminating(request) && keeps_spec(request) => Ok(()),
        Operation::Update => {
            let (new, old) = (new(request)?, old(request)?);
            check_go_types(&new, request.object, request.old_object)?;
            Spec::update(&new, &old, context).await
        }
        Operation::Delete => Spec::delete(&old(request)?, context).await,
        Operation::Connect => Ok(()),
    }
}

fn new<Spec: DeserializeOwned + Default>(request: &Request) -> Result<Object<Spec>, Refusal> {
    view("object", request.object)
}

fn old<Spec: DeserializeOwned + Default>(request: &Request) -> Result<Object<Spec>, Refusal> {
    view("oldObject", request.old_object)
}

fn check_go_types<Spec: Rules>(
    view: &Object<Spec>,
    new: Option<&RawValue>,
    old: Option<&RawValue>,
) -> Result<(), Refusal> {
    Spec::unless_valid(view, go_types::errors(Spec::GO_FIELDS, new, old))
}

/// Whether this is an update of an object that is being deleted.
fn is_terminating(request: &Request) -> bool {
    // The search spares nearly every update a parse.
    request.operation == Operation::Update
        && request
            .old_object
            .is_some_and(|old| old.get().contains("deletionTimestamp"))
        && old::<IgnoredAny>(request).is_ok_and(|old| old.metadata.deletion_timestamp.is_some())
}

fn keeps_spec(request: &Request) -> bool {
    let objects = [request.object, request.old_object];
    match objects.map(|object| json::field(object?, "spec")) {
        [Some(new), Some(old)] => json::is_same(new, old),
        [new, old] => new.is_none() && old.is_none(),
    }
}
