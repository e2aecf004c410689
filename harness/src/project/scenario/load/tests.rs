//! Scenario files, from their text to their requests or their mistakes.

use std::fs;

use serde_json::json;

use super::*;
use crate::project::scenario::{Outcome, Subject};

const BOX: &str = "{apiVersion: x/v1, kind: Box, metadata: {name: a}, spec: {parts: [1, 2]}}";

/// Loads `s.yaml` with this text, beside `box.yaml` and the other files. Mistakes come as
/// `file:line: message`.
fn load_files(scenario: &str, others: &[(&str, &str)]) -> Result<Vec<Scenario>, Vec<String>> {
    let folder = tempfile::Builder::new().prefix("[a]").tempdir().unwrap();
    for (name, text) in [("s.yaml", scenario), ("box.yaml", BOX)]
        .iter()
        .chain(others)
    {
        fs::write(folder.path().join(name), text.replace("BOX", BOX)).unwrap();
    }
    let config = Config {
        scenarios: folder.path().to_owned(),
        ..Config::default()
    };
    let mut problems = Problems::default();
    let scenarios = load(&config, &mut problems);
    let prefix = format!("{}/", folder.path().display());
    problems.or(scenarios).map_err(|problems| {
        let told = problems.listed().iter();
        told.map(|problem| problem.to_string().replace(&prefix, ""))
            .collect()
    })
}

#[track_caller]
fn mistake(scenario: &str) -> String {
    load_files(scenario, &[]).unwrap_err().join("\n")
}

#[test]
fn a_table_gives_a_scenario_for_each_row_in_the_written_order() {
    let table = r#"
description: Sizes.
cases:
  too large: {size: 99, expect: {denied: large}}
  a word: {size: big, expect: invalid, skip: not yet}
steps:
  - create: {file: box.yaml, set: {/spec/size: {case:size}, /metadata/name: "b-{case:size}"}}
    expect: "{case:expect}"
"#;
    let rows = load_files(table, &[]).unwrap();
    assert_eq!([&rows[0].id, &rows[1].id], ["s/too large", "s/a word"]);
    assert_eq!(rows[0].snapshot, rows[1].snapshot);
    assert_eq!(
        [rows[0].skip.as_deref(), rows[1].skip.as_deref()],
        [None, Some("not yet")]
    );
    let step = &rows[0].steps[0];
    let object = step.action.object().unwrap();
    assert_eq!(
        (object.name(), &object["spec"]["size"]),
        ("b-99", &json!(99))
    );
    assert_eq!(
        (step.expect.outcome, &step.expect.message[0][..]),
        (Outcome::Denied, "large")
    );
}

#[test]
fn a_mistake_in_a_row_is_shown_at_the_row() {
    let table = r#"cases:
  a: {expect: deneid}
  b: {expcet: denied}
  c: {expect: denied, size: 1}
  d:
    expect:
      cel: [mesage == '']
steps: [{create: BOX, expect: "{case:expect}"}]"#;
    let expected = "\
s.yaml:2: unknown value `deneid`
  help: did you mean `denied`?
s.yaml:3: the row `b` has no `expect`, which s.yaml:8 asks for
  help: did you mean `expcet`?
s.yaml:4: nothing uses `size`
  help: write \"{case:size}\" where it belongs
s.yaml:7: CEL has no variable `mesage` here
  help: did you mean `message`?";
    assert_eq!(mistake(table), expected);
}

#[test]
fn every_object_of_a_glob_is_a_request() {
    let list = "{apiVersion: v1, kind: List, items: [BOX, BOX]}\n---\nBOX";
    let scenario =
        "steps: [{create: {file: 'box*.yaml', json: [{op: remove, path: /spec/parts/0}]}}]";
    let steps = load_files(scenario, &[("boxes.yaml", list)])
        .unwrap()
        .remove(0)
        .steps;
    let further: Vec<_> = steps.iter().map(|step| step.is_further_object).collect();
    assert_eq!(further, [false, true, true, true]);
    assert_eq!(
        steps[3].action.object().unwrap()["spec"]["parts"],
        json!([2])
    );
    assert_eq!(steps[3].object_place.as_ref().unwrap().line(), Some(3));
}

