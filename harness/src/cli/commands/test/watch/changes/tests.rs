//! Real files and real events, with no cluster.

use std::{fs, io::Write, os::unix::fs::symlink, path::PathBuf};

use tempfile::TempDir;

use super::{Changes, Role, Scope};
use crate::{
    cli::commands::test::watch::scope::real,
    project::{config::Config, source::Problems},
};

/// Events come in order, so the change of this file shows that all earlier ones have been seen.
const SENTINEL: &str = "repo/e2e/sentinel";

/// A watched project whose config is `repo/e2e/admitkit.yaml`.
struct Watched {
    folder: TempDir,
    changes: Changes,
}

impl Watched {
    /// Writes the config and files, each of which holds its own name, and starts to watch.
    fn new(config: &str, files: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        for file in files.iter().chain(&[SENTINEL]) {
            let path = folder.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, file).unwrap();
        }
        let config_file = folder.path().join("repo/e2e/admitkit.yaml");
        fs::write(&config_file, config).unwrap();
        fs::write(folder.path().join("repo/e2e/.gitignore"), "dist/\n*.gen\n").unwrap();
        let config = Config::read(&config_file, &mut Problems::default()).unwrap();
        let mut changes = Changes::new(Scope::around(&config_file, &[])).unwrap();
        changes.follow(&config).unwrap();
        Self { folder, changes }
    }

    fn path(&self, file: &str) -> PathBuf {
        real(self.folder.path()).join(file)
    }

    fn save(&self, file: &str) {
        fs::write(self.path(file), "saved").unwrap();
    }

    /// Lists the changes since the last call. One that starts no run is in brackets.
    async fn seen(&mut self) -> Vec<String> {
        let (top, sentinel) = (self.path(""), self.path(SENTINEL));
        fs::write(&sentinel, fastrand::u64(..).to_string()).unwrap();
        let mut changes = Vec::new();
        while !changes
            .iter()
            .any(|change: &super::Change| change.file == sentinel)
        {
            changes.extend(self.changes.next().await.unwrap());
        }
        let mut names = Vec::new();
        for change in changes.iter().filter(|change| change.file != sentinel) {
            let name = change.file.strip_prefix(&top).unwrap().display();
            names.push(match change.role {
                Role::Source => name.to_string(),
                _ => format!("({name})"),
            });
        }
        names.sort();
        names.dedup();
        names
    }
}

#[tokio::test]
async fn sees_a_file_deleted_and_a_folder_moved_away_and_back() {
    let mut project = Watched::new("", &["repo/e2e/a.yaml", "repo/e2e/deploy/crds/b.yaml"]);
    fs::remove_file(project.path("repo/e2e/a.yaml")).unwrap();
    assert_eq!(project.seen().await, ["repo/e2e/a.yaml"]);

    let moved = "repo/e2e/deploy/crds/b.yaml";
    fs::rename(project.path("repo/e2e/deploy"), project.path("away")).unwrap();
    assert_eq!(project.seen().await, [moved]);
    fs::rename(project.path("away"), project.path("repo/e2e/deploy")).unwrap();
    assert_eq!(project.seen().await, [moved]);
    project.save(moved);
    assert_eq!(project.seen().await, [moved]);
}

#[tokio::test]
async fn what_git_ignores_starts_a_run_only_if_it_is_named_or_may_be_a_manifest() {
    let files = [
        "repo/e2e/dist/crds.yaml",
        "repo/e2e/hook.gen",
        "repo/e2e/other.gen",
    ];
    let mut project = Watched::new("webhooks: [{command: [sh, hook.gen]}]", &files);
    for file in files {
        project.save(file);
    }
    assert_eq!(
        project.seen().await,
        [
            "(repo/e2e/other.gen)",
            "repo/e2e/dist/crds.yaml",
            "repo/e2e/hook.gen"
        ]
    );
}

#[tokio::test]
async fn sees_sources_above_the_config_by_a_project_file_or_by_a_commands_words() {
    let configs = [
        ("webhooks: [{build: [make]}]", "repo/go.mod"),
        (
            "webhooks: [{command: [sh, -c, 'python3 ../hook.py']}]",
            "repo/hook.py",
        ),
        (
            "manifests: [{command: [kustomize, build, ../config]}]",
            "repo/config/k.yaml",
        ),
    ];
    for (config, file) in configs {
        let mut project = Watched::new(config, &[file, "repo/lib/rules.py", "unrelated.py"]);
        project.save("repo/lib/rules.py");
        project.save("unrelated.py");
        assert_eq!(project.seen().await, ["repo/lib/rules.py"], "{config}");
    }
}

#[tokio::test]
async fn sees_the_target_of_a_new_link() {
    let mut project = Watched::new("", &["elsewhere/a.yaml"]);
    symlink(
        project.path("elsewhere/a.yaml"),
        project.path("repo/e2e/a.yaml"),
    )
    .unwrap();
    assert_eq!(project.seen().await, ["repo/e2e/a.yaml"]);
    project.save("elsewhere/a.yaml");
    assert_eq!(project.seen().await, ["elsewhere/a.yaml"]);
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn passes_over_open_logs_snapshots_editors_files_and_equal_rewrites() {
    let mut project = Watched::new("", &["repo/e2e/out.txt", "repo/e2e/main.go"]);
    project.save("repo/e2e/main.go");
    assert_eq!(project.seen().await, ["repo/e2e/main.go"]);

    let mut log = fs::File::create(project.path("repo/e2e/out.txt")).unwrap();
    log.write_all(b"Watching").unwrap();
    for file in [
        "repo/e2e/main.go",
        "repo/e2e/a.snap",
        "repo/e2e/.main.go.swp",
    ] {
        project.save(file);
    }
    assert_eq!(project.seen().await, [""; 0]);
}
