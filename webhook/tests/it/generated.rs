//! The manifests in the repository are the ones that the code generates.

use admitkit_webhook::{
    kinds,
    manifests::{Set, render},
};

#[test]
fn the_files_have_not_drifted() {
    for (set, file) in [
        (Set::Crds, "crds.yaml"),
        (Set::Rbac, "deploy/rbac.yaml"),
        (Set::Registrations, "deploy/registrations.yaml"),
    ] {
        let stored = std::fs::read_to_string(file).unwrap();
        assert!(
            stored.lines().eq(render(set, kinds::ALL).lines()),
            "webhook/{file} is out of date; run `just generate`"
        );
    }
}

#[test]
fn one_kind_needs_only_its_own_hooks_and_rights() {
    let kinds = [kinds::named("subnet").unwrap()];
    assert_eq!(
        render(Set::Registrations, &kinds)
            .matches("clientConfig")
            .count(),
        1
    );
    let rbac = render(Set::Rbac, &kinds);
    assert!(rbac.contains("subnets"), "{rbac}");
    assert!(
        !rbac.contains("leases") && !rbac.contains("loadbalancers"),
        "{rbac}"
    );
}
