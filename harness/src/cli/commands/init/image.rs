//! Finds how the server's image starts it, and says the same with the repository's own paths.
//!
//! A script's name does not tell that: most servers in Python are started by uvicorn or the like.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::Container;

use super::tree::{Tree, depth, has_extension, is_aside};
use crate::project::workload::command::{self, program_name};

/// The programs that run a server from its source.
const RUNNERS: [&str; 8] = [
    "python",
    "node",
    "uvicorn",
    "gunicorn",
    "hypercorn",
    "flask",
    "fastapi",
    "kopf",
];

/// Gives the `command` of a server that runs from its source, if its container or image tells.
pub fn script_command(tree: &Tree, container: &Container) -> Option<Vec<String>> {
    let words = match container.command.as_deref() {
        // Its flags will follow the entry's `command` in any case.
        Some(own @ [_, ..]) => Some(command::split(own).0.to_vec()).filter(|own| runs_source(own)),
        _ => dockerfiles(tree)
            .into_iter()
            .map(|file| entry_point(&tree.text(file), container.args.is_some()))
            .find(|words| runs_source(words)),
    }?;
    Some(localize(&words, &tree.files))
}

/// Gives the words between a container's executable and its flags, such as `serve`.
pub fn subcommand(container: &Container) -> Vec<String> {
    match command::split(container.command.as_deref().unwrap_or_default()).0 {
        [program, rest @ ..] if !command::is_interpreter(program) => {
            // Behind a wrapper such as tini, the executable comes later.
            let own = rest
                .rsplit(|word| word.contains('/') || word == "--")
                .next();
            own.unwrap_or_default().to_vec()
        }
        _ => Vec::new(),
    }
}

fn runs_source(words: &[String]) -> bool {
    words
        .first()
        .is_some_and(|first| RUNNERS.contains(&program_name(first)))
}

/// Lists the Dockerfiles of what the project ships, the nearest first.
fn dockerfiles(tree: &Tree) -> Vec<&PathBuf> {
    let mut files: Vec<_> = tree.files.iter().collect();
    files.retain(|file| file.ends_with("Dockerfile") || file.ends_with("Containerfile"));
    files.retain(|file| !is_aside(file));
    files.sort_by_key(|file| depth(file));
    files
}

/// Gives what the last stage of a Dockerfile runs. A container's `args` take the place of `CMD`.
fn entry_point(dockerfile: &str, has_args: bool) -> Vec<String> {
    let (mut entry_point, mut arguments) = (Vec::new(), Vec::new());
    for line in dockerfile
        .replace("\r\n", "\n")
        .replace("\\\n", " ")
        .lines()
    {
        let (instruction, rest) = line.trim().split_once(' ').unwrap_or_default();
        match instruction.to_uppercase().as_str() {
            "FROM" => (entry_point, arguments) = (Vec::new(), Vec::new()),
            "ENTRYPOINT" => entry_point = words_of(rest),
            "CMD" if !has_args => arguments = words_of(rest),
            _ => {}
        }
    }
    [entry_point, arguments].concat()
}

/// Reads a list in JSON, or a line that is plain enough to need no shell.
fn words_of(text: &str) -> Vec<String> {
    if let Ok(words) = serde_json::from_str(text) {
        return words;
    }
    if text.contains(['$', '&', '|', ';', '>', '"', '\'']) {
        return Vec::new();
    }
    let words = text.split_whitespace().skip_while(|word| *word == "exec");
    words.map(str::to_owned).collect()
}

/// Rewrites a command of the image, so that it runs from the repository's root.
fn localize(words: &[String], files: &[PathBuf]) -> Vec<String> {
    let mut local = vec![match program_name(&words[0]) {
        "python" => "python3".to_owned(),
        runner => runner.to_owned(),
    }];
    let mut import_folder = None;
    for (previous, word) in words.iter().zip(&words[1..]) {
        if has_extension(Path::new(word), &["py", "js", "mjs"]) {
            let script = find_script(Path::new(word), files);
            local.push(script.map_or(word.clone(), |script| script.display().to_string()));
            continue;
        }
        if previous == "-m" || word.contains(':') {
            import_folder = import_folder.or_else(|| find_import_folder(word, files));
        }
        // Outside of its container, it would be open to this machine's whole network.
        local.push(word.replace("0.0.0.0", "127.0.0.1"));
    }
    if let Some(folder) = import_folder.filter(|folder| depth(folder) > 0) {
        let variable = format!("PYTHONPATH={}", folder.display());
        local.splice(..0, ["env".to_owned(), variable]);
    }
    local
}

/// Finds the file that shares the longest end with a path in the image.
fn find_script<'a>(in_image: &Path, files: &'a [PathBuf]) -> Option<&'a PathBuf> {
    let parts: Vec<_> = in_image.components().collect();
    (0..parts.len()).find_map(|skipped| nearest(&PathBuf::from_iter(&parts[skipped..]), files))
}

/// Finds the folder from which Python can import `package.module` or `package.module:object`.
fn find_import_folder<'a>(name: &str, files: &'a [PathBuf]) -> Option<&'a Path> {
    let module = name.split(':').next()?.replace('.', "/");
    [".py", "/__init__.py", "/__main__.py"]
        .iter()
        .find_map(|suffix| {
            let end = PathBuf::from(format!("{module}{suffix}"));
            nearest(&end, files)?.ancestors().nth(depth(&end))
        })
}

fn nearest<'a>(end: &Path, files: &'a [PathBuf]) -> Option<&'a PathBuf> {
    let matching = files.iter().filter(|file| file.ends_with(end));
    matching.min_by_key(|file| (is_aside(file), depth(file)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split_whitespace().map(str::to_owned).collect()
    }

    #[test]
    fn the_last_stage_says_what_runs() {
        let dockerfile = "FROM a\nENTRYPOINT build\nFROM b\nCMD [\"node\", \\\n  \"a.js\"]\n";
        assert_eq!(entry_point(dockerfile, false), words("node a.js"));
        let dockerfile = "FROM a\nentrypoint exec kopf run\nCMD [\"a.py\"]";
        assert_eq!(entry_point(dockerfile, false), words("kopf run a.py"));
        assert_eq!(entry_point(dockerfile, true), words("kopf run"));
        assert_eq!(entry_point("CMD python $SCRIPT", false), words(""));
    }

    #[test]
    fn paths_and_modules_of_the_image_become_the_repositorys() {
        let files = ["main.py", "src/hook/main.py", "tests/hook/main.py"].map(PathBuf::from);
        for (in_image, local) in [
            ("/bin/python -u /app/main.py", "python3 -u main.py"),
            ("python3.12 /app/hook/main.py", "python3 src/hook/main.py"),
            (
                "python -m hook.main",
                "env PYTHONPATH=src python3 -m hook.main",
            ),
            (
                "gunicorn -b 0.0.0.0:1 main:app",
                "gunicorn -b 127.0.0.1:1 main:app",
            ),
        ] {
            assert_eq!(localize(&words(in_image), &files), words(local));
        }
    }

    #[test]
    fn a_subcommand_follows_the_executable() {
        for (command, expected) in [
            ("/operator hook start --port=1", "hook start"),
            ("tini -- /operator serve", "serve"),
            ("sh -c script", ""),
        ] {
            let container = Container {
                command: Some(words(command)),
                ..Container::default()
            };
            assert_eq!(subcommand(&container), words(expected));
        }
    }
}
