//! The reports, in which users' text stays text.

use serde_json::Value;

use crate::project::Project;

#[test]
fn each_holds_the_results() {
    let project = Project::gadget();
    project.scenario(
        "good\u{fffe}",
        "description: <script>alert(1)</script>\nsteps: [{create: GADGET}]",
    );
    project.scenario(
        "bad, very",
        "steps:\n  - create: GADGET\n    expect: {allowed: \"100%\\n::error::x \\e[2J <b>\"}\n",
    );
    let reports = [
        "--report=json=out/r.json",
        "--report=html=out/r.html",
        "--report=junit=out/r.xml",
    ];
    let output = project.run_with(
        "GITHUB_ACTIONS",
        "true",
        &[&["test", "--update"], &reports[..]].concat(),
    );
    output
        .exits(1)
        .says("\n::error file=tests/scenarios/bad%2C very.yaml,line=2,title=bad%2C very::step 1")
        .says("100%25")
        .lacks("\u{1b}");

    let json: Value = serde_json::from_str(&project.read("out/r.json")).unwrap();
    let call = &json["runs"][0]["cases"][1]["steps"][0]["calls"][0];
    assert_eq!(
        (
            &call["request"]["kind"],
            &call["request"]["request"]["namespace"]
        ),
        (&"AdmissionReview".into(), &"{namespace}".into())
    );
    assert_eq!(
        call["response"]["response"]["uid"],
        call["request"]["request"]["uid"]
    );
    assert_eq!(call["patched"]["spec"]["tags"][0], "managed");

    let (html, junit) = (project.read("out/r.html"), project.read("out/r.xml"));
    assert!(
        html.contains("&lt;script&gt;alert(1)")
            && !html.contains("<script")
            && html.contains("never denied"),
        "{html}"
    );
    assert!(
        junit.contains(r#"tests="2""#)
            && junit.contains(r#"failures="1""#)
            && junit.contains("&lt;b&gt;")
            && junit.contains("good\u{fffd}"),
        "{junit}"
    );
}

#[test]
fn a_matrix_has_one_table_and_goes_on_past_a_version_that_cannot_start() {
    let project = Project::bare();
    let output = project
        .scenario("a", "steps: [{delete: cm/a, expect: {code: 404}}]")
        .run(&["test", "-u", "--kubernetes=1.34,1.33.99,1.34"]);
    output
        .exits(3)
        .says("1.33.99       0       0        0  the environment failed");
    assert_eq!(
        output.text.matches("       1       0        0  ok").count(),
        2,
        "{}",
        output.text
    );
}

#[test]
fn an_earlier_green_report_survives_neither_a_mistake_nor_a_kill() {
    const FILES: [&str; 3] = ["r.xml", "r.json", "r.html"];
    let arguments = [
        "test",
        "--report=junit=r.xml",
        "--report=json=r.json",
        "--report=html=r.html",
    ];
    let configs = [
        ("manifestz: []", "unknown key `manifestz`"),
        (
            "manifests: [{command: [sh, -c, 'kill -KILL $PPID']}]",
            "the run did not finish",
        ),
    ];
    for (config, reason) in configs {
        let project = Project::empty();
        for file in FILES {
            project.write(file, "all green");
        }
        project.write("admitkit.yaml", config).run(&arguments);
        for file in FILES {
            let report = project.read(file);
            assert!(report.contains(reason), "{report}");
        }
        assert!(project.read("r.xml").contains(r#"errors="1""#));
    }
}
