//! The terminal and the reports, in which users' text stays text.

use serde_json::Value;

use crate::project::Project;

/// Each report's file, and the option that asks for it.
const REPORTS: [(&str, &str); 3] = [
    ("out/r.json", "--report=json=out/r.json"),
    ("out/r.html", "--report=html=out/r.html"),
    ("out/r.xml", "--report=junit=out/r.xml"),
];

/// Gives the arguments of a `test` that writes every report.
fn test_with_reports<'a>(options: &[&'a str]) -> Vec<&'a str> {
    let mut arguments = vec!["test", "--jobs=1"];
    arguments.extend(options);
    arguments.extend(REPORTS.map(|(_, option)| option));
    arguments
}

#[test]
fn each_holds_the_results() {
    let project = Project::gadget();
    project
        .scenario(
            "good\u{fffe}",
            "description: <script>alert(1)</script>\nsteps: [{create: GADGET}]",
        )
        .scenario(
            "bad, very",
            r#"steps: [{create: GADGET, expect: {allowed: "100%\n::error::x \e[2J <b>"}}]"#,
        );
    project
        .run_with("GITHUB_ACTIONS", "true", &test_with_reports(&["--update"]))
        .exits(1)
        .says("\n::error file=tests/scenarios/bad%2C very.yaml,line=1,title=bad%2C very::step 1")
        .says("100%25")
        .lacks("\u{1b}");

    let json: Value = serde_json::from_str(&project.read("out/r.json")).unwrap();
    let call = &json["runs"][0]["cases"][1]["steps"][0]["calls"][0];
    let request = &call["request"]["request"];
    assert_eq!(call["request"]["kind"], "AdmissionReview");
    assert_eq!(request["namespace"], "{namespace}");
    assert_eq!(call["response"]["response"]["uid"], request["uid"]);
    assert_eq!(call["patched"]["spec"]["tags"][0], "managed");

    let html = project.read("out/r.html");
    assert!(html.contains("&lt;script&gt;alert(1)"), "{html}");
    assert_eq!(html.matches("<script").count(), 1, "only the page's own");
    assert!(html.contains("never denied"), "{html}");

    let junit = project.read("out/r.xml");
    for part in [
        r#"tests="2""#,
        r#"failures="1""#,
        "&lt;b&gt;",
        "good\u{fffd}",
    ] {
        assert!(junit.contains(part), "{part} is not in {junit}");
    }
}

#[test]
fn a_cause_that_fails_many_scenarios_is_printed_once() {
    let project = Project::gadget();
    let too_big = "steps: [{create: {file: gadget.yaml, set: {/spec/replicas: 11}}}]";
    project.scenario("gadget", "---\nGADGET");
    for name in ["a", "b", "c", "d", "e"] {
        project.scenario(name, too_big);
    }
    project.scenario("other", "steps: [{create: GADGET, expect: denied}]");
    let output = project.run(&test_with_reports(&[]));
    let lines = output.normalized();
    let lines: Vec<_> = lines
        .lines()
        .filter(|line| !line.contains("Not reached"))
        .collect();
    insta::assert_snapshot!(lines.join("\n"));

    let html = project.read("out/r.html");
    assert_eq!(html.matches("<h4>").count(), 1, "{html}");
    assert!(html.contains("All 5 with this cause"), "{html}");
    assert!(html.contains("<summary>Sent</summary>"), "{html}");
}

#[test]
fn a_matrix_has_one_table_and_goes_on_past_a_version_that_cannot_start() {
    let project = Project::bare();
    project.scenario("a", "steps: [{delete: cm/a, expect: {code: 404}}]");
    let output = project.run(&["test", "--update", "--kubernetes=1.34,1.33.99,1.34"]);
    output
        .exits(3)
        .says("1.33.99       0       0        0  the environment failed");
    let passing_lines = output.text.matches("       1       0        0  ok");
    assert_eq!(passing_lines.count(), 2, "{}", output.text);
}

#[test]
fn an_earlier_green_report_survives_neither_a_mistake_nor_a_kill() {
    let configs = [
        ("manifestz: []", "unknown key `manifestz`"),
        (
            "manifests: [{command: [sh, -c, 'kill -KILL $PPID']}]",
            "the run did not finish",
        ),
    ];
    for (config, reason) in configs {
        let project = Project::empty();
        for (file, _) in REPORTS {
            project.write(file, "all green");
        }
        project
            .write("admitkit.yaml", config)
            .run(&test_with_reports(&[]));
        for (file, _) in REPORTS {
            let report = project.read(file);
            assert!(report.contains(reason), "{report}");
        }
        assert!(project.read("out/r.xml").contains(r#"errors="1""#));
    }
}
