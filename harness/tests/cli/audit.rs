//! Each planted bug is caught by its check and no other, and the correct twin is clean.

use crate::project::{Output, Project};

fn project() -> Project {
    let project = Project::gadget();
    project.copy("gadget/tests", "tests");
    project
}

fn failures(output: &Output) -> Vec<&str> {
    let summary = output
        .text
        .split_once("Summary")
        .map_or("", |(_, summary)| summary);
    summary
        .lines()
        .filter_map(|line| line.trim().strip_prefix("FAIL ")?.split(':').next())
        .collect()
}

/// The reproducer fails on the bug, and passes without it.
fn reproduces(project: &Project, bug: &str) {
    project.configure("scenarios: findings");
    project
        .run_with("BUG", bug, &["test", "--update"])
        .exits(1)
        .says("0 passed");
    project.run(&["test", "--update"]).exits(0);
}

macro_rules! caught {
    ($($test:ident: $check:literal,)*) => {$(
        #[test]
        fn $test() {
            let project = project();
            assert_eq!(failures(project.run_with("BUG", $check, &["audit"]).exits(1).says("reproduces it")), [$check]);
            reproduces(&project, $check);
        }
    )*};
}

caught! {
    protocol: "protocol",
    idempotence: "idempotence",
    unknown_fields: "unknown-fields",
    missing_parent: "missing-parent",
    delete: "delete",
    finalizer: "finalizer",
    scale_bypass: "scale-bypass",
}

#[test]
fn generate_name() {
    let project = project();
    let output = project.run_with("BUG", "generate-name", &["audit"]);
    assert_eq!(
        failures(output.exits(1).says("/metadata/labels/gadget becomes \"\"")),
        ["generate-name"]
    );
    project
        .configure("scenarios: findings")
        .run_with("BUG", "generate-name", &["test", "--update"])
        .exits(1)
        .says("but it is \"\"");
}

#[test]
fn dry_run_and_its_waiver() {
    let project = project();
    assert_eq!(
        failures(
            project
                .run_with("BUG", "dry-run", &["audit"])
                .exits(1)
                .says("a real CREATE of configmaps")
        ),
        ["dry-run"]
    );
    project.configure(
        "audit: {waive: [{check: dry-run, reason: Receipts are harmless.}, {check: delete, reason: Stale.}]}",
    );
    let output = project.run_with("BUG", "dry-run", &["audit"]);
    output
        .exits(0)
        .says("WAIVED dry-run: default.gadget.example.com: Receipts are harmless.")
        .says("the waiver of delete covers nothing");
}

#[test]
fn cert_reload_is_only_advice() {
    project()
        .run_with("BUG", "cert-reload", &["audit"])
        .exits(0)
        .says("ADVICE cert-reload")
        .says("still gets the old one");
}

#[test]
fn self_lockout() {
    let project = project();
    project.edit("deploy/hooks.yaml", "values: [gadgets]", "values: [other]");
    assert_eq!(failures(project.run(&["audit"]).exits(1)), ["self-lockout"]);
    project
        .configure("scenarios: findings")
        .run(&["test", "--update"])
        .exits(1);
    project
        .edit("deploy/hooks.yaml", "values: [other]", "values: [gadgets]")
        .run(&["test", "--update"])
        .exits(0);
}

#[test]
fn the_correct_twin_is_clean() {
    let project = project();
    project
        .run(&["audit"])
        .exits(0)
        .says("11 passed, 0 failed\n");
    project
        .run(&["fuzz", "--seed=1", "--cases=1000"])
        .exits(0)
        .says("PASS Gadget: 500 cases")
        .says("PASS Pod: 500 cases");
    assert!(!project.path("findings").exists());
}

#[test]
fn a_check_that_cannot_apply_is_skipped() {
    Project::bare()
        .scenario("a", "steps: [{get: ns/default}]")
        .run(&["audit"])
        .exits(0)
        .says("0 passed, 0 failed, 11 skipped");
}

#[test]
fn the_fuzzer_shrinks_a_failure_and_a_seed_repeats_it() {
    let project = project();
    let verdicts = || {
        let output = project.run_with("BUG", "zero", &["fuzz", "--seed=1", "--cases=600"]);
        assert_eq!(failures(output.exits(1)), ["broken-call"]);
        output
            .text
            .lines()
            .rfind(|line| line.contains("/s, "))
            .unwrap()
            .split_once("/s, ")
            .unwrap()
            .1
            .to_owned()
    };
    assert_eq!(verdicts(), verdicts());
    assert_eq!(
        std::fs::read_dir(project.path("findings")).unwrap().count(),
        1
    );
    let reproducer = project.read("findings/broken-call-default-gadget-example-com.yaml");
    assert!(
        reproducer.contains("      spec:\n        size: 0\n    expect: allowed\n"),
        "{reproducer}"
    );
    reproduces(&project, "zero");
}
