//! Each fault gives a prompt, named error and the right exit code, and leaves nothing behind.

use std::fs;

use rustix::process::Signal;

use crate::project::{Output, Project, Running};

/// Never ends by itself, and leaves a grandchild too.
const WAIT: [&str; 4] = ["exec", "sh", "-c", "sleep 600 & echo running; cat"];

fn with_command(command: &str) -> Project {
    let project = Project::gadget();
    project
        .write(
            "admitkit.yaml",
            &format!("manifests: [deploy]\nwebhooks:\n  - {command}\n"),
        )
        .scenario("a", "steps: [{create: GADGET}]");
    project
}

#[test]
fn a_webhook_that_crashes_never_passes_as_a_denial() {
    let project = Project::gadget();
    project.scenario("a", "steps: [{create: GADGET, expect: denied}]");
    let output = project.run_with("BUG", "exit", &["test", "--update"]);
    output
        .exits(1)
        .says("expected denied, but it failed (500)")
        .says("check.gadget.example.com broke: the connection failed");
    output.says("| out of luck");

    project.edit(
        "deploy/hooks.yaml",
        "sideEffects: None\n",
        "sideEffects: None\n    failurePolicy: Ignore\n",
    );
    project.scenario("a", "steps: [{create: GADGET}]");
    project
        .run_with("BUG", "exit", &["test", "--update"])
        .exits(1)
        .says("expected allowed, but it failed (201)");
    let with_status =
        "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: a}, status: {replicas: 1}}";
    project.scenario(
        "a",
        &format!("given: [{with_status}]\nsteps: [{{get: gd/a}}]"),
    );
    project
        .run_with("BUG", "exit", &["test", "--update"])
        .exits(1)
        .says("given 1 (create Gadget/a): expected allowed");
}

#[test]
fn a_webhooks_log_hides_the_secrets_of_other_scenarios() {
    let project = Project::gadget();
    project.edit(
        "admitkit.yaml",
        "command: [",
        r#"command: [sh, -c, 'echo saw open-sesame; exec "$@"', sh, "#,
    );
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {key: open-sesame}}";
    project
        .scenario("a", &format!("steps: [{{create: {secret}}}]"))
        .scenario("b", "steps: [{create: GADGET}]");
    project
        .run_with("BUG", "exit", &["test", "--update", "--jobs=1"])
        .exits(1)
        .says("| saw {masked}")
        .lacks("sesame");
}

