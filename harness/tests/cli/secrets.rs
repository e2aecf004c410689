//! A planted secret is in no byte that any command writes.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::{
    policies::{add_hook, with_hook},
    project::Project,
};

/// Each secret has this at both ends, so that a part of one is noticed too.
const MARK: &str = "PLANTED";
const REPORTS: [&str; 3] = [
    "--report=json=out/r.json",
    "--report=html=out/r.html",
    "--report=junit=out/r.xml",
];

/// Gives passwords with the characters that programs escape, the same ones on every run.
fn passwords() -> impl FnMut() -> String {
    let mut random = fastrand::Rng::with_seed(1);
    move || {
        let letters: Vec<_> = "abcXYZ019 '\"\\<&é".chars().collect();
        let middle: String = (0..24)
            .map(|_| letters[random.usize(..letters.len())])
            .collect();
        format!("{MARK}{middle}{MARK}")
    }
}

fn secret(name: &str, data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

/// Does [`assert_writes_no_secret`] for a command that writes every kind of report.
fn assert_reports_no_secret(project: &Project, command: &[&str], inputs: &[&str]) -> String {
    let output = assert_writes_no_secret(project, &[command, &REPORTS].concat(), inputs);
    assert!(project.path("out/r.json").exists(), "{output}");
    fs::remove_dir_all(project.path("out")).unwrap();
    output
}

/// Runs a command, and searches its output and every file but the project's own inputs.
fn assert_writes_no_secret(project: &Project, command: &[&str], inputs: &[&str]) -> String {
    let output = project.run(command).text;
    let mut written = vec![("the output".to_owned(), output.clone())];
    for entry in WalkDir::new(project.path("")) {
        let path = entry.unwrap().into_path();
        if path.is_file() && !inputs.iter().any(|input| path.ends_with(input)) {
            let text = String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned();
            written.push((path.display().to_string(), text));
        }
    }
    let encoded = STANDARD.encode(&MARK[..6]);
    for (name, text) in written {
        assert!(
            !text.contains(MARK) && !text.contains(&encoded),
            "{command:?} wrote a secret to {name}:\n{text}"
        );
    }
    output
}

#[test]
fn a_planted_secret_is_in_nothing_that_a_command_writes() {
    let (project, mut password) = (with_hook(), passwords());
    add_hook(&project, "Validating", "validate", "secrets", &json!({}));
    let shared = password();
    project.write(
        "deploy/secret.json",
        &secret("shared", &json!({"password": shared})).to_string(),
    );

    let docker = json!({"auths": {"r": {"password": password()}}}).to_string();
    let metadata = json!({"name": "copy"});
    let copy = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": shared},
    });
    let refused = json!([
        {"op": "add", "path": "/stringData", "value": {"new": password()}},
        {"op": "add", "path": "/typo", "value": true},
    ]);
    let denied = secret("denied", &json!({".dockerconfigjson": docker}));
    let broken = secret("broken", &json!({"key": password()}));
    let patch = json!({"patch": "secret/a", "json": refused});
    let patched = secret("a", &json!({"old": password()}));
    let scenarios = [
        json!({"name": "docker", "steps": [{"create": denied, "expect": "denied"}]}),
        json!({"name": "cut", "given": [copy], "steps": [{"create": broken}]}),
        json!({"name": "patch", "steps": [{"create": patched}, patch]}),
    ];
    project.scenario("a", &scenarios.map(|one| one.to_string()).join("\n---\n"));

    let dump = [denied, broken].map(|one| one.to_string());
    project.write("dump.json", &dump.join("\n"));

    let inputs = [
        "secret.json",
        "scenarios/a.yaml",
        "admitkit.yaml",
        "dump.json",
    ];
    let output = assert_reports_no_secret(&project, &["test", "--update", "--verbose"], &inputs);
    assert!(
        output.contains("{masked Secret/denied .dockerconfigjson part 1} is too weak"),
        "{output}"
    );
    assert_reports_no_secret(&project, &["audit"], &inputs);
    assert_reports_no_secret(&project, &["fuzz", "--cases=30", "--seed=1"], &inputs);
    let against = ["fuzz", "--cases=30", "--seed=1", "--against=admitkit.yaml"];
    assert_reports_no_secret(&project, &against, &inputs);
    let output = assert_reports_no_secret(&project, &["replay", "dump.json", "--verbose"], &inputs);
    assert!(output.contains("is too weak"), "{output}");

    project.edit(
        "admitkit.yaml",
        "'{port}']",
        &format!("'{{port}}', {}]", json!(shared)),
    );
    let output = assert_reports_no_secret(&project, &["test"], &inputs);
    assert!(output.contains("cannot log in with {masked}"), "{output}");
    let output = assert_writes_no_secret(&project, &["exec", "true"], &inputs);
    assert!(output.contains("cannot log in with {masked}"), "{output}");
}
