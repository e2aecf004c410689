//! `from` gives a server what its Pod would have.

use std::{fs, os::unix::fs::PermissionsExt};

use super::{CREATE, hook, registration, with_server};
use crate::project::{Output, Project};

const WORKLOAD: &str = include_str!("workload.yaml");

fn with_workload(script: &str) -> Project {
    let project = with_server(script, &registration("hook", &hook()));
    project
        .write("workload.yaml", WORKLOAD)
        .edit(
            "admitkit.yaml",
            "manifest.json",
            "manifest.json, workload.yaml",
        )
        .configure("    from: Deployment/hook");
    project
}

#[test]
fn a_server_that_manages_itself_passes_as_it_ships() {
    let project = Project::empty();
    project.copy("warden", ".");
    insta::assert_snapshot!(project.run(&["test", "--jobs=1"]).exits(0).normalized());
    project.becomes_clean();
}

#[test]
fn variables_arguments_and_volumes_are_the_pods() {
    let script = r#"
from pathlib import Path
assert sys.argv[3:] == ["--early=1", "--settings=/etc/hook/settings/mode", "hook-0/own"], sys.argv
names = "MODE", "ALL_mode", "WORD", "CPUS", "OPTIONAL"
assert [os.environ.get(name) for name in names] == ["own", "strict", "open-sesame", "2", None]
assert Path("/etc/hook/settings/mode").read_text() == "strict"
assert Path("/etc/hook/who/labels").read_text() == 'app="hook"'
assert Path("/etc/hook/tls.key").read_text() == Path(sys.argv[2], "tls.key").read_text()
assert os.environ["KEY"] == Path("/etc/hook/tls.key").read_text()
assert Path("/etc/passwd").exists()
assert os.getcwd().startswith("/tmp/"), os.getcwd()
Path("/scratch/file").write_text("writable")
def decide(_, request):
    while Path("/etc/hook/settings/mode").read_text() != "changed":
        pass
    return deny("changed")
serve(decide)"#;
    let project = with_workload(script);
    let change = "{patch: configmap/settings, namespace: hooks, merge: {data: {mode: changed}}}";
    let steps = format!("steps: [{change}, {{create: {CREATE}, expect: {{denied: changed}}}}]");
    project
        .configure("    env: {MODE: own}")
        .scenario("a", &steps)
        .run(&["test", "--update"])
        .exits(0);
    assert!(!fs::exists("/etc/hook").unwrap() && !fs::exists("/scratch/file").unwrap());
}

#[test]
fn without_mount_namespaces_flags_are_relocated_and_missing_paths_are_named() {
    let script = "print('read', open(sys.argv[4].split('=')[1]).read())\nopen('/etc/hook/tls.key')";
    let project = with_workload(script);
    project.write("bin/unshare", "#!/bin/sh\necho not permitted >&2; exit 1");
    fs::set_permissions(
        project.path("bin/unshare"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    let path = format!(
        "{}:{}",
        project.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    Output::of(project.command(&["exec", "true"]).env("PATH", path))
        .exits(3)
        .says("| read strict")
        .says("it ran without /etc/hook, /etc/hook/settings, /etc/hook/who, /scratch, /var/run/")
        .says("(not permitted); pass it {volume:NAME}");
}
