//! On a cluster that it did not create, the harness intercepts only its own requests, and changes
//! only what it made.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::process::Command;

use rustix::process::Signal;

use crate::project::{GADGET, Output, Project, Running};

const HOLD: [&str; 4] = [
    "exec",
    "sh",
    "-c",
    "echo \"$PATH\"; echo \"$KUBECONFIG\"; echo running; read _",
];
const KINDS: &str = "ns,crd,clusterroles,clusterrolebindings,priorityclasses,\
                     mutatingwebhookconfigurations,validatingwebhookconfigurations,\
                     validatingadmissionpolicies,validatingadmissionpolicybindings";

/// A held `exec`, and a way to use its kubeconfig.
struct Held {
    run: Running,
    path: String,
    kubeconfig: String,
}

impl Held {
    fn start(command: &mut Command) -> Self {
        let mut run = Running::start(command);
        let lines: Vec<_> = run
            .until("running\n")
            .text
            .lines()
            .map(str::to_owned)
            .collect();
        Self {
            run,
            path: lines[0].clone(),
            kubeconfig: lines[1].clone(),
        }
    }

    fn sh(&self, script: &str) -> Output {
        let cache = format!("{}.cache", self.kubeconfig);
        Output::of(
            Command::new("sh")
                .args(["-ec", script])
                .env("PATH", &self.path)
                .env("KUBECONFIG", &self.kubeconfig)
                .env("KUBECACHEDIR", cache),
        )
    }

    fn create(&self, object: &str) -> Output {
        self.sh(&format!(
            "printf '%s\\n' --- '{object}' | kubectl create -f -"
        ))
    }

    /// The names of what is there and not on its way out.
    fn inventory(&self) -> String {
        let template = "{{range .items}}{{if not .metadata.deletionTimestamp}}\
                        {{println .kind .metadata.name .metadata.labels}}{{end}}{{end}}";
        self.sh(&format!(
            "kubectl get {KINDS},leases -o go-template='{template}'"
        ))
        .exits(0)
        .text
        .clone()
    }

    fn guest(&self, project: &Project, arguments: &[&str]) -> Command {
        let mut command =
            project.command(&[&["--backend=existing", "--cluster=admitkit"], arguments].concat());
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }
}

/// Someone else's cluster.
fn cluster() -> (Project, Held) {
    let owner = Project::bare();
    let held = Held::start(&mut owner.configure("controllers: true").command(&HOLD));
    (owner, held)
}

fn big() -> String {
    GADGET.replace(
        "{name: a}, spec: {}",
        "{generateName: big-}, spec: {replicas: 11}",
    )
}

#[test]
fn two_runs_and_a_bystander_do_not_see_each_other() {
    let ((_owner, cluster), project) = (cluster(), Project::gadget());
    project
        .copy("policy/policies", "deploy/policies")
        .copy("gadget/tests", "tests")
        .copy("gadget/snapshots", "snapshots");
    project.copy(
        "policy/tests/scenarios/deployment.yaml",
        "tests/deployment.yaml",
    );
    project.scenario(
        "policy",
        "steps: [{create: {file: ../deployment.yaml}, expect: {denied: true, by: replica-limit}}]",
    );
    project.scenario(
        "outside",
        "steps: [{as: ada, create: \
         {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: p}, value: 1}}]",
    );
    project.run(&["test", "--update"]).exits(0);
    let before = cluster.inventory();

    // This run's hooks break every request that they see.
    let mut first = Held::start(cluster.guest(&project, &HOLD).env("BUG", "protocol"));
    first.create(&big()).exits(1).says("failed calling webhook");
    Output::of(&mut cluster.guest(&project, &["test"]))
        .exits(0)
        .says("3 passed");
    first.create(&big()).exits(1).says("failed calling webhook");
    let bystanders = "kubectl create deployment web --image=web --replicas=9 --dry-run=server
                      kubectl run web --image=web --dry-run=server";
    cluster.sh(bystanders).exits(0).lacks("Warning");

    first.run.signal(Signal::TERM);
    first.run.finish().exits(143);
    assert_eq!(cluster.inventory(), before);
}

