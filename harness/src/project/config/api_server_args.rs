//! The paths among kube-apiserver's flags.

use std::path::Path;

/// How the names of kube-apiserver's flags end if they take a path. The name decides, and not
/// whether such a file exists, since some of these are files that it writes.
const PATH_ENDINGS: [&str; 7] = [
    "file",
    "config",
    "-dir",
    "-path",
    "-certificate",
    "-certificate-authority",
    "-client-key",
];
/// The one flag that ends like those and takes no path.
const RUNTIME_CONFIG: &str = "--runtime-config";
/// What `--audit-log-path` takes for standard output.
const STANDARD_OUTPUT: &str = "-";

/// The arguments with each relative path made to start from `root`. A flag's value may follow
/// `=` or be the next argument.
pub fn anchored(arguments: &[String], root: &Path) -> Vec<String> {
    let mut anchored = Vec::new();
    let mut previous = "";
    for argument in arguments {
        anchored.push(match argument.split_once('=') {
            Some((flag, value)) if takes_path(flag) => format!("{flag}={}", anchor(value, root)),
            _ if takes_path(previous) => anchor(argument, root),
            _ => argument.clone(),
        });
        previous = argument;
    }
    anchored
}

/// Whether this is the bare name of a flag whose value is a path.
fn takes_path(flag: &str) -> bool {
    let is_flag = flag.starts_with("--") && !flag.contains('=');
    is_flag && flag != RUNTIME_CONFIG && PATH_ENDINGS.iter().any(|ending| flag.ends_with(ending))
}

fn anchor(path: &str, root: &Path) -> String {
    if path.is_empty() || path == STANDARD_OUTPUT {
        return path.to_owned();
    }
    root.join(path).display().to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_project(line: &str) -> String {
        let arguments: Vec<_> = line.split(' ').map(str::to_owned).collect();
        anchored(&arguments, Path::new("/project")).join(" ")
    }

    #[test]
    fn relative_paths_start_from_the_root() {
        assert_eq!(
            in_project("--audit-policy-file=a.yaml --v=2 --authorization-config b/c.yaml"),
            "--audit-policy-file=/project/a.yaml --v=2 --authorization-config /project/b/c.yaml"
        );
    }

    #[test]
    fn other_values_stay() {
        let line = "--runtime-config=api/all=true --audit-log-path=- --oidc-ca-file=/ca.crt --v 2";
        assert_eq!(in_project(line), line);
    }
}
