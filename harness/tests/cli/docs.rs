//! The generated docs have not drifted.

use crate::project::Project;

#[test]
fn the_reference_and_the_schemas_are_current() {
    let generated: [(&str, &[_]); 4] = [
        ("cli.md", &["reference"]),
        ("checks.md", &["reference", "checks"]),
        ("schemas/config.json", &["schema", "config"]),
        ("schemas/scenario.json", &["schema", "scenario"]),
    ];
    for (file, arguments) in generated {
        let stored = std::fs::read_to_string(format!("../docs/{file}")).unwrap();
        assert!(
            stored
                .lines()
                .eq(Project::empty().run(arguments).exits(0).text.lines()),
            "docs/{file} is out of date; run `just generate`"
        );
    }
}

#[test]
fn completions_know_the_options() {
    Project::empty()
        .run(&["completions", "bash"])
        .exits(0)
        .says("--pause-on-failure");
}
