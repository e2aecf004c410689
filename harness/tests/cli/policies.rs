//! Admission policies, CRDs' rules, Pod Security and quotas.

use serde_json::{Value, json};

use crate::project::Project;

const GROUP: &str = "admissionregistration.k8s.io";
const VALIDATING: &str = "ValidatingAdmissionPolicy";
const MUTATING: &str = "MutatingAdmissionPolicy";

/// A project whose webhook notes its calls, and quotes the Secrets that it is shown.
pub fn with_hook() -> Project {
    let project = Project::bare();
    project
        .write("hook.py", include_str!("policies/hook.py"))
        .configure("manifests: deploy")
        .configure("webhooks:")
        .configure("  - {command: [python3, hook.py, '{port}'], url: 'http://127.0.0.1:{port}'}");
    project
}

/// Registers that webhook as `NAME.example.com`, at `/NAME`. `more` is merged into the hook.
pub fn add_hook(project: &Project, kind: &str, name: &str, resource: &str, more: &Value) {
    let mut hook = json!({
        "name": format!("{name}.example.com"),
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "a", "name": "b", "path": format!("/{name}")}},
        "rules": [rule("", resource)],
    });
    json_patch::merge(&mut hook, more);
    let registration = json!({
        "apiVersion": format!("{GROUP}/v1"),
        "kind": format!("{kind}WebhookConfiguration"),
        "metadata": {"name": name},
        "webhooks": [hook],
    });
    project.write(&format!("deploy/{name}.json"), &registration.to_string());
}

fn rule(group: &str, resource: &str) -> Value {
    json!({
        "apiGroups": [group],
        "apiVersions": ["v1"],
        "resources": [resource],
        "operations": ["CREATE", "UPDATE"],
    })
}

/// Adds a policy for the ConfigMaps whose label `case` is the first word of its name, and a binding
/// for each of `bindings`.
fn add_policy(project: &Project, kind: &str, name: &str, spec: &Value, bindings: &[Value]) {
    let version = if kind == MUTATING { "v1beta1" } else { "v1" };
    let selector = json!({"matchLabels": {"case": name.split('-').next()}});
    let rules = [rule("", "configmaps")];
    let constraints = json!({"objectSelector": selector, "resourceRules": rules});
    let mut policy = json!({"matchConstraints": constraints});
    json_patch::merge(&mut policy, spec);
    let mut objects = vec![(kind.to_owned(), name.to_owned(), policy)];
    for (index, binding) in bindings.iter().enumerate() {
        let mut binding = binding.clone();
        binding["policyName"] = name.into();
        objects.push((format!("{kind}Binding"), format!("{name}-{index}"), binding));
    }
    let items = objects.into_iter().map(|(kind, name, spec)| {
        let api_version = format!("{GROUP}/{version}");
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items.collect::<Vec<_>>()});
    project.write(&format!("deploy/{name}.json"), &list.to_string());
}

fn add_validating(project: &Project, name: &str, action: &str, spec: &Value) {
    add_policy(
        project,
        VALIDATING,
        name,
        spec,
        &[json!({"validationActions": [action]})],
    );
}

fn add_mutating(project: &Project, name: &str, patch: &str, more: &Value) {
    let expression = format!("[JSONPatch{{op: 'add', {patch}}}]");
    let mutation = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": expression}});
    let mut spec = json!({"reinvocationPolicy": "Never", "mutations": [mutation]});
    json_patch::merge(&mut spec, more);
    add_policy(project, MUTATING, name, &spec, &[json!({})]);
}

fn refusing(message: &str) -> Value {
    json!({"validations": [{"expression": "false", "message": message}]})
}

/// Writes a scenario, in whose text `CM(x)` stands for a ConfigMap with the label `case: x`.
fn scenario(project: &Project, name: &str, text: &str) {
    let object =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: $1, labels: {case: $1}}, data: {a: b}}";
    let pattern = regex::Regex::new(r"CM\((\w+)\)").unwrap();
    project.scenario(name, &pattern.replace_all(text, object));
}

