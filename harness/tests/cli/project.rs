//! A temporary project, and runs of the CLI in it.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    sync::LazyLock,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};

pub const ADMITKIT: &str = env!("CARGO_BIN_EXE_admitkit");
pub const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples");
pub const GADGET: &str =
    "{apiVersion: example.com/v1, kind: Gadget, metadata: {name: a}, spec: {}}";

/// Builds the example webhook, in the way that its own config does.
static WEBHOOK: LazyLock<String> = LazyLock::new(|| {
    let mut command = Command::new(ADMITKIT);
    Output::of(
        command
            .args(["exec", "true"])
            .current_dir(format!("{EXAMPLES}/gadget")),
    )
    .exits(0);
    format!("{EXAMPLES}/../../target/debug/examples/gadget")
});

pub struct Project(tempfile::TempDir);

pub struct Output {
    code: Option<i32>,
    pub text: String,
}

pub struct Running {
    pub child: Child,
    lines: std::io::Lines<BufReader<ChildStdout>>,
}

impl Project {
    pub fn empty() -> Self {
        // Awkward on purpose, and short enough to be used as TMPDIR.
        let project = Self(
            tempfile::Builder::new()
                .prefix("é 'p")
                .tempdir_in("/tmp")
                .unwrap(),
        );
        fs::create_dir(project.path(".tmp")).unwrap();
        project
    }

    /// With no webhook and no manifests.
    pub fn bare() -> Self {
        let project = Self::empty();
        project.write("admitkit.yaml", "");
        project
    }

    /// With the example webhook for Gadgets, and no scenarios.
    pub fn gadget() -> Self {
        let project = Self::empty();
        project.copy("gadget/deploy", "deploy");
        let webhook = format!(
            "  - command: [{:?}, \"{{port}}\", \"{{certDir}}\"]\n    serviceAccount: gadgets/webhook\n",
            *WEBHOOK
        );
        project.write(
            "admitkit.yaml",
            &format!("manifests: [deploy]\nwebhooks:\n{webhook}"),
        );
        project
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn write(&self, file: &str, text: &str) -> &Self {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
        self
    }

    pub fn scenario(&self, name: &str, text: &str) -> &Self {
        self.write(
            &format!("tests/scenarios/{name}.yaml"),
            &text.replace("GADGET", GADGET),
        )
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    #[track_caller]
    pub fn edit(&self, file: &str, from: &str, to: &str) -> &Self {
        assert!(self.read(file).contains(from), "{file} lacks {from}");
        self.write(file, &self.read(file).replace(from, to))
    }

    pub fn configure(&self, lines: &str) -> &Self {
        self.write(
            "admitkit.yaml",
            &format!("{}{lines}\n", self.read("admitkit.yaml")),
        )
    }

    pub fn copy(&self, example: &str, to: &str) -> &Self {
        let from = Path::new(EXAMPLES).join(example);
        for entry in walkdir::WalkDir::new(&from)
            .into_iter()
            .flatten()
            .filter(|entry| entry.path().is_file())
        {
            let file = Path::new(to)
                .join(entry.path().strip_prefix(&from).unwrap())
                .components()
                .collect::<PathBuf>();
            self.write(
                file.to_str().unwrap(),
                &fs::read_to_string(entry.path()).unwrap(),
            );
        }
        self
    }

    /// A snapshot without its header.
    pub fn snapshot(&self, name: &str) -> String {
        self.read(&format!("snapshots/{name}.snap"))
            .splitn(3, "---\n")
            .last()
            .unwrap()
            .to_owned()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(ADMITKIT);
        command
            .args(arguments)
            .current_dir(self.0.path())
            .env("TMPDIR", self.path(".tmp"))
            .stdin(Stdio::null());
        command
            .env_remove("CI")
            .env_remove("GITHUB_ACTIONS")
            .env_remove("GITHUB_WORKSPACE")
            .env("RUST_BACKTRACE", "0");
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    pub fn run_with(
        &self,
        variable: &str,
        value: impl AsRef<std::ffi::OsStr>,
        arguments: &[&str],
    ) -> Output {
        Output::of(self.command(arguments).env(variable, value))
    }

    /// The runs' folders, and the processes that work in the project.
    pub fn leftovers(&self) -> Vec<String> {
        let folders = fs::read_dir(self.path(".tmp"))
            .unwrap()
            .map(|entry| entry.unwrap().path().display().to_string());
        folders
            .chain(self.processes().into_iter().map(|(_, name)| name))
            .collect()
    }

    pub fn processes(&self) -> Vec<(Pid, String)> {
        let process = |entry: fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            fs::read_link(entry.path().join("cwd"))
                .ok()
                .filter(|cwd| cwd.starts_with(self.0.path()))?;
            Some((
                pid,
                fs::read_to_string(entry.path().join("comm"))
                    .ok()?
                    .trim()
                    .to_owned(),
            ))
        };
        fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(process)
            .collect()
    }

    /// After SIGKILL, others clean up.
    #[track_caller]
    pub fn becomes_clean(&self) {
        let start = Instant::now();
        while !self.leftovers().is_empty() {
            assert!(
                start.elapsed() < Duration::from_secs(20),
                "left behind: {:?}",
                self.leftovers()
            );
            std::thread::yield_now();
        }
    }
}

/// `PATH` with the kubectl that `exec` provides.
pub fn path_with_kubectl() -> String {
    Project::bare()
        .run(&["exec", "sh", "-c", "echo \"$PATH\""])
        .exits(0)
        .text
        .lines()
        .next()
        .unwrap()
        .to_owned()
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code(),
            text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{}", self.text);
        self
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(
            self.text.contains(text),
            "{text:?} is not in:\n{}",
            self.text
        );
        self
    }

    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        assert!(!self.text.contains(text), "{text:?} is in:\n{}", self.text);
        self
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Self {
            lines: BufReader::new(child.stdout.take().unwrap()).lines(),
            child,
        }
    }

    /// The output up to and with the next line that has `text`.
    #[track_caller]
    pub fn until(&mut self, text: &str) -> Output {
        let mut seen = String::new();
        while !seen.contains(text) {
            let Some(line) = self.lines.next() else {
                panic!("it ended without {text:?}:\n{seen}{}", self.finish().text)
            };
            seen = seen + &line.unwrap() + "\n";
        }
        Output {
            code: None,
            text: seen,
        }
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for its end, and gives its exit code and standard error.
    pub fn finish(&mut self) -> Output {
        // Waiting would close its input, which some tests use to end it.
        let _input = self.child.stdin.take();
        let code = self.child.wait().unwrap().code();
        Output {
            code,
            text: self
                .child
                .stderr
                .take()
                .map(|errors| std::io::read_to_string(errors).unwrap())
                .unwrap_or_default(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
