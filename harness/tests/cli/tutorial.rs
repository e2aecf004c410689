//! Follows docs/tutorial.md as its reader does.
//!
//! A `console` block holds a command and lines of its output, of which any may be left out. A block
//! with a `title` is a file to write or, as a `diff`, a change to that file.

use crate::project::{Project, normalize};

const TUTORIAL: &str = include_str!("../../../docs/tutorial.md");
/// The line that stands for output that the page leaves out.
const OMISSION: &str = "…";

#[test]
fn its_commands_print_what_it_shows() {
    let project = Project::empty();
    project.copy("tutorial", ".");
    let mut commands = 0;
    for block in TUTORIAL.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        match info.split_once(" title=") {
            Some(("diff", file)) => apply(&project, file.trim_matches('"'), body),
            Some((_, file)) => _ = project.write(file.trim_matches('"'), body),
            None if info == "console" => {
                run(&project, body);
                commands += 1;
            }
            None => {}
        }
    }
    assert_eq!(
        commands,
        TUTORIAL.matches("\n$ ").count(),
        "one command a block"
    );
}

/// Changes a file as a diff with a single hunk says.
fn apply(project: &Project, file: &str, diff: &str) {
    project.edit(file, &side(diff, '-'), &side(diff, '+'));
}

/// Gives the lines of a diff that have this sign or none.
fn side(diff: &str, sign: char) -> String {
    let lines = diff.split_inclusive('\n');
    lines
        .filter_map(|line| line.strip_prefix([sign, ' ']))
        .collect()
}

/// Runs a block's command, and finds the block's other lines in its output, in their order.
fn run(project: &Project, block: &str) {
    let (command, shown) = block.split_once('\n').unwrap();
    let words: Vec<_> = command.split(' ').collect();
    let printed = match words[..] {
        ["$", "admitkit", ref arguments @ ..] => {
            // Side by side, scenarios would end in any order.
            let in_turn: &[_] = if arguments[0] == "test" {
                &["--jobs=1"]
            } else {
                &[]
            };
            project.run(&[arguments, in_turn].concat()).text
        }
        ["$", "cat", file] => project.read(file),
        _ => panic!("this test cannot run `{command}`"),
    };
    let printed = normalize(&printed);
    let mut unread = printed.lines();
    for line in normalize(shown)
        .lines()
        .filter(|line| line.trim() != OMISSION)
    {
        assert!(
            unread.any(|real| real == line),
            "`{command}` does not print this line here:\n{line}\nIt prints:\n{printed}"
        );
    }
}
