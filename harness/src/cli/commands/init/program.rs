//! Finds the server's program among the sources: how it is built, and how it is started.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::tree::{Tree, depth, folder_of, has_extension, is_aside};

/// Source text with one of these in it, in lower case, has to do with admission.
const ADMISSION_WORDS: [&str; 3] = ["webhook", "admission", "kopf"];
/// The usual names of a script that starts a server.
const ENTRY_NAMES: [&str; 7] = [
    "webhook", "main", "app", "server", "index", "injector", "hook",
];

/// A program that exists in the repository.
pub struct Program {
    /// Its package or its script, as the user knows it.
    pub name: String,
    pub build: Vec<String>,
    pub command: Vec<String>,
    /// Its own source text, in which its flags are declared.
    pub source: String,
}

/// The best program, and those that are just as likely.
pub struct Choice {
    pub program: Program,
    pub rivals: Vec<String>,
}

/// Finds the program. `hints` are the names of the workload's executable, image and the like, the
/// most telling first. `binary` is the name under which a build leaves it.
pub fn find(tree: &Tree, hints: &[String], binary: &str) -> Option<Choice> {
    let mut found = go_packages(tree, binary);
    if found.is_empty() {
        found = scripts(tree);
    }
    if found.is_empty() {
        found.extend(rust_package(tree));
    }
    let mut ranked: Vec<_> = found
        .into_iter()
        .map(|(path, program)| {
            (
                Likelihood::of(&path, &program, hints),
                depth(&path),
                program,
            )
        })
        .collect();
    ranked.sort_by_key(|(likelihood, depth, _)| (Reverse(*likelihood), *depth));

    let mut ranked = ranked.into_iter();
    let (best, _, program) = ranked.next()?;
    let rivals = ranked.filter(|(likelihood, ..)| *likelihood == best);
    Some(Choice {
        program,
        rivals: rivals.map(|(.., rival)| rival.name).collect(),
    })
}

/// The signs that a program is the server, in the order of their weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Likelihood {
    is_shipped: bool,
    /// How early the hint with its name stands.
    hint: Option<Reverse<usize>>,
    mentions_admission: bool,
    has_usual_name: bool,
}

impl Likelihood {
    fn of(path: &Path, program: &Program, hints: &[String]) -> Self {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let source = program.source.to_lowercase();
        Self {
            is_shipped: !is_aside(path),
            hint: hints.iter().position(|hint| *hint == name).map(Reverse),
            mentions_admission: ADMISSION_WORDS.iter().any(|word| source.contains(word)),
            // kubebuilder puts its main package at the root or in `cmd`.
            has_usual_name: name.contains("webhook")
                || ENTRY_NAMES.contains(&&*name)
                || ["", "cmd", "manager"].contains(&&*name),
        }
    }
}

/// Lists Go's main packages, each with its folder.
fn go_packages(tree: &Tree, binary: &str) -> Vec<(PathBuf, Program)> {
    let mut texts: BTreeMap<&Path, Vec<String>> = BTreeMap::new();
    for file in &tree.files {
        if has_extension(file, &["go"]) && !file.to_string_lossy().ends_with("_test.go") {
            texts
                .entry(folder_of(file))
                .or_default()
                .push(tree.text(file));
        }
    }
    let mut programs = Vec::new();
    for (folder, own) in &texts {
        if !own.iter().any(|text| is_go_main(text)) {
            continue;
        }
        // A package under `cmd` often declares its flags in a package below it.
        let with_below = texts.iter().filter(|(other, _)| {
            *other == folder || (depth(folder) > 1 && other.starts_with(folder))
        });
        let program = Program {
            name: dotted(folder),
            build: go_build(tree, folder, binary),
            command: vec![format!("bin/{binary}")],
            source: with_below.map(|(_, texts)| texts.concat()).collect(),
        };
        programs.push((folder.to_path_buf(), program));
    }
    programs
}

fn is_go_main(text: &str) -> bool {
    let is_generator = text.contains("//go:build ignore");
    !is_generator
        && text
            .lines()
            .any(|line| line.split_whitespace().take(2).eq(["package", "main"]))
}

/// Gives the command that builds a package, whose module need not be at the root.
fn go_build(tree: &Tree, package: &Path, binary: &str) -> Vec<String> {
    let module = package
        .ancestors()
        .find(|folder| tree.has(folder.join("go.mod")));
    let module = module.unwrap_or(Path::new(""));
    let mut words = vec!["go".to_owned(), "build".to_owned()];
    if depth(module) > 0 {
        words.extend(["-C".to_owned(), dotted(module)]);
    }
    let output = format!("{}bin/{binary}", "../".repeat(depth(module)));
    let package = dotted(package.strip_prefix(module).unwrap_or(package));
    words.extend(["-o".to_owned(), output, package]);
    words
}

/// Writes a folder as Go wants it, which takes `cmd/x` for the name of a standard package.
fn dotted(folder: &Path) -> String {
    match depth(folder) {
        0 => ".".to_owned(),
        _ => format!("./{}", folder.display()),
    }
}

/// Lists the Python and JavaScript files that may start a server.
fn scripts(tree: &Tree) -> Vec<(PathBuf, Program)> {
    let mut programs = Vec::new();
    for file in tree.files.iter().filter(|file| !is_aside(file)) {
        let is_python = has_extension(file, &["py"]);
        if !is_python && !has_extension(file, &["js", "mjs"]) {
            continue;
        }
        let source = tree.text(file);
        let has_usual_name = ENTRY_NAMES
            .iter()
            .any(|name| file.file_stem() == Some(name.as_ref()));
        let runner: &[&str] = if is_python && source.contains("@kopf.on.") {
            &["kopf", "run"]
        } else if is_python && (has_usual_name || source.contains("__main__")) {
            &["python3"]
        } else if has_usual_name {
            &["node"]
        } else {
            continue;
        };
        let name = file.display().to_string();
        let mut command = owned(runner);
        command.push(name.clone());
        programs.push((
            file.clone(),
            Program {
                name,
                build: Vec::new(),
                command,
                source,
            },
        ));
    }
    programs
}

/// Gives the Rust package at the root, if it has a binary.
fn rust_package(tree: &Tree) -> Option<(PathBuf, Program)> {
    let main = Path::new("src/main.rs");
    if !tree.has("Cargo.toml") || !tree.has(main) {
        return None;
    }
    let program = Program {
        name: "the Rust package".to_owned(),
        build: owned(&["cargo", "build"]),
        // Only cargo knows the binary's name and its target folder.
        command: owned(&["cargo", "run", "--quiet", "--"]),
        source: tree.text(main),
    };
    Some((main.to_owned(), program))
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
}
