//! `admitkit test --watch`.

use rustix::process::Signal;

use crate::project::{Project, Running};

#[test]
fn reruns_what_a_save_touches_and_rebuilds_when_a_source_changes() {
    let project = Project::gadget();
    // The webhook's "source" is the name of its bug, and its build copies that.
    project
        .write("source", "none")
        .write(".gitignore", "built\n");
    project.edit(
        "admitkit.yaml",
        "  - command: [",
        r#"  - build: [cp, source, built]
    command: [sh, -c, 'BUG=$(cat built) exec "$0" "$@"', "#,
    );
    project
        .scenario("a", "steps: [{create: GADGET}]")
        .scenario("b", "steps: [{create: GADGET}]");
    let mut run = Running::start(&mut project.command(&["test", "--watch", "--update"]));
    run.until("Watching").says("2 passed");

    project.scenario("b", "steps: [{create: GADGET, expect: denied}]");
    run.until("Watching").says("1 scenario: 0 passed, 1 failed");
    project.scenario("b", "steps: [{craete: GADGET}]");
    run.until("Watching").lacks("Summary");
    project.scenario("b", "steps: [{create: GADGET}]");
    run.until("Watching").says("1 scenario: 1 passed");
    project.write("source", "protocol");
    run.until("Watching").says("2 failed").says("no patchType");
    project.edit(
        "deploy/hooks.yaml",
        "operations: [CREATE, UPDATE]}",
        "operations: [UPDATE]}",
    );
    run.until("Watching").says("2 passed");

    run.signal(Signal::INT);
    run.finish().exits(130).says("unknown key `craete`");
    project.becomes_clean();
}

#[test]
fn never_passes_on_a_manifest_that_is_gone_or_on_a_source_above_the_config() {
    let project = Project::gadget();
    project
        .write("source", "none")
        .edit("admitkit.yaml", "[deploy]", "[../deploy]")
        .edit(
            "admitkit.yaml",
            "command: [",
            r#"command: [sh, -c, 'BUG=$(cat ../source) exec "$0" "$@"', "#,
        )
        .configure("scenarios: ../tests/scenarios")
        .write("e2e/admitkit.yaml", &project.read("admitkit.yaml"))
        .scenario(
            "a",
            "steps: [{create: GADGET, expect: {object: {spec: {tags: [managed]}}}}]",
        );
    let arguments = ["test", "--watch", "--update", "--config=e2e/admitkit.yaml"];
    let mut run = Running::start(&mut project.command(&arguments));
    run.until("Watching").says("1 passed");

    project.write("source", "protocol");
    run.until("Watching").says("no patchType");
    std::fs::remove_file(project.path("deploy/hooks.yaml")).unwrap();
    run.until("Watching")
        .lacks("no patchType")
        .lacks("1 passed");
}

#[test]
fn comes_to_rest_although_each_run_writes_a_file() {
    let project = Project::gadget();
    project
        .edit(
            "admitkit.yaml",
            "- command",
            "- build: [sh, -c, 'echo $$ >> stamps']\n    command",
        )
        .scenario("a", "steps: [{create: GADGET}]");
    let mut run = Running::start(&mut project.command(&["test", "--watch", "--update"]));
    let output = run.until("stamps changed during each of the last runs");
    assert_eq!(output.text.matches("Summary").count(), 3, "{}", output.text);
}

#[test]
#[cfg(target_os = "linux")]
fn replaces_a_webhook_that_has_left_its_process_group() {
    let project = Project::gadget();
    project.edit(
        "admitkit.yaml",
        "command: [",
        "command: [setsid, --fork, --wait, ",
    );
    project.scenario("a", "steps: [{create: GADGET}]");
    let mut run = Running::start(&mut project.command(&["test", "--watch", "--update"]));
    run.until("Watching").says("1 passed");
    project.write("source", "changed");
    run.until("Watching").says("1 passed");
    run.signal(Signal::KILL);
    project.becomes_clean();
}
