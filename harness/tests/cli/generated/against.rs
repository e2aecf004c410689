//! `fuzz --against`.

use super::{adopt_findings, failures, project, register};
use crate::project::Project;

/// A project with a second config, whose server has these bugs on.
fn with_rival(bugs: &str) -> Project {
    let project = project();
    register(&project, "Mutating", "stamp", &["widgets"]);
    register(&project, "Validating", "judge", &["widgets"]);
    let own = project.read("admitkit.yaml");
    project
        .write("rival.yaml", &format!("{own}    env: {{BUGS: {bugs}}}\n"))
        .configure("mask: [{kind: Widget, path: /metadata/annotations/masked}]");
    project
}

const AGAINST: [&str; 4] = ["fuzz", "--seed=1", "--cases=200", "--against=rival.yaml"];

#[test]
fn equal_builds_do_not_differ_in_what_is_random_or_comes_from_the_namespace() {
    let output = with_rival("none").run(&AGAINST);
    output.exits(0).says("PASS Widget: 100 cases");
}

#[test]
fn each_difference_leaves_a_scenario_that_passes_once_the_builds_agree() {
    let bugs = "verdict message object";
    let project = with_rival(bugs);
    let output = project.run(&AGAINST);
    let expected = [
        "different-message: Widget",
        "different-object: Widget",
        "different-verdict: Widget",
    ];
    assert_eq!(failures(output.exits(1)), expected, "{}", output.text);
    output
        .says("here: denied (400) large")
        .says("against: denied (400) huge");

    // Snapshots would hold the random annotations.
    adopt_findings(&project);
    project.edit("hooks.py", "str(random.random())", "'fixed'");
    project.edit("hooks.py", "random.choice", "min");
    project.edit("hooks.py", "random.shuffle", "sorted");
    project.edit("hooks.py", "request[\"namespace\"]", "'fixed'");
    let output = project.run(&["test", "--update"]);
    output.exits(1).says("0 passed, 3 failed");
    let output = project.run_with("BUGS", bugs, &["test", "--update"]);
    output.exits(0).says("3 passed, 0 failed");
}
