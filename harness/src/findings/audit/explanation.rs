//! What each check's finding means, and why a check may not apply.

use crate::config::Check;

/// What would happen in production, and how to fix it.
pub fn explanation(check: Check, is_advice: bool) -> &'static str {
    match (check, is_advice) {
        (Check::Protocol, true) => {
            "The patch is sent as an array of numbers, which the API server takes but other readers of the protocol \
             may not. Send it as a base64 string."
        }
        (Check::Protocol, false) => {
            "The API server cannot use this answer, so the request fails, or with failurePolicy Ignore goes through \
             unchecked. Answer 200 with the request's uid and apiVersion, and send a patch only from a mutating hook, \
             with patchType JSONPatch and paths that exist."
        }
        (Check::Idempotence, _) => {
            "The hook changes its own output, so a reinvocation, an update or a restore applies the change twice. Make \
             each change only if it is not there yet."
        }
        (Check::UnknownFields, _) => {
            "The hook's patch removes fields that it does not know, so users lose data once the API is newer than the \
             hook. Patch only what you change, and do not diff a typed copy against the raw object."
        }
        (Check::MissingParent, _) => {
            "The hook fails, or wipes the user's entries, depending on whether an optional map or list is there. Create \
             the parent only when it is absent, and otherwise add to it."
        }
        (Check::GenerateName, _) => {
            "Objects made with generateName, as all of a controller's Pods are, have no name yet when the hook runs, so \
             it fails or writes an empty one. Fall back on generateName, or set the name in the hook."
        }
        (Check::Delete, _) => {
            "A delete has no `object`, and a collection's has no `name` either, so the hook goes wrong and namespaces \
             can get stuck in Terminating. Read both from `oldObject`."
        }
        (Check::Finalizer, _) => {
            "A stored object that breaks today's rules cannot lose its finalizer, so it and its namespace are never \
             deleted. Allow an update that leaves the spec alone once deletionTimestamp is set."
        }
        (Check::DryRun, _) => {
            "The hook writes to the cluster during a dry run, so `kubectl diff` and GitOps previews change things. Skip \
             side effects when `request.dryRun` is true, and declare sideEffects NoneOnDryRun."
        }
        (Check::ScaleBypass, _) => {
            "A replica count that is refused gets in through `kubectl scale` or an autoscaler. Match the scale \
             subresource too, and check the Scale's spec.replicas."
        }
        (Check::CertReload, true) => {
            "The server goes on with its old certificate, so its calls fail when that expires unless it was restarted. \
             Read the files again when they change, or restart the Pods on each renewal."
        }
        (Check::CertReload, false) => {
            "The server stops answering when its certificate is rotated, and so do the requests that it admits. Load \
             the new pair whole, and keep the old one until that has worked."
        }
        (Check::SelfLockout, _) => {
            "The hook fails closed and matches its own Pods, so once they are all down none can be created. Leave its \
             namespace out with a namespaceSelector."
        }
    }
}

/// Why a check that tried nothing could not apply.
pub fn obstacle(check: Check) -> &'static str {
    match check {
        Check::Protocol => "no scenario reaches a hook",
        Check::Idempotence => "no mutating hook changes anything in these scenarios",
        Check::UnknownFields => "no scenario gets past a mutating hook",
        Check::MissingParent | Check::GenerateName => {
            "no scenario creates an object that a hook allows"
        }
        Check::Delete => "no hook matches the delete of an object that a scenario creates",
        Check::Finalizer => {
            "no scenario has a denied create of a kind whose updates are checked too"
        }
        Check::DryRun => {
            "it needs a cluster of its own, and a scenario that reaches a webhook that the harness started"
        }
        Check::ScaleBypass => "no hook or policy refuses a replica count of a scenario's object",
        Check::CertReload => "no webhook is started with the harness' certificate",
        Check::SelfLockout => "the manifests have no workload for a hook that fails closed",
    }
}