#[test]
fn the_pod_of_a_workload_gets_the_expectation() {
    let scenario =
        "steps: [{create: {apiVersion: batch/v1, kind: Job}, pods: true, expect: denied}]";
    let steps = load_files(scenario, &[]).unwrap().remove(0).steps;
    assert_eq!(
        [steps[0].expect.outcome, steps[1].expect.outcome],
        [Outcome::Allowed, Outcome::Denied]
    );
    assert!(matches!(steps[1].action.subject, Subject::WorkloadPod));
}

#[test]
fn a_step_that_would_check_less_than_it_says_is_refused() {
    for (step, told) in [
        ("{get: a/b, expect: }", "`expect` has no value"),
        ("{get: a/b, expect: {object: }}", "`object` has no value"),
        ("{get: a/b, expect: {denied: }}", "`denied` has no value"),
        (
            "{get: a/b, expect: denied, expect: allowed}",
            "duplicate mapping key `expect`",
        ),
        (
            "{get: a/b, snapshot: false}",
            "a step without a snapshot needs an `expect`",
        ),
        ("{get: 'a/{case:x}'}", "this scenario has no `cases`"),
        ("{get: 'a/{step:frist/x}'}", "did you mean `first`?"),
        (
            "{get: 'a/{step:first.spec.x}'}",
            "write `{step:first/spec/x}`",
        ),
        (
            "{create: {file: box.yaml, set: {/a/uid: '{uid}'}}}",
            "{step:NAME/metadata/uid}",
        ),
        (
            "{create: {file: 'no*.yaml'}}",
            "no YAML or JSON file matches",
        ),
        (
            "{create: {apiVersion: v1, kind: List, items: []}}",
            "no object here to send",
        ),
        ("{create: BOX, pods: true}", "`pods` needs a workload"),
        (
            "{connect: pod/a, subresource: exec, options: {comand: a}}",
            "did you mean `command`?",
        ),
        ("{run: [ls], expect: denied}", "`run` takes no `expect`"),
    ] {
        let found = mistake(&format!("steps:\n- {{name: first, get: a/b}}\n- {step}"));
        assert!(
            found.starts_with("s.yaml:3: ") && found.contains(told),
            "{step}: {found}"
        );
    }
}

#[test]
fn a_file_that_would_never_run_is_refused() {
    let files = [
        ("commented.yaml", "# steps: []"),
        ("kinded.yaml", "kind: Scenario"),
        ("misnamed.ymal", "steps: []"),
        ("old.yaml~", "steps: []"),
        ("wanted.yaml", "spec: {size: 1}"),
        ("with-repeats.yaml", "{apiVersion: v1, kind: A, kind: B}"),
    ];
    let scenario = "steps: [{get: a/b, expect: {objectFile: wanted.yaml}}]";
    let told = load_files(scenario, &files).unwrap_err();
    let told: Vec<_> = told
        .iter()
        .filter_map(|problem| problem.lines().next())
        .collect();
    let expected = [
        "commented.yaml: it holds neither a scenario nor an object",
        "misnamed.ymal: it holds a scenario, but its name ends in .ymal",
        "kinded.yaml:1: unknown key `kind`",
    ];
    assert_eq!(told, expected);
}

#[test]
fn a_printed_scenario_loads_as_itself() {
    let written = r#"
description: All keys.
policies: [p]
given: [{file: box.yaml, bypass: true}]
steps:
  - {name: a, create: {apiVersion: batch/v1, kind: Job}, pods: true, settle: true, expect: denied}
  - {patch: a, merge: {x: "{step:a/kind} {{case:x}}"}, fieldValidation: Warn, bypass: true}
  - {connect: pod/a, subresource: exec, options: {tty: true}, as: {user: u, uid: "7"}}
  - {get: a, snapshot: false, expect: {cel: has(object.x), audit: []}}
  - run: [ls, -l]
"#;
    let printed = load_files(written, &[]).unwrap()[0].to_yaml();
    assert_eq!(load_files(&printed, &[]).unwrap()[0].to_yaml(), printed);
    for word in written.split(|character: char| !character.is_alphanumeric()) {
        let is_spelled_out = ["file", "box", "yaml"].contains(&word);
        assert!(
            is_spelled_out || printed.contains(word),
            "{word} is not in:\n{printed}"
        );
    }
}
