//! A server's start and end, and what it prints.

use std::net::TcpListener;

use super::{CREATE, hook, registration, with_server};
use crate::project::{Output, Project, Running};

fn serving(script: &str) -> Project {
    let project = with_server(script, &registration("hook", &hook()));
    project.scenario(
        "a",
        &format!("steps: [{{create: {CREATE}, expect: denied}}]"),
    );
    project
}

#[test]
fn scenarios_wait_for_a_handshake_and_the_end_waits_for_the_server() {
    let script = r#"
import itertools, signal
hellos = itertools.count()
def leave(*_):
    with open("farewell", "w") as file:
        file.write(str(api("GET", "/version")[0]))
    sys.exit()
signal.signal(signal.SIGTERM, leave)
refuse = lambda _: ssl.ALERT_DESCRIPTION_HANDSHAKE_FAILURE if next(hellos) < 5 else None
serve(lambda *_: deny("no"), refuse)"#;
    let project = serving(script);
    project.configure("    graceSeconds: 30");
    project.run(&["test", "--update"]).exits(0);
    assert_eq!(project.read("farewell"), "200");
}

#[test]
fn a_server_that_never_gets_ready_shows_its_own_words_and_no_secret() {
    let script = r#"
print("cannot log in with open-sesame and", setting("token"))
Handler.do_GET = lambda call: (print("GET", call.client_address), call.send(503))
serve(None)"#;
    let project = serving(script);
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: open-sesame}}";
    project
        .write("secret.yaml", secret)
        .edit(
            "admitkit.yaml",
            "manifest.json",
            "manifest.json, secret.yaml",
        )
        .configure("    ready: https://127.0.0.1:{port}/ready\n    startSeconds: 8");
    let output = project.run(&["test"]);
    output
        .exits(3)
        .says("/ready answers 503")
        .says("| cannot log in with {masked} and {masked}")
        .says("more like it)");
    let (_, path) = output.text.split_once("its whole log is in ").unwrap();
    let path = path.lines().next().unwrap();
    let whole = std::fs::read_to_string(path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert!(
        whole.matches("GET").count() > 2 && !whole.contains("sesame"),
        "{whole}"
    );
}

#[test]
fn a_failed_step_shows_what_was_printed_during_it() {
    let script = r#"
def decide(_, request):
    print("judging", request["name"], request["object"].get("data"))
    return {"allowed": True}
serve(decide)"#;
    let project = serving(script);
    let secret =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: open-sesame}}";
    let second = "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {a: open-sesame}}";
    let steps = format!("steps: [{{create: {CREATE}}}, {{create: {second}, expect: denied}}]");
    project.scenario("a", &format!("given: [{secret}]\n{steps}"));
    let reports = ["junit", "html", "json"];
    let mut command = project.command(&["test"]);
    command.args(reports.map(|form| format!("--report={form}={form}")));
    Output::of(&mut command)
        .exits(1)
        .says("webhook printed during this step:")
        .says("| judging b {'a': '{masked}'}")
        .lacks("judging a");
    for report in reports.map(|form| project.read(form)) {
        assert!(
            report.contains("judging b") && !report.contains("sesame"),
            "{report}"
        );
    }
}

#[test]
fn each_profile_has_its_own_settings_and_files_are_filled() {
    let script = r#"
text = f"{os.environ['MODE']} {sys.argv[4:]} {open(sys.argv[3]).read() == sys.argv[1]}"
serve(lambda *_: deny(text))"#;
    let project = serving(script);
    project.write("settings", "{port}").configure(
        r#"    args: ["{file:settings}"]
    files: {settings: settings}
    env: {MODE: plain}
profiles:
  strict: {env: {MODE: strict}, args: [--more]}"#,
    );
    for (name, profile, text) in [
        ("a", "profile: strict", "strict ['--more'] True"),
        ("b", "", "plain [] True"),
        ("c", "profile: strict", "strict ['--more'] True"),
    ] {
        let step = format!("{{create: {CREATE}, expect: {{denied: \"{text}\"}}}}");
        project.scenario(
            name,
            &format!("{profile}\nsnapshot: false\nsteps: [{step}]"),
        );
    }
    project.run(&["test"]).exits(0).says("3 passed");
}

#[test]
#[cfg(target_os = "linux")]
fn a_stranger_that_takes_the_port_during_the_start_is_not_the_webhook() {
    let script = "import time\nopen('started', 'w').write('yes')\ntime.sleep(600)";
    let project = serving(script);
    Output::of(std::process::Command::new("mkfifo").arg(project.path("started"))).exits(0);
    // An address of this test's own, so that no other socket can take the port in between.
    let free = TcpListener::bind("127.0.14.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    project.configure(&format!("    url: http://{free}"));
    let mut run = Running::start(&mut project.command(&["test"]));
    assert_eq!(project.read("started"), "yes");
    let _stranger = TcpListener::bind(free).unwrap();
    run.finish()
        .exits(3)
        .says(&format!("is taken by process {}", std::process::id()));
}

#[test]
fn mistakes_in_an_entry_are_found_before_anything_starts() {
    let project = Project::empty();
    let config = r#"manifests: [deploy]
webhooks:
  - {from: Deployment/wardn}
  - {from: Deployment/warden, container: side}
  - {from: Deployment/warden, args: ["{volume:tsl}", "{file:none}"], files: {gone: gone.yaml}}
  - {from: Deployment/warden, replicas: 2}
"#;
    project
        .copy("warden/deploy", "deploy")
        .write("admitkit.yaml", config);
    insta::assert_snapshot!(project.run(&["exec", "true"]).exits(2).text);
}