/// Accepts the snapshots, which plays each scenario twice, and gives them and the output's end.
fn results(project: &Project, names: &[&str]) -> String {
    let output = project.run(&["test", "--update"]);
    output.exits(0);
    let mut parts: Vec<_> = names
        .iter()
        .map(|name| format!("== {name}\n{}", project.snapshot(name)))
        .collect();
    let text = output.normalized();
    let end = text
        .lines()
        .skip_while(|line| !line.contains("Not reached") && !line.contains("Advice"));
    parts.push(
        end.take_while(|line| !line.contains("passed"))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    parts.join("\n")
}

#[test]
fn every_denial_is_named_and_no_hook_hears_the_questions() {
    let project = with_hook();
    add_hook(&project, "Mutating", "mutate", "configmaps", &json!({}));
    add_hook(&project, "Validating", "validate", "configmaps", &json!({}));
    add_validating(&project, "many-a", "Deny", &refusing("first"));
    let after_hook = json!({"validations": [
        {"expression": "has(object.data.a)", "message": "never reached"},
        {
            "expression": "!has(object.data.hooked)",
            "messageExpression": "'hooked: ' + object.data.hooked",
        },
    ]});
    add_validating(&project, "many-b", "Deny", &after_hook);
    let mut limited = json!({"paramKind": {"apiVersion": "v1", "kind": "LimitRange"}});
    limited["validations"] =
        json!([{"expression": "false", "messageExpression": "'for ' + params.metadata.name"}]);
    let bindings = ["one", "two"].map(|name| {
        let parameter = json!({"name": name, "parameterNotFoundAction": "Deny"});
        json!({"validationActions": ["Deny"], "paramRef": parameter})
    });
    add_policy(&project, VALIDATING, "many-c", &limited, &bindings);
    add_policy(&project, VALIDATING, "many-d", &limited, &bindings[..1]);
    let given = ["one", "two"]
        .map(|name| json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": name}}));
    let steps = "steps:
  - {create: CM(many), expect: {denied: first, by: many-a}}
  - {create: CM(many), expect: {denied: 'hooked: yes', by: many-b}}";
    scenario(
        &project,
        "all",
        &format!("given: {}\n{steps}", json!(given)),
    );
    scenario(&project, "missing", steps);
    scenario(
        &project,
        "picked",
        "policies: [many-a]\nsteps: [{create: CM(many), expect: denied}]",
    );
    scenario(
        &project,
        "none",
        "policies: []\nsteps: [{create: CM(many)}]",
    );
    project.configure("coverage: {waive: [{hook: '*.example.com', reason: not the subject}]}");

    insta::assert_snapshot!(results(&project, &["all", "missing", "picked", "none"]));
    project.write("calls.log", "").run(&["test"]).exits(0);
    let log = project.read("calls.log");
    let count = |line: &str| log.lines().filter(|logged| *logged == line).count();
    assert_eq!(count("/mutate many dryRun=False"), 6, "{log}");
    assert_eq!(count("/validate many dryRun=False"), 1, "{log}");
    assert_eq!(log.lines().count(), 7, "{log}");
}

#[test]
fn audits_and_errors_show_under_every_action() {
    let project = with_hook();
    let condition = json!({"name": "c", "expression": "object.data.missing == 'x'"});
    let selector = json!({"matchLabels": {"case": "hook"}});
    let skipped = json!({
        "failurePolicy": "Ignore",
        "matchConditions": [condition],
        "objectSelector": selector,
    });
    add_hook(&project, "Validating", "skipped", "configmaps", &skipped);
    let mut audited = refusing("noted");
    audited["auditAnnotations"] = json!([
        {"key": "value", "valueExpression": "'a is ' + object.data.a"},
        {"key": "nothing", "valueExpression": "null"},
    ]);
    add_validating(&project, "audit", "Audit", &audited);
    let broken =
        json!({"validations": [{"expression": "object.data.missing ==\n 'x'", "message": "m"}]});
    for action in ["Deny", "Warn", "Audit"] {
        add_validating(
            &project,
            &action.to_lowercase().replace("audit", "logged"),
            action,
            &broken,
        );
    }
    let mut ignored = broken.clone();
    ignored["failurePolicy"] = "Ignore".into();
    add_validating(&project, "ignored", "Deny", &ignored);
    ignored["matchConditions"] = json!([condition]);
    add_validating(&project, "condition", "Deny", &ignored);
    let message = json!({"validations": [
        {"expression": "false", "messageExpression": "'a' + object.data.missing"},
    ]});
    add_validating(&project, "message", "Deny", &message);

    let mut steps = vec![
        "{create: CM(audit), expect: {audit: [noted, 'audit/value: a is b'], warnings: []}}"
            .to_owned(),
        "{create: CM(other), expect: {audit: []}}".to_owned(),
        "{create: CM(message), expect: {failed: messageExpression}}".to_owned(),
        "{create: CM(hook), expect: {failed: match conditions, by: skipped.example.com}}"
            .to_owned(),
        "{patch: cm/hook, merge: {data: {missing: z}}}".to_owned(),
        "{patch: cm/hook, merge: {data: {missing: x}}}".to_owned(),
    ];
    for name in ["deny", "warn", "logged", "ignored", "condition"] {
        steps.push(format!(
            "{{create: CM({name}), expect: {{failed: no such key, by: {name}}}}}"
        ));
    }
    scenario(&project, "a", &format!("steps: [{}]", steps.join(", ")));
    insta::assert_snapshot!(results(&project, &["a"]));
}

#[test]
fn no_warning_is_lost_to_the_api_servers_limit() {
    let project = Project::bare();
    project.configure("manifests: deploy");
    let padding = "x".repeat(200);
    for index in 0..20 {
        add_validating(
            &project,
            &format!("loud-{index}"),
            "Warn",
            &refusing(&format!("{padding} {index}.")),
        );
    }
    let wanted: Vec<_> = (0..20).map(|index| format!("x {index}.")).collect();
    let expect = json!({"warnings": wanted});
    let patch = "patch: cm/loud, merge: {data: {a: c}}";
    scenario(
        &project,
        "a",
        &format!("steps: [{{create: CM(loud), expect: {expect}}}, {{{patch}, expect: {expect}}}]"),
    );
    project.run(&["test", "--update"]).exits(0);
    assert_eq!(project.snapshot("a").matches(" warned:").count(), 40);
}

#[test]
fn each_mutating_policys_change_is_shown_with_no_flags() {
    let project = Project::bare();
    project
        .configure("manifests: deploy")
        .copy("gadget/deploy/crd.yaml", "deploy/crd.yaml");
    let (none, ignore) = (json!({}), json!({"failurePolicy": "Ignore"}));
    add_mutating(
        &project,
        "set-a",
        "path: '/data/first', value: 'one'",
        &none,
    );
    add_mutating(
        &project,
        "set-b",
        "path: '/data/a', value: object.data.a",
        &none,
    );
    add_mutating(
        &project,
        "set-c",
        "path: '/data/second', value: 'two'",
        &ignore,
    );
    add_mutating(&project, "broken", "path: '/no/parent', value: 'x'", &none);
    add_mutating(
        &project,
        "ignored",
        "path: '/no/parent', value: 'x'",
        &ignore,
    );
    add_mutating(&project, "unknown", "path: '/typo', value: 'x'", &none);
    let gadgets = json!({"resourceRules": [rule("example.com", "gadgets")]});
    add_mutating(
        &project,
        "gadget",
        "path: '/metadata/labels/k', value: 'v'",
        &json!({"matchConstraints": gadgets}),
    );
    scenario(
        &project,
        "a",
        "steps:
  - create: CM(set)
  - create:
      apiVersion: example.com/v1
      kind: Gadget
      metadata: {name: a, labels: {case: gadget}}
      spec: {}
  - {create: CM(broken), expect: {failed: true, by: broken}}
  - {create: CM(ignored), expect: {failed: true, by: ignored}}
  - {create: CM(unknown), expect: {failed: typo, by: unknown}}",
    );
    scenario(
        &project,
        "changed",
        r#"steps:
  - patch: mutatingadmissionpolicy/set-a
    json:
      - op: replace
        path: /spec/mutations/0/jsonPatch/expression
        value: "[JSONPatch{op: 'add', path: '/data/first', value: 'new'}]"
  - create: CM(set)"#,
    );
    insta::assert_snapshot!(results(&project, &["a", "changed"]));
}

#[test]
fn crd_rules_pod_security_quotas_and_type_checks() {
    let project = Project::bare();
    project
        .configure("manifests: deploy\ncontrollers: true")
        .write("deploy/crd.yaml", include_str!("policies/crd.yaml"))
        .scenario("built-in", include_str!("policies/built-in.yaml"));
    let typo = json!({"validations": [{"expression": "!has(object.dta)", "message": "no data"}]});
    add_validating(&project, "typo", "Deny", &typo);
    insta::assert_snapshot!(results(&project, &["built-in"]));

    project.edit("admitkit.yaml", "controllers: true", "");
    project
        .run(&["test"])
        .exits(0)
        .says("type checks were skipped");
}

#[test]
fn names_that_lead_nowhere_are_input_errors() {
    let project = Project::bare();
    project.configure("manifests: deploy");
    add_validating(&project, "owner", "Deny", &refusing("no"));
    scenario(
        &project,
        "a",
        "policies: [ownr]\nsteps: [{create: CM(a), expect: {hooks: [owner]}}]",
    );
    let output = project.run(&["test"]);
    output
        .exits(2)
        .says("no policy `ownr`")
        .says("`owner` is a policy, and `hooks` takes webhooks only");

    project.edit(
        "deploy/owner.json",
        r#""policyName":"owner""#,
        r#""policyName":"ownr""#,
    );
    project
        .run(&["test"])
        .exits(2)
        .says("no policy `ownr` for this binding");
}

/// The API server drops warnings past a limit, in an order that each reload of the policies draws
/// anew. So the scenario makes it reload several times.
#[test]
fn many_parameters_do_not_drown_the_proof_that_policies_are_in_effect() {
    let project = Project::bare();
    let classes = (0..100).map(|number| {
        json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {"name": format!("class-{number}")},
            "provisioner": "example.com/disk",
        })
    });
    let list = json!({"apiVersion": "v1", "kind": "List", "items": classes.collect::<Vec<_>>()});
    let mut spec = refusing("no");
    spec["paramKind"] = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"});
    let parameter = json!({"name": "class-7", "parameterNotFoundAction": "Allow"});
    let binding = json!({"validationActions": ["Deny"], "paramRef": parameter});
    add_policy(&project, VALIDATING, "many", &spec, &[binding]);
    project
        .configure("manifests: deploy\nsnapshot: false")
        .write("deploy/classes.json", &list.to_string());

    let mut steps = String::from("steps:\n");
    for message in ["one", "two", "three"] {
        let patch = json!({"spec": refusing(message)});
        steps.extend([
            format!("  - {{patch: {VALIDATING}/many, merge: {patch}, expect: allowed}}\n"),
            format!("  - {{create: CM(many), expect: {{denied: {message}}}}}\n"),
        ]);
    }
    steps.push_str("  - {delete: storageclass/class-7, expect: allowed}\n");
    steps.push_str("  - {create: CM(many), expect: allowed}\n");
    scenario(&project, "a", &steps);
    project.run(&["test"]).exits(0).says("1 passed");
}
