//! Snapshot folders in temporary projects, with no cluster.

use std::{fs, sync::Arc};

use tempfile::TempDir;

use super::*;
use crate::project::scenario::{Row, Step};

/// A file as the first release wrote it.
const RELEASED: &str = "---\nsource: tests/a.yaml\ndescription: \"One: a gadget.\"\n\
                        expression: admitkit transcript\n---\nget Pod/a: allowed\n";

fn config(project: &TempDir, root: &str, scenarios: &str, snapshots: &str) -> Config {
    Config {
        root: project.path().join(root),
        scenarios: scenarios.into(),
        snapshots: snapshots.into(),
        ..Config::default()
    }
}

fn write(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// A scenario whose file exists.
fn scenario(config: &Config, name: &str) -> Scenario {
    let stem = name.split("__").next().unwrap();
    let file = config
        .root
        .join(&config.scenarios)
        .join(format!("{stem}.yaml"));
    write(&file, "");
    Scenario {
        id: name.into(),
        file,
        snapshot: format!("{name}.snap").into(),
        steps: vec![Step::default()],
        ..Scenario::default()
    }
}

fn rows(config: &Config, names: &[&str]) -> Vec<Scenario> {
    let names: Arc<[String]> = names.iter().map(ToString::to_string).collect();
    let rows = names.iter().enumerate().map(|(index, name)| Scenario {
        row: Some(Row {
            name: name.clone(),
            index,
            names: names.clone(),
        }),
        ..scenario(config, "table")
    });
    rows.collect()
}

fn accept(config: &Config, scenario: &Scenario, transcript: &str) -> Result<(), Problem> {
    Snapshots::to_update(config).record(scenario, transcript)
}

fn is_same(config: &Config, scenario: &Scenario, transcript: &str) -> bool {
    let comparison = Snapshots::new(config, Mode::Ci).compare(scenario, transcript);
    matches!(comparison.unwrap(), Comparison::Same)
}

fn orphans(config: &Config, scenarios: &[Scenario]) -> Vec<String> {
    let paths = Snapshots::new(config, Mode::Ci)
        .orphans(scenarios)
        .into_iter();
    paths
        .map(|path| path.file_name().unwrap().display().to_string())
        .collect()
}

#[test]
fn reads_and_writes_what_the_first_release_did() {
    let project = TempDir::new().unwrap();
    let config = config(&project, "", "tests", "snapshots");
    let path = project.path().join("snapshots/a.snap");
    let a = Scenario {
        description: "One: a gadget.\n".into(),
        ..scenario(&config, "a")
    };
    accept(&config, &a, "get Pod/a: allowed").unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), RELEASED);

    write(
        &path,
        &format!("\u{feff}{}\r\n", RELEASED.replace('\n', "\r\n")),
    );
    assert!(is_same(&config, &a, "get Pod/a: allowed"));
    assert!(!is_same(&config, &a, "get Pod/b: allowed"));
}

#[test]
fn another_tools_file_is_never_changed() {
    let project = TempDir::new().unwrap();
    let config = config(&project, "", "tests", "snapshots");
    let path = project.path().join("snapshots/a.snap");
    for theirs in [
        "---\nexpression: parse(a)\n---\nA\n",
        "// Jest Snapshot v1\n",
    ] {
        write(&path, theirs);
        let problem = accept(&config, &scenario(&config, "a"), "ours").unwrap_err();
        assert!(
            problem
                .message
                .ends_with("admitkit did not write this file")
        );
        assert_eq!(fs::read_to_string(&path).unwrap(), theirs);
        assert!(orphans(&config, &[]).is_empty());
    }
}

#[test]
fn an_update_mends_a_merge_conflict() {
    let project = TempDir::new().unwrap();
    let config = config(&project, "", "tests", "snapshots");
    let a = scenario(&config, "a");
    write(
        &project.path().join("snapshots/a.snap"),
        &format!("<<<<<<< HEAD\n{RELEASED}"),
    );
    assert!(
        Snapshots::new(&config, Mode::Ci)
            .compare(&a, "mended")
            .is_err()
    );
    accept(&config, &a, "mended").unwrap();
    assert!(is_same(&config, &a, "mended"));
}

