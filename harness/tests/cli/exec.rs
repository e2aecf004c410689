//! `admitkit exec`, and `--pause-on-failure`.

use std::{io::Write, process::Command};

use crate::project::{ADMITKIT, GADGET, Output, Project, Running, path_with_kubectl};

#[test]
fn runs_kubectl_through_the_hooks_and_exits_as_the_command_does() {
    let project = Project::gadget();
    project.write(
        "big.yaml",
        &format!(
            "---\n{}",
            GADGET.replace("spec: {}", "spec: {replicas: 11}")
        ),
    );
    let script = "
        kubectl create namespace new && kubectl -n new run web --image=web &&
            kubectl apply -f big.yaml || exit 42
    ";
    project
        .run(&["exec", "--", "sh", "-c", script])
        .exits(42)
        .says("pod/web created")
        .says("denied the request: at most 10 replicas");
    project
        .run(&["exec", "no-such-program"])
        .exits(127)
        .says("cannot run `no-such-program`");
    assert_eq!(project.leftovers(), [""; 0]);
}

#[test]
fn gives_an_empty_cluster_without_a_config_or_when_asked_to() {
    let script = r#"kubectl get crds; echo "envtest: $USE_EXISTING_CLUSTER""#;
    let without_config = Project::empty().run(&["exec", "sh", "-c", script]);
    let bare = Project::gadget().run(&["exec", "--bare", "sh", "-c", script]);
    for output in [without_config, bare] {
        assert_eq!(
            output.normalized(),
            "exit code 0\nenvtest: true\nNo resources found\n"
        );
    }
}

#[test]
fn a_hangup_stops_a_run_unless_it_was_started_with_nohup() {
    let project = Project::empty();
    // The manifest command runs once admitkit listens for signals, and ends the run by failing.
    project.write(
        "admitkit.yaml",
        "manifests: [{command: [sh, -c, 'kill -HUP $PPID; [ \"$IGNORED\" ] || cat fifo; exit 9']}]",
    );
    let mut make_fifo = Command::new("mkfifo");
    Output::of(make_fifo.arg(project.path("fifo"))).exits(0);
    project.run(&["exec", "true"]).exits(129);

    let mut nohup = Command::new("nohup");
    nohup
        .args([ADMITKIT, "exec", "true"])
        .env("IGNORED", "yes")
        .current_dir(project.path(""));
    Output::of(&mut nohup).exits(2).says("exit status: 9");
}

#[test]
fn nobody_else_can_use_the_cluster_or_the_tap() {
    let script = r#"
        ls -ld "$(dirname "$KUBECONFIG")" "$KUBECONFIG"
        server=$(kubectl config view -o 'jsonpath={..server}')
        port=$(kubectl get mutatingwebhookconfiguration gadgets -o 'jsonpath={..service.port}')
        tap=https://127.0.0.1:$port
        ask() {
            kubectl --kubeconfig=/dev/null --insecure-skip-tls-verify --token=guess \
                --server="$1" get --raw "$2"
        }
        ask "$server" /api; ask "$tap" /hook/0; echo "$server $tap"
    "#;
    let output = Project::gadget().run(&["exec", "sh", "-c", script]);
    output
        .says("drwx------")
        .says("-rw-------")
        .says("You must be logged in")
        .says("(NotFound)");
    assert_eq!(
        output.text.matches("https://127.0.0.1:").count(),
        2,
        "{}",
        output.text
    );
}

#[test]
fn controllers_collect_garbage() {
    let project = Project::bare();
    let script = r#"
        uid=$(kubectl create configmap owner -o 'jsonpath={.metadata.uid}')
        kubectl create configmap child
        owner='{"apiVersion":"v1","kind":"ConfigMap","name":"owner","uid":"'$uid'"}'
        kubectl patch configmap child -p '{"metadata":{"ownerReferences":['$owner']}}'
        kubectl delete configmap owner && kubectl wait --for=delete configmap/child --timeout=30s
    "#;
    let output = project
        .configure("controllers: true")
        .run(&["exec", "sh", "-ec", script]);
    if cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        output.exits(0)
    } else {
        output.exits(3).says("no kube-controller-manager")
    };
}

#[test]
fn a_pause_keeps_the_failed_scenarios_objects() {
    let project = Project::gadget();
    project.scenario(
        "a",
        "serial: true\nsteps: [{create: GADGET, expect: denied}]",
    );
    let mut run = Running::start(&mut project.command(&["test", "--pause-on-failure"]));
    let paused = run.until("export KUBECONFIG=").text;
    let script = format!(
        "{}; kubectl get gadgets -A -o name",
        paused.lines().last().unwrap()
    );
    Output::of(
        Command::new("sh")
            .args(["-c", &script])
            .env("PATH", path_with_kubectl())
            .env("HOME", project.path("")),
    )
    .says("gadget.example.com/a");
    writeln!(run.child.stdin.as_mut().unwrap()).unwrap();
    run.finish().exits(1);
}
