//! The example projects pass as they are.

use std::process::Command;

use crate::project::{ADMITKIT, EXAMPLES, Output, path_with_kubectl};

fn test(example: &str) -> Output {
    let mut command = Command::new(ADMITKIT);
    Output::of(
        command
            .arg("test")
            .current_dir(format!("{EXAMPLES}/{example}"))
            .env("PATH", path_with_kubectl())
            .env("CI", "true"),
    )
}

#[test]
fn a_kubebuilder_manager() {
    test("kubebuilder")
        .exits(0)
        .says("2 passed")
        .says("Left out Certificate/backup-serving-cert, Deployment/backup-controller-manager");
}

#[test]
fn a_pod_injector_in_python() {
    test("injector").exits(0).says("3 passed");
}

#[test]
fn policies_alone() {
    test("policy").exits(0).says("7 passed");
    test("policy/mutating").exits(0).says("1 passed");
}

#[test]
fn the_gadget_webhook_has_hooks_that_no_scenario_reaches() {
    insta::assert_snapshot!(test("gadget").normalized());
}