#[test]
fn two_configs_keep_off_each_others_snapshots() {
    // The root, scenarios and snapshots of each of two configs.
    let arrangements = [
        [("", "fast", "snapshots"), ("", "strict", "snapshots")],
        [("", "tests", "snapshots"), ("e2e", "tests", "../snapshots")],
        [
            ("one", "tests", "../snapshots"),
            ("two", "tests", "../snapshots"),
        ],
        [
            ("", "tests", "e2e/snapshots"),
            ("e2e", "cases", "snapshots"),
        ],
    ];
    for [first, second] in arrangements {
        for (ours, theirs) in [(first, second), (second, first)] {
            let project = TempDir::new().unwrap();
            let ours = config(&project, ours.0, ours.1, ours.2);
            let theirs = config(&project, theirs.0, theirs.1, theirs.2);
            let (kept, gone) = (scenario(&theirs, "kept"), scenario(&ours, "gone"));
            accept(&theirs, &kept, "theirs").unwrap();
            accept(&ours, &gone, "ours").unwrap();
            fs::remove_file(&gone.file).unwrap();

            assert_eq!(orphans(&ours, &[]), ["gone.snap"], "{first:?} {second:?}");
            let problem = accept(&ours, &scenario(&ours, "kept"), "ours").unwrap_err();
            assert!(problem.message.contains("this is the snapshot of"));
            assert!(is_same(&theirs, &kept, "theirs"));
        }
    }
}

#[test]
fn a_folder_inside_ours_may_be_another_configs() {
    let project = TempDir::new().unwrap();
    let ours = config(&project, "", "tests", "snapshots");
    let theirs = config(&project, "", "tests", "snapshots/strict");
    accept(&theirs, &scenario(&theirs, "a"), "theirs").unwrap();
    accept(&ours, &scenario(&ours, "a__old-name"), "ours").unwrap();
    assert_eq!(
        orphans(&ours, &[scenario(&ours, "a__new-name")]),
        ["a__old-name.snap"]
    );
}

#[test]
fn a_table_keeps_its_order_and_the_rows_that_did_not_run() {
    let project = TempDir::new().unwrap();
    let config = config(&project, "", "tests", "snapshots");
    let table = rows(&config, &["one", "two\n## one", "gone"]);
    // Each row has a run of its own, as under nextest.
    for (row, transcript) in table
        .iter()
        .zip(["# a\nfirst\n\nstep", "second", "third"])
        .rev()
    {
        accept(&config, row, transcript).unwrap();
    }
    let table = rows(&config, &["one", "two\n## one"]);
    let lost = Snapshots::new(&config, Mode::Ci).lost_rows(&table);
    assert!(
        matches!(&lost[..], [only] if only.contains("has `gone`")),
        "{lost:?}"
    );
    accept(&config, &table[1], "changed").unwrap();

    let text = fs::read_to_string(project.path().join("snapshots/table.snap")).unwrap();
    let body = "---\n## one\n\n# a\nfirst\n\nstep\n\n## \"two\\n## one\"\n\nchanged\n";
    assert!(text.ends_with(body), "{text}");
    assert!(is_same(&config, &table[0], "# a\nfirst\n\nstep"));
    assert!(is_same(&config, &table[1], "changed"));
}

#[test]
fn a_change_awaits_review_until_it_goes_away() {
    let project = TempDir::new().unwrap();
    let config = config(&project, "", "tests", "snapshots");
    let pending = project.path().join("snapshots/table.snap.new");
    let table = rows(&config, &["one", "two"]);
    for row in &table {
        accept(&config, row, "old").unwrap();
    }
    Snapshots::new(&config, Mode::Review)
        .record(&table[0], "new")
        .unwrap();
    Snapshots::new(&config, Mode::Review)
        .record(&table[1], "old")
        .unwrap();
    let proposed = insta::Snapshot::from_file(&pending).unwrap();
    assert_eq!(
        proposed.as_text().unwrap().to_string(),
        "## one\n\nnew\n\n## two\n\nold"
    );

    Snapshots::new(&config, Mode::Review)
        .record(&table[0], "old")
        .unwrap();
    assert!(!pending.exists());
}
