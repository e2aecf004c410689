//! Each planted bug is caught by its check and no other, and the correct twin is clean.
//!
//! The example Gadget server has one bug at a time. The projects in `audit/` have many at once,
//! each in a hook or policy of its own.

use std::fs;

use crate::project::{Output, Project};

fn gadget() -> Project {
    let project = Project::gadget();
    project.copy("gadget/tests", "tests");
    project
}

/// A copy of one of the projects in `audit/`.
fn planted(name: &str) -> Project {
    let project = Project::empty();
    project.copy(&format!("../tests/cli/audit/{name}"), ".");
    project
}

/// The name of each failure and each piece of advice, with its label.
fn findings(output: &Output) -> Vec<String> {
    let lines = output.text.lines().map(str::trim);
    let mut findings: Vec<_> = lines
        .filter(|line| line.starts_with("FAIL ") || line.starts_with("ADVICE "))
        // The summary repeats each failure, with its place after two spaces.
        .map(|line| line.split("  ").next().unwrap().replace(".example.com", ""))
        .collect();
    findings.sort();
    findings.dedup();
    findings
}

/// Makes the findings the project's scenarios, and gives their number.
fn adopt_findings(project: &Project) -> usize {
    project.configure("scenarios: findings");
    fs::read_dir(project.path("findings")).unwrap().count()
}

/// Every reproducer fails on the bug, and passes without it.
fn assert_reproduced(project: &Project, bug: &str) {
    let count = adopt_findings(project);
    let with_bug = project.run_with("BUG", bug, &["test", "--update"]);
    with_bug
        .exits(1)
        .says(&format!(" 0 passed, {count} failed"));
    let mended = project.run(&["test", "--update"]);
    mended.exits(0).says(&format!(" {count} passed, 0 failed"));
}

/// The Gadget server's bug of this name gives this one finding, whose scenario reproduces it.
fn assert_caught(check: &str, finding: &str) {
    let project = gadget();
    let output = project.run_with("BUG", check, &["audit"]);
    assert_eq!(findings(&output), [finding], "{}", output.text);
    output.exits(finding.starts_with("FAIL").into());
    assert_reproduced(&project, check);
}

#[test]
fn finds_an_answer_without_its_patch_type() {
    assert_caught("protocol", "FAIL protocol: default.gadget");
}

#[test]
fn finds_a_dropped_unknown_field() {
    assert_caught("unknown-fields", "FAIL unknown-fields: default.gadget");
}

#[test]
fn finds_a_patch_into_a_missing_map() {
    assert_caught("missing-parent", "FAIL missing-parent: default.gadget");
}

#[test]
fn finds_an_empty_name_in_a_label() {
    assert_caught("generate-name", "FAIL generate-name: default.gadget");
}

#[test]
fn finds_a_crash_on_delete() {
    assert_caught("delete", "FAIL delete: check.gadget");
}

#[test]
fn a_finalizer_that_sticks_only_after_a_bypass_is_advice() {
    assert_caught("finalizer", "ADVICE finalizer: check.gadget");
}

#[test]
fn finds_a_count_that_gets_in_through_scale() {
    assert_caught("scale-bypass", "FAIL scale-bypass: check.gadget");
}

#[test]
fn finds_a_write_during_a_dry_run_unless_it_is_waived() {
    let project = gadget();
    let output = project.run_with("BUG", "dry-run", &["audit"]);
    output.exits(1).says("a real CREATE of configmaps");
    assert_eq!(findings(&output), ["FAIL dry-run: default.gadget"]);
    project.configure(
        "audit:
  waive:
    - {check: dry-run, reason: Receipts are harmless.}
    - {check: delete, reason: Stale.}",
    );
    project
        .run_with("BUG", "dry-run", &["audit"])
        .exits(0)
        .says("WAIVED dry-run: default.gadget.example.com: Receipts are harmless.")
        .says("the waiver of delete covers nothing");
}

#[test]
fn a_waiver_must_name_a_check() {
    gadget()
        .configure("audit: {waive: [{check: dryrun, reason: Harmless.}]}")
        .run(&["audit"])
        .exits(2)
        .says("the audit has no check `dryrun`")
        .says("did you mean `dry-run`?");
}

#[test]
fn a_certificate_that_is_read_once_is_advice() {
    gadget()
        .run_with("BUG", "cert-reload", &["audit"])
        .exits(0)
        .says("ADVICE cert-reload")
        .says("still gets the old one");
}

#[test]
fn finds_a_hook_that_locks_its_own_pods_out() {
    let project = gadget();
    project.edit("deploy/hooks.yaml", "values: [gadgets]", "values: [other]");
    let output = project.run(&["audit"]);
    assert_eq!(
        findings(output.exits(1)),
        ["FAIL self-lockout: pods.gadget"]
    );
    adopt_findings(&project);
    project.run(&["test", "--update"]).exits(1);
    project.edit("deploy/hooks.yaml", "values: [other]", "values: [gadgets]");
    project.run(&["test", "--update"]).exits(0);
}

#[test]
fn the_correct_gadget_server_is_clean() {
    let project = gadget();
    let output = project.run(&["audit"]);
    assert_eq!(findings(output.exits(0)), [""; 0]);
    output.says("20 passed, 0 failed, 7 skipped");
    assert!(!project.path("findings").exists());
}

#[test]
fn finds_each_planted_bug_once_and_its_scenario_passes_when_it_is_mended() {
    let project = planted("planted");
    let output = project.run_with("BUG", "all", &["audit"]);
    insta::assert_debug_snapshot!(findings(output.exits(1)));
    output
        .says("Write each `/` of a key as `~1`")
        .says("tests/scenarios/innocent.yaml:")
        .lacks("output of")
        .lacks("planted-in-the-manifests");
    for file in fs::read_dir(project.path("findings")).unwrap() {
        let reproducer = fs::read_to_string(file.unwrap().path()).unwrap();
        assert!(!reproducer.contains("planted-in-the"), "{reproducer}");
    }
    insta::assert_snapshot!(
        project.read("findings/long-names-labels-with-a-cut-name-example-com.yaml")
    );
    assert_reproduced(&project, "all");
}

#[test]
fn the_planted_bugs_twins_are_clean() {
    let output = planted("planted").run(&["audit"]);
    assert_eq!(findings(output.exits(0)), [""; 0]);
    let checks = "older-object create-update container-lists subresources long-names determinism \
                  collision conversion explicit-values restricted-namespace control-plane \
                  finalizer untried-kinds dead-rule immutability stale-label lookups";
    for check in checks.split(' ') {
        output.says(&format!("PASS {check}: "));
    }
}

#[test]
fn audits_policies_and_gives_those_with_one_omission_one_finding() {
    let project = planted("policies");
    insta::assert_snapshot!(project.run(&["audit"]).normalized());
    let count = adopt_findings(&project);
    let unmended = project.run(&["test", "--update"]);
    unmended.says(&format!(" 0 passed, {count} failed"));
}

#[test]
fn varies_an_object_for_each_policy_that_a_label_selects() {
    let project = planted("selected");
    let output = project.run(&["audit"]);
    assert_eq!(findings(output.exits(1)), ["FAIL missing-parent: careless"]);
}

#[test]
fn a_check_that_tries_nothing_is_skipped_and_a_failing_scenario_fails() {
    Project::bare()
        .scenario("a", "steps: [{get: ns/absent}]")
        .run(&["audit"])
        .exits(1)
        .says("FAIL scenario: a")
        .says("0 passed, 1 failed, 27 skipped");
}
