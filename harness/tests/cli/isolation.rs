//! A step passes only on what it has shown, and a scenario only on its own account.

use crate::project::Project;

const CONFIG: &str = "
manifests: hooks.yaml
webhooks: [{command: [python3, hook.py, '{port}'], url: 'http://127.0.0.1:{port}'}]
";

const HOOKS: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: moody}
webhooks:
  - name: moody.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {namespace: system, name: hook}}
    rules:
      - {apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}
";

/// A project whose hook does what a ConfigMap asks of it.
fn moody() -> Project {
    let project = Project::empty();
    project
        .write("admitkit.yaml", CONFIG)
        .write("hooks.yaml", HOOKS)
        .write("hook.py", include_str!("isolation/hook.py"));
    project
}

fn config_map(name: &str, action: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{do: {action}}}}}"
    )
}

fn creates(action: &str) -> String {
    format!("steps:\n  - create: {}\n", config_map("a", action))
}

#[test]
fn a_step_that_shows_nothing_fails_unless_that_is_meant() {
    let project = moody();
    let secret = "steps:\n  - create: {apiVersion: v1, kind: Secret, metadata: {name: a}}\n    \
                  fault: {hook: moody.example.com, with: drop";
    let collection = "steps:\n  - deleteCollection: configmaps\n";
    let pod = "steps:\n  - create: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: \
               {serviceAccountName: absent, containers: [{name: a, image: a}]}}\n";
    project
        .scenario("collection", collection)
        .scenario(
            "collection-meant",
            &format!("{collection}    expect: {{object: {{items: []}}}}"),
        )
        .scenario("fault", &format!("{secret}}}"))
        .scenario("fault-meant", &format!("{secret}, optional: true}}"))
        .scenario("pod", &format!("{pod}    expect: invalid"))
        .scenario(
            "pod-meant",
            &format!("{pod}    expect: {{invalid: service account}}"),
        );
    insta::assert_snapshot!(project.run(&["test", "--update", "--jobs=1"]).normalized());
}

#[test]
fn update_accepts_only_what_comes_out_equal_twice() {
    let project = moody();
    project
        .scenario(
            "message",
            &format!("{}    expect: denied", creates("count")),
        )
        .scenario("once", &creates("pass-first"))
        .scenario("stamp", &creates("stamp"))
        .scenario("steady", &creates("nothing"));
    project
        .run(&["test", "--update"])
        .exits(1)
        .says("1 passed, 3 failed")
        .says("differently in the message of `create ConfigMap/a`")
        .says("it passed once, and then failed when it was played again alone")
        .says("differently in /data/stamp of ConfigMap")
        .says("add `mask: [{kind: ConfigMap, path: /data/stamp}]` to the config");
    let written: Vec<_> = project
        .path("snapshots")
        .read_dir()
        .unwrap()
        .flatten()
        .collect();
    assert_eq!(written.len(), 1, "{written:?}");
    assert!(
        project
            .snapshot("steady")
            .starts_with("create ConfigMap/a: allowed")
    );
}

#[test]
fn a_failure_that_goes_away_alone_still_fails_and_says_so() {
    let project = moody();
    project
        .scenario("always", &creates("count"))
        .scenario("sometimes", &creates("fail-first"));
    let output = project.run(&["test"]);
    output.exits(1).says("2 failed").says("not this time");
    let hints = output
        .text
        .matches("it passed when it was played again alone");
    assert_eq!(hints.count(), 1, "{}", output.text);
}

#[test]
fn an_update_gets_a_conflict_only_if_it_asks_for_one() {
    let project = moody();
    let given = format!(
        "given: [{}]\nsteps:\n  - update: cm/a\n",
        config_map("a", "nothing")
    );
    let raced = "merge: {data: {do: race}}\n    \
                 expect: {object: {metadata: {labels: {seen: by-a-controller}}}}";
    let stale = "merge: {metadata: {resourceVersion: '1'}}\n    expect: {code: 409}";
    project
        .scenario("raced", &format!("{given}    {raced}"))
        .scenario("stale", &format!("{given}    {stale}"));
    project
        .configure("snapshot: false")
        .run(&["test"])
        .exits(0)
        .says("2 passed");
}

