//! A temporary project, and runs of the real CLI in it.
//!
//! A test writes the project's files, runs a command, and then either snapshots the whole
//! [`Output`] or checks the part of it that the test is about:
//!
//! ```ignore
//! let project = Project::gadget();
//! project.scenario("a", "steps: [{create: GADGET, expect: denied}]");
//! insta::assert_snapshot!(project.run(&["test", "--jobs=1"]).normalized());
//! ```

mod output;
mod running;

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use rustix::process::Pid;
use tempfile::TempDir;
use walkdir::WalkDir;

pub use self::{
    output::{Output, normalize},
    running::Running,
};

/// The binary under test.
pub const ADMITKIT: &str = env!("CARGO_BIN_EXE_admitkit");
/// The folder of the example projects.
pub const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
/// The least Gadget that the example webhook allows.
pub const GADGET: &str =
    "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: a}, spec: {}}";

/// The start of each project's folder name. It is awkward on purpose, to catch missing quotes.
const FOLDER_PREFIX: &str = "é 'p";
/// The project's own `TMPDIR`, in which a test can see what a run leaves behind.
const TEMPORARY_FOLDER: &str = ".tmp";
/// These change what the CLI does or prints, so a test sets them itself where it wants them.
const AMBIENT_VARIABLES: [&str; 4] = ["CI", "GITHUB_ACTIONS", "GITHUB_WORKSPACE", "ADMITKIT_LOG"];
/// Cleaning up takes milliseconds. This limit only keeps a broken test from hanging.
const CLEAN_UP_LIMIT: Duration = Duration::from_secs(20);

/// The path of the example webhook, which is built once, in the way that its own config says.
static GADGET_WEBHOOK: LazyLock<String> = LazyLock::new(|| {
    let mut build = Command::new(ADMITKIT);
    build
        .args(["exec", "true"])
        .current_dir(format!("{EXAMPLES}/gadget"));
    Output::of(&mut build).exits(0);
    format!("{EXAMPLES}/../../target/debug/examples/gadget")
});

/// A folder with a user's files in it, which is removed when this is dropped.
pub struct Project {
    folder: TempDir,
}

impl Project {
    /// Makes a project that has no files.
    pub fn empty() -> Self {
        // A socket's path is limited to about 100 bytes, which macOS' usual folder nearly fills.
        let folder = TempDir::with_prefix_in(FOLDER_PREFIX, "/tmp").unwrap();
        let project = Self { folder };
        fs::create_dir(project.path(TEMPORARY_FOLDER)).unwrap();
        project
    }

    /// Makes a project that has a config, but no webhook and no manifests.
    pub fn bare() -> Self {
        let project = Self::empty();
        project.write("admitkit.yaml", "");
        project
    }

    /// Makes a project that has the example webhook for Gadgets, and no scenarios.
    pub fn gadget() -> Self {
        let project = Self::bare();
        let program = &*GADGET_WEBHOOK;
        project
            .copy("gadget/deploy", "deploy")
            .configure("manifests: [deploy]")
            .configure("webhooks:")
            .configure(&format!(
                r#"  - command: [{program:?}, "{{port}}", "{{certDir}}"]"#
            ))
            .configure("    serviceAccount: gadgets/webhook");
        project
    }

