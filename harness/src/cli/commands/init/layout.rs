//! Recognises a project: where its manifests and samples are, and how its webhook probably starts.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::{
    config::Version,
    input::{self, Document, Problems},
    manifest,
    object::{Fields, RBAC_GROUP},
    yaml,
};

const DEEPEST: usize = 6;
const NOT_SEARCHED: [&str; 5] = ["vendor", "node_modules", "target", "testdata", "snapshots"];
/// A file in a folder with one of these in its name is an example, whatever it holds.
const SAMPLE_WORDS: [&str; 5] = ["sample", "example", "fixture", "demo", "test"];

#[derive(Default)]
pub struct Layout {
    /// The entries of `manifests:`.
    pub manifests: Vec<Value>,
    pub samples: Vec<(PathBuf, Value)>,
    is_kubebuilder: bool,
    has_hooks: bool,
    /// Relative to the root.
    files: Vec<PathBuf>,
}

fn is_on_path(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).is_file())
}

fn objects(file: &Path) -> Vec<Value> {
    let documents = manifest::objects(
        input::read(file).unwrap_or_default(),
        &mut Problems::default(),
    );
    documents
        .into_iter()
        .map(|Document { value, .. }| value)
        .collect()
}

fn decides(object: &Value) -> bool {
    object.is_registration() || object.is_policy()
}