#[test]
fn a_killed_run_harms_nobody_and_is_swept_by_the_next() {
    let ((_owner, cluster), project) = (cluster(), Project::gadget());
    project.edit(
        "deploy/hooks.yaml",
        "{apiGroups: [\"\"], apiVersions: [v1], resources: [pods]",
        "{apiGroups: ['*'], apiVersions: ['*'], resources: ['*']",
    );
    let class =
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: left}, value: 1}";
    let stuck = GADGET.replace("{name: a}", "{name: a, finalizers: [a.b/c]}");
    project.scenario(
        "a",
        &format!("given: [{class}, {stuck}]\nsteps: [{{get: gd/a, expect: denied}}]"),
    );
    let before = cluster.inventory();
    let mut run = Running::start(&mut cluster.guest(&project, &["test", "--pause-on-failure"]));
    run.until("export KUBECONFIG");
    run.signal(Signal::KILL);
    run.finish();
    project.becomes_clean();

    assert!(cluster.inventory().contains("PriorityClass left"));
    let bystanders = "kubectl create priorityclass mine --value=2
                      kubectl delete priorityclass mine
                      kubectl create configmap mine";
    cluster.sh(bystanders).exits(0);
    Output::of(&mut cluster.guest(&Project::bare(), &["exec", "true"])).exits(0);
    assert_eq!(cluster.inventory(), before);
}

#[test]
fn what_is_someone_elses_is_never_changed() {
    let ((_owner, cluster), project) = (cluster(), Project::gadget());
    let guest = |arguments: &[&str]| Output::of(&mut cluster.guest(&project, arguments));

    // A CRD that the run made stays, once a stranger keeps an object of its kind.
    let mut held = Held::start(&mut cluster.guest(&project, &HOLD));
    cluster.create(GADGET).exits(0);
    held.run.signal(Signal::TERM);
    held.run.finish();
    let versions = || {
        cluster
            .sh("kubectl get crd/gadgets.example.com gadget/a \
                 -o 'jsonpath={.items[*].metadata.resourceVersion}'")
            .exits(0)
            .text
            .clone()
    };
    let before = versions();

    project
        .scenario("a", "steps: [{create: GADGET}]")
        .scenario("b", "steps: [{delete: gd/a, namespace: default}]");
    guest(&["test", "--update"])
        .exits(1)
        .says("1 passed")
        .says("may not change Gadget/a, which it did not make");
    project.edit(
        "deploy/crd.yaml",
        "size: {type: integer, minimum: 0}",
        "size: {type: integer}",
    );
    guest(&["test"])
        .exits(3)
        .says("it already has a CustomResourceDefinition/gadgets.example.com that differs")
        .says("size/minimum");
    assert_eq!(versions(), before);

    cluster
        .sh(&format!(
            "kubectl create -f \"{}\"",
            project.path("deploy/hooks.yaml").display()
        ))
        .exits(0);
    guest(&["test"])
        .exits(3)
        .says("in MutatingWebhookConfiguration/gadgets overlaps default.gadget.example.com");
    project.edit("admitkit.yaml", "    serviceAccount: gadgets/webhook\n", "");
    guest(&["test"]).exits(3).says("give it a `serviceAccount`");
    project.copy("kubebuilder/config/crd/crd.yaml", "deploy/backups.yaml");
    guest(&["test"])
        .exits(3)
        .says("backups.example.com has a conversion hook");
}

#[test]
fn a_policy_that_lacks_its_parameter_refuses_no_bystander() {
    let ((_owner, cluster), project) = (cluster(), Project::bare());
    project
        .copy("policy/policies", "policies")
        .configure("manifests: policies\nexclude: [ConfigMap]");
    let _held = Held::start(&mut cluster.guest(&project, &HOLD));
    cluster
        .sh("kubectl create deployment web --image=web --dry-run=server")
        .exits(0);
    project.edit(
        "policies/replicas.yaml",
        "apiGroups: [apps], apiVersions: [v1], resources: [deployments]",
        "apiGroups: [''], apiVersions: [v1], resources: [nodes]",
    );
    Output::of(&mut cluster.guest(&project, &["exec", "true"]))
        .exits(3)
        .says("matches a cluster-scoped kind");
}

#[test]
fn a_killed_scenarios_namespace_stays_once_a_stranger_uses_it() {
    let ((_owner, cluster), project) = (cluster(), Project::bare());
    let team = "{apiVersion: v1, kind: Namespace, metadata: {name: team}}";
    project.scenario("a", &format!("steps: [{{create: {team}, expect: denied}}]"));
    let mut run = Running::start(&mut cluster.guest(&project, &["test", "--pause-on-failure"]));
    run.until("export KUBECONFIG");
    run.signal(Signal::KILL);
    run.finish();
    cluster
        .sh("kubectl --namespace team create configmap mine")
        .exits(0);
    Output::of(&mut cluster.guest(&project, &["exec", "true"])).exits(0);
    cluster
        .sh("kubectl get namespace team -o 'jsonpath={.status.phase}'")
        .says("Active");
}