    /// Gives the absolute path of one of the project's files.
    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, file: &str, text: &str) -> &Self {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    /// Writes a scenario file, in whose text the word `GADGET` stands for [`GADGET`].
    pub fn scenario(&self, name: &str, text: &str) -> &Self {
        let file = format!("tests/scenarios/{name}.yaml");
        self.write(&file, &text.replace("GADGET", GADGET))
    }

    /// Reads a file, which must exist.
    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        match fs::read_to_string(self.path(file)) {
            Ok(text) => text,
            Err(error) => panic!("cannot read {file}: {error}"),
        }
    }

    /// Replaces each `from` in a file, which must hold at least one.
    #[track_caller]
    pub fn edit(&self, file: &str, from: &str, to: &str) -> &Self {
        let text = self.read(file);
        assert!(text.contains(from), "{file} lacks {from}");
        self.write(file, &text.replace(from, to))
    }

    /// Appends lines to the config.
    pub fn configure(&self, lines: &str) -> &Self {
        let config = self.read("admitkit.yaml");
        self.write("admitkit.yaml", &format!("{config}{lines}\n"))
    }

    /// Copies a file or a folder from [`EXAMPLES`] into the project.
    pub fn copy(&self, example: &str, to: &str) -> &Self {
        let source = Path::new(EXAMPLES).join(example);
        if source.is_file() {
            return self.write(to, &fs::read_to_string(source).unwrap());
        }
        for entry in WalkDir::new(&source) {
            let file = entry.unwrap().into_path();
            if file.is_file() {
                let copy = Path::new(to).join(file.strip_prefix(&source).unwrap());
                self.write(copy.to_str().unwrap(), &fs::read_to_string(file).unwrap());
            }
        }
        self
    }

    /// Reads a scenario's stored snapshot, without its header.
    #[track_caller]
    pub fn snapshot(&self, name: &str) -> String {
        let text = self.read(&format!("snapshots/{name}.snap"));
        let body = text.splitn(3, "---\n").last().unwrap();
        body.to_owned()
    }

    /// Prepares the CLI to run in the project, as it would on a developer's machine.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(ADMITKIT);
        command
            .args(arguments)
            .current_dir(self.folder.path())
            .env("TMPDIR", self.path(TEMPORARY_FOLDER))
            .env("RUST_BACKTRACE", "0")
            .stdin(Stdio::null());
        for variable in AMBIENT_VARIABLES {
            command.env_remove(variable);
        }
        command
    }

    /// Runs the CLI to its end.
    pub fn run(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    /// Runs the CLI to its end, with one environment variable set.
    pub fn run_with(&self, variable: &str, value: impl AsRef<OsStr>, arguments: &[&str]) -> Output {
        Output::of(self.command(arguments).env(variable, value))
    }

    /// Names what runs have left behind: their folders, and processes that work in the project.
    pub fn leftovers(&self) -> Vec<String> {
        let mut leftovers = Vec::new();
        for entry in fs::read_dir(self.path(TEMPORARY_FOLDER)).unwrap() {
            leftovers.push(entry.unwrap().path().display().to_string());
        }
        leftovers.extend(self.processes().into_iter().map(|(_, name)| name));
        leftovers
    }

    /// Lists the id and the name of each process that works in the project. Only Linux tells them.
    pub fn processes(&self) -> Vec<(Pid, String)> {
        let Ok(entries) = fs::read_dir("/proc") else {
            return Vec::new();
        };
        entries
            .flatten()
            .filter_map(|entry| self.process_at(&entry.path()))
            .collect()
    }

    /// Reads one entry of `/proc`. It may be no process, someone else's, or one that has ended.
    fn process_at(&self, entry: &Path) -> Option<(Pid, String)> {
        let id = entry.file_name()?.to_str()?.parse().ok()?;
        let working_folder = fs::read_link(entry.join("cwd")).ok()?;
        if !working_folder.starts_with(self.folder.path()) {
            return None;
        }
        let name = fs::read_to_string(entry.join("comm")).ok()?;
        Some((Pid::from_raw(id)?, name.trim().to_owned()))
    }

    /// Waits until nothing is left behind. After SIGKILL, other processes do the cleaning up.
    #[track_caller]
    pub fn becomes_clean(&self) {
        let start = Instant::now();
        loop {
            let leftovers = self.leftovers();
            if leftovers.is_empty() {
                return;
            }
            assert!(
                start.elapsed() < CLEAN_UP_LIMIT,
                "left behind: {leftovers:?}"
            );
            std::thread::yield_now();
        }
    }
}

/// Gives `PATH` with the kubectl that `exec` provides in its first folder.
pub fn path_with_kubectl() -> String {
    // Asking starts a control plane, so all tests share one answer.
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let output = Project::bare().run(&["exec", "sh", "-c", r#"echo "$PATH""#]);
        output.exits(0).text.lines().next().unwrap().to_owned()
    });
    PATH.clone()
}