impl Layout {
    pub fn of(root: &Path) -> Self {
        let is_searched =
            |entry: &ignore::DirEntry| !NOT_SEARCHED.iter().any(|name| entry.file_name() == *name);
        let mut walk = ignore::WalkBuilder::new(root);
        let entries = walk
            .max_depth(Some(DEEPEST))
            .sort_by_file_name(Ord::cmp)
            .filter_entry(is_searched)
            .build()
            .flatten();
        let files = entries
            .filter(|entry| entry.path().is_file())
            .filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()));
        let mut layout = Self {
            files: files.collect(),
            has_hooks: true,
            ..Self::default()
        };

        let is_yaml = |file: &&PathBuf| {
            file.extension()
                .is_some_and(|ending| ending == "yaml" || ending == "yml" || ending == "json")
        };
        let parsed: Vec<_> = layout
            .files
            .iter()
            .filter(is_yaml)
            .map(|file| (file.clone(), objects(&root.join(file))))
            .collect();
        let is_sample = |file: &Path| {
            SAMPLE_WORDS
                .iter()
                .any(|word| file.to_string_lossy().to_lowercase().contains(word))
        };
        let chart = layout
            .files
            .iter()
            .find(|file| file.ends_with("Chart.yaml"))
            .and_then(|file| file.parent());
        let mut used = BTreeSet::new();
        if root.join("config/default/kustomization.yaml").is_file() {
            let command = if is_on_path("kustomize") || !is_on_path("kubectl") {
                ["kustomize", "build"]
            } else {
                ["kubectl", "kustomize"]
            };
            layout
                .manifests
                .push(json!({"command": [command[0], command[1], "config/default"]}));
            layout.is_kubebuilder = true;
        } else if let Some(chart) = chart {
            layout
                .manifests
                .push(json!({"command": ["helm", "template", "test", Path::new(".").join(chart), "--include-crds"]}));
            let templates = layout.files.iter().filter(|file| file.starts_with(chart));
            layout.has_hooks = templates
                .filter_map(|file| fs::read_to_string(root.join(file)).ok())
                .any(|t| t.contains("WebhookConfiguration"));
        } else if parsed.iter().flat_map(|(_, objects)| objects).any(decides) {
            let policies = parsed
                .iter()
                .flat_map(|(_, objects)| objects)
                .filter(|object| object.is_policy());
            let parameters: Vec<_> = policies
                .map(|policy| policy.text("/spec/paramKind/kind"))
                .collect();
            let is_infrastructure = |object: &Value| {
                let is_account = object.group() == RBAC_GROUP
                    || object.kind() == "ServiceAccount"
                    || object.is_namespace();
                decides(object)
                    || object.is_policy_binding()
                    || object.is_crd()
                    || is_account
                    || parameters.contains(&object.kind())
            };
            let only_in_samples = parsed
                .iter()
                .all(|(file, objects)| is_sample(file) || !objects.iter().any(decides));
            let chosen = parsed.iter().filter(|(file, objects)| {
                (only_in_samples || !is_sample(file)) && objects.iter().any(is_infrastructure)
            });
            used = chosen.clone().map(|(file, _)| file.clone()).collect();
            layout.manifests = used.iter().map(|file| json!(file)).collect();
            layout.has_hooks = chosen
                .flat_map(|(_, objects)| objects)
                .any(|object| object.is_registration() || object.converts());
        }
        let is_plain = !used.is_empty();
        let samples = parsed
            .into_iter()
            .filter(|(file, _)| !used.contains(file) && (is_plain || is_sample(file)));
        layout.samples = samples
            .flat_map(|(file, objects)| {
                objects
                    .into_iter()
                    .map(move |object| (file.clone(), object))
            })
            .collect();
        // kubebuilder's own samples are the likeliest to be valid.
        layout
            .samples
            .sort_by_key(|(file, _)| !file.starts_with("config/samples"));
        layout
    }

    fn find(&self, names: &[&str]) -> Option<String> {
        names
            .iter()
            .find_map(|name| self.files.iter().find(|file| *file == Path::new(name)))
            .map(|file| file.display().to_string())
    }

    /// The lines of the entry in `webhooks:`.
    fn webhook(&self, root: &Path) -> Vec<String> {
        let guess = "# A guess: pass {port}, {certFile} and {keyFile} as your server takes them, or state its fixed `port:`.";
        let flags = r#""--port={port}", "--cert={certFile}", "--key={keyFile}""#;
        let main = self.find(&["cmd/main.go", "main.go"]);
        let go = |main: &str| {
            format!(
                "build: [go, build, -o, bin/webhook, {}]",
                if main == "main.go" { "." } else { "./cmd" }
            )
        };
        if let Some(main) = main.as_ref().filter(|_| self.is_kubebuilder) {
            let source = fs::read_to_string(root.join(main)).unwrap_or_default();
            let known = [
                ("webhook-port", "{port}"),
                ("webhook-cert-dir", "{certDir}"),
                ("webhook-cert-path", "{certDir}"),
                ("health-probe-bind-address", "127.0.0.1:{port:health}"),
                ("health-addr", "127.0.0.1:{port:health}"),
                ("metrics-bind-address", "0"),
                ("metrics-addr", "0"),
            ];
            let known = known
                .iter()
                .filter(|(flag, _)| source.contains(&format!("\"{flag}\"")));
            let flags: String = known
                .map(|(flag, value)| [", \"--", flag, "=", value, "\""].concat())
                .collect();
            let port = (!flags.contains("{port}")).then(|| "port: 9443".to_owned());
            let writes =
                "writes: false # keeps its reconcilers from changing the scenarios' objects"
                    .to_owned();
            return [go(main), format!("command: [bin/webhook{flags}]")]
                .into_iter()
                .chain(port)
                .chain([writes])
                .collect();
        }
        let script = |runner: &str, names| {
            self.find(names)
                .map(|file| vec![format!("command: [{runner}, {file}, {flags}]")])
        };
        let lines = (main.map(|main| vec![go(&main), format!("command: [bin/webhook, {flags}]")]))
            .or_else(|| {
                self.find(&["Cargo.toml"]).map(|_| {
                    vec![
                        "build: [cargo, build]".into(),
                        format!("command: [cargo, run, --quiet, --, {flags}]"),
                    ]
                })
            })
            .or_else(|| {
                script(
                    "python3",
                    &[
                        "webhook.py",
                        "main.py",
                        "app.py",
                        "server.py",
                        "injector.py",
                    ],
                )
            })
            .or_else(|| script("node", &["webhook.js", "server.js", "index.js"]));
        let mut lines = lines.unwrap_or(vec![format!("command: [./webhook, {flags}]")]);
        lines.push(guess.into());
        lines
    }

    pub fn config(&self, root: &Path) -> String {
        let mut lines = vec![
            format!("kubernetes: \"{}\"", Version::default()),
            "manifests:".into(),
        ];
        for source in &self.manifests {
            let words: Vec<_> = source
                .texts("/command")
                .map(|word| json!(word).to_string())
                .collect();
            lines.push(
                source
                    .as_str()
                    .map_or(format!("  - command: [{}]", words.join(", ")), |file| {
                        format!("  - {}", yaml::scalar(file))
                    }),
            );
        }
        if self.has_hooks {
            lines.push("webhooks:".into());
            lines.extend(
                self.webhook(root)
                    .iter()
                    .enumerate()
                    .map(|(i, line)| format!("  {} {line}", if i == 0 { '-' } else { ' ' })),
            );
        }
        lines.join("\n") + "\n"
    }
}