#[test]
fn a_run_of_nothing_but_skipped_scenarios_is_refused() {
    let project = Project::bare();
    project
        .scenario(
            "later",
            &format!("skip: not built yet\n{}", creates("nothing")),
        )
        .scenario("now", &creates("nothing"));
    project
        .run(&["test", "--update"])
        .exits(0)
        .says("not built yet");
    project
        .run(&["test", "later"])
        .exits(2)
        .says("every scenario is skipped; this one's reason: not built yet");
}

#[test]
fn a_scenarios_objects_go_when_it_ends() {
    let project = moody();
    let unique = config_map("unique", "be-unique");
    let service = "steps:\n  - create: {apiVersion: v1, kind: Service, metadata: {name: web}, \
                   spec: {type: NodePort, ports: [{port: 80, nodePort: 31234}]}}";
    project
        .configure("snapshot: false")
        .scenario(
            "a-first",
            &format!("steps: [{{create: {unique}, expect: allowed}}]"),
        )
        .scenario(
            "b-forgetful",
            &format!("steps: [{{create: {unique}, expect: denied}}]"),
        );
    for name in ["port-1", "port-2", "port-3"] {
        project.scenario(name, &format!("{service}\n    expect: allowed"));
    }
    project
        .run(&["test", "--jobs=1"])
        .exits(1)
        .says("4 passed, 1 failed")
        .says("b-forgetful.yaml:1: step 1 (create ConfigMap/unique): expected denied");
    project.run(&["test", "port"]).exits(0);
}

#[test]
fn what_a_server_made_in_a_scenarios_namespace_goes_with_it() {
    let project = moody();
    project
        .configure("snapshot: false")
        .scenario("a", &(creates("make-unique") + "    expect: allowed"))
        .scenario("b", &(creates("be-unique") + "    expect: allowed"));
    project.run(&["test", "--jobs=1"]).exits(0).says("2 passed");
}

#[test]
fn a_namespace_that_is_made_again_is_empty() {
    let project = Project::bare();
    let given = "given: [{apiVersion: v1, kind: Namespace, metadata: {name: shop}}]";
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop}, \
               spec: {containers: [{name: a, image: a}]}}";
    let account = "get: serviceaccount/default, namespace: shop, expect: {code: 404}";
    project
        .configure("snapshot: false")
        .scenario(
            "a",
            &format!("{given}\nsteps: [{{create: {pod}, expect: allowed}}]"),
        )
        .scenario("b", &format!("{given}\nsteps: [{{{account}}}]"));
    project.run(&["test"]).exits(0).says("2 passed");
}

#[test]
fn an_object_that_a_policy_holds_on_to_goes_or_stops_the_run() {
    let project = Project::bare();
    let service = "{apiVersion: v1, kind: Service, metadata: {name: web}, \
                   spec: {type: NodePort, ports: [{port: 80, nodePort: 31234}]}}";
    let class = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: fast}, \
                 provisioner: example.com/disk}";
    project
        .configure("manifests: policy.yaml\nsnapshot: false")
        .write("policy.yaml", include_str!("isolation/parameter.yaml"));
    for (name, object) in [("port-1", service), ("port-2", service), ("class", class)] {
        let steps = format!("steps: [{{create: {object}, expect: allowed}}]");
        project.scenario(name, &steps);
    }
    project
        .scenario(
            "shop",
            "steps: [{create: {apiVersion: v1, kind: Namespace, metadata: {name: shop}}, \
             expect: allowed}]",
        )
        .run(&["test", "shop"])
        .exits(3)
        .says("cannot take back what the scenario `shop` did");
    project.run(&["test", "port"]).exits(0).says("2 passed");
    project
        .run(&["test", "class"])
        .exits(3)
        .says("cannot take back what the scenario `class` did")
        .says("no params found");
}

#[test]
fn what_a_scenario_changed_is_put_back_whatever_the_schema_says() {
    let project = Project::bare();
    project
        .configure("manifests: plans.yaml\nsnapshot: false\ncontrollers: true")
        .write("plans.yaml", include_str!("isolation/plans.yaml"))
        .scenario("undo", include_str!("isolation/undo.yaml"));
    project.run(&["test"]).exits(0).says("6 passed");
}

#[test]
fn a_user_has_only_the_right_that_the_request_needs() {
    let project = Project::bare();
    project
        .configure("manifests: policy.yaml\nsnapshot: false")
        .write("policy.yaml", include_str!("isolation/authorizer.yaml"))
        .scenario("rights", include_str!("isolation/rights.yaml"));
    project.run(&["test"]).exits(0).says("5 passed");
}