#[test]
fn a_webhook_that_cannot_start_is_named_with_its_last_words() {
    for (entry, message) in [
        (
            r#"{build: [sh, -c, "echo no compiler; exit 4"], command: [x, "{port}"]}"#,
            "ended (exit status: 4); its last lines:\n  | no compiler",
        ),
        (r#"command: [./missing, "{port}"]"#, "cannot run webhook"),
        (
            r#"command: [sh, -c, "sleep 600 & echo forked", "{port}"]"#,
            "webhook ended (exit status: 0); its last lines:\n  | forked",
        ),
        (
            r#"command: [sh, -c, "echo start; echo panic:' 'no room; seq 50; exit 2", "{port}"]"#,
            "its last lines:\n  | start\n  | panic: no room\n  | 1\n",
        ),
        (
            r#"url: "http://127.0.0.1:1""#,
            "nothing is ready at http://127.0.0.1:1",
        ),
    ] {
        let project = with_command(entry);
        project
            .run(&["test", "--report=junit=r.xml"])
            .exits(3)
            .says(message);
        assert!(project.read("r.xml").contains("errors=\"1\""));
        project.becomes_clean();
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_webhook_that_becomes_a_daemon_is_stopped_too() {
    let daemon =
        "setsid sh -c 'touch detached; exec sleep 600' & until [ -e detached ]; do :; done";
    let project = with_command(&format!(r#"command: [sh, -c, "{daemon}", "{{port}}"]"#));
    project
        .run(&["test"])
        .exits(3)
        .says("webhook ended (exit status: 0)");
    project.becomes_clean();
}

#[test]
fn a_taken_port_is_not_mistaken_for_the_webhook() {
    let stranger = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = stranger.local_addr().unwrap().port();
    with_command(&format!("{{command: [sleep, 600], port: {port}}}"))
        .run(&["test"])
        .exits(3)
        .says(&format!("port {port} is taken"));
}

#[test]
fn signals_leave_nothing_behind() {
    let project = Project::gadget();
    project.scenario("a", "steps: [{create: GADGET, expect: denied}]");
    for (signal, code) in [
        (Signal::INT, Some(130)),
        (Signal::TERM, Some(143)),
        (Signal::KILL, None),
    ] {
        for (arguments, line) in [
            (&WAIT[..], "running"),
            (&["test", "--pause-on-failure"], "export KUBECONFIG="),
        ] {
            let mut run = Running::start(&mut project.command(arguments));
            run.until(line);
            assert!(
                project.leftovers().iter().any(|name| name == "etcd")
                    || cfg!(not(target_os = "linux"))
            );
            run.signal(signal);
            let output = run.finish();
            if let Some(code) = code {
                output.exits(code);
            }
            project.becomes_clean();
        }
    }
}

#[test]
fn a_signal_ends_a_manifest_command_that_hangs() {
    let project = Project::bare();
    project.configure("manifests: {command: [sh, -c, 'echo running >started; exec sleep 600']}");
    Output::of(std::process::Command::new("mkfifo").arg(project.path("started"))).exits(0);
    for (signal, arguments) in [
        (Signal::TERM, &["test"][..]),
        (Signal::TERM, &WAIT),
        (Signal::KILL, &["audit"]),
    ] {
        let mut run = Running::start(&mut project.command(arguments));
        assert_eq!(project.read("started"), "running\n");
        run.signal(signal);
        project.becomes_clean();
        run.finish();
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_control_plane_that_dies_or_hangs_ends_the_run() {
    for (name, signal, message) in [
        ("etcd", Signal::KILL, "etcd ended (signal: 9 (SIGKILL))"),
        (
            "kube-apiserver",
            Signal::KILL,
            "kube-apiserver ended (signal: 9 (SIGKILL))",
        ),
        (
            "etcd",
            Signal::STOP,
            "the API server or its etcd has stopped answering",
        ),
        (
            "kube-apiserver",
            Signal::STOP,
            "the API server or its etcd has stopped answering",
        ),
    ] {
        let project = Project::bare();
        let mut run = Running::start(&mut project.command(&WAIT));
        run.until("running");
        rustix::process::kill_process(
            project
                .processes()
                .into_iter()
                .find(|(_, found)| found == name)
                .unwrap()
                .0,
            signal,
        )
        .unwrap();
        run.finish().exits(3).says(message);
        project.becomes_clean();
    }
}

#[test]
fn a_hostile_environment_changes_nothing() {
    let project = Project::gadget();
    let long = project.path(&"x".repeat(200));
    fs::create_dir(&long).unwrap();
    let mut command = project
        .scenario("a", "steps: [{create: GADGET}]")
        .command(&["test", "--update"]);
    command
        .env("TMPDIR", long)
        .env("ETCD_NAME", "other")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBECONFIG", "/nonexistent");
    command.envs(
        [
            "HTTPS_PROXY",
            "https_proxy",
            "HTTP_PROXY",
            "http_proxy",
            "ALL_PROXY",
        ]
        .map(|name| (name, "http://127.0.0.1:1")),
    );
    Output::of(&mut command).exits(0);
}

/// A folder like setup-envtest's, with the binaries that an ordinary run uses.
#[cfg(target_os = "linux")]
fn assets(project: &Project) -> std::path::PathBuf {
    let mut run = Running::start(&mut project.command(&WAIT));
    run.until("running");
    fs::create_dir(project.path("assets")).unwrap();
    for (pid, name) in project
        .processes()
        .into_iter()
        .filter(|(_, name)| name == "etcd" || name == "kube-apiserver")
    {
        std::os::unix::fs::symlink(
            fs::read_link(format!("/proc/{pid}/exe")).unwrap(),
            project.path("assets").join(name),
        )
        .unwrap();
    }
    project.path("assets")
}

/// Runs that have these binaries, and can download nothing.
#[cfg(target_os = "linux")]
struct Offline<'a> {
    project: &'a Project,
    assets: &'a std::path::Path,
}

#[cfg(target_os = "linux")]
impl Offline<'_> {
    fn run(&self, cache: &str, arguments: &[&str]) -> Output {
        let mut command = self.project.command(arguments);
        command
            .env("KUBEBUILDER_ASSETS", self.assets)
            .env("ADMITKIT_CACHE", self.project.path(cache))
            .env("ADMITKIT_MIRROR", "http://127.0.0.1:1")
            .env("ADMITKIT_LOG", "warn");
        Output::of(&mut command)
    }
}

#[test]
#[cfg(target_os = "linux")]
fn own_assets_work_offline_whatever_state_the_cache_is_in() {
    const DAMAGED: &str = "its checksum is wrong";
    let project = Project::bare();
    let assets = assets(&project);
    project.scenario(
        "a",
        "steps: [{get: clusterrole/view, expect: {object: {kind: ClusterRole}}}]",
    );
    let offline = Offline {
        project: &project,
        assets: &assets,
    };
    offline
        .run("admitkit.yaml/unwritable", &["test", "--update"])
        .exits(0);
    offline.run("cache", &["test"]).exits(0);
    offline.run("cache", &["test"]).exits(0).lacks(DAMAGED);

    for seed in fs::read_dir(project.path("cache/seeds")).unwrap() {
        let path = seed.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(path, bytes).unwrap();
    }
    offline.run("cache", &["test"]).exits(0).says(DAMAGED);
    offline.run("cache", &["test"]).exits(0).lacks(DAMAGED);
    offline
        .run("cache", &["test", "--kubernetes=1.33"])
        .exits(3)
        .says("but `kubernetes` is 1.33");
}

#[test]
fn a_download_that_fails_says_what_to_do() {
    let project = Project::bare();
    let mut command = project.command(&["exec", "true"]);
    command
        .env_remove("KUBEBUILDER_ASSETS")
        .env("ADMITKIT_CACHE", project.path("cache"))
        .env("ADMITKIT_MIRROR", "http://127.0.0.1:1");
    Output::of(&mut command)
        .exits(3)
        .says("cannot fetch")
        .says("set KUBEBUILDER_ASSETS");
}
