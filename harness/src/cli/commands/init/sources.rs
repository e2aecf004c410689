//! Finds where the manifests come from, by rendering the likeliest places one after another.

use std::{env, path::Path};

use serde_json::Value;

use super::{
    plain,
    tree::{Tree, depth, has_word, is_aside},
};
use crate::{
    cli::report::warn,
    host::manifest_command,
    k8s::object::Fields,
    project::{
        Project,
        config::{Config, ManifestCommand, ManifestSource, WebhookConfig},
        source::{OneOrMany, Place, Problem, Problems, Text, TextOr},
    },
};

/// Each try takes up to a second, and a repository may have hundreds of overlays or charts.
const MOST_TRIES_OF_A_KIND: usize = 4;

/// A possible value of `manifests:`.
struct Candidate {
    /// What to call it in a message.
    name: String,
    sources: Vec<ManifestSource>,
}

/// Gives the project that the best candidate makes. Its config has no real `webhooks:` yet.
pub fn choose(tree: &Tree) -> Result<Project, Problem> {
    let mut candidates = kustomizations(tree);
    candidates.extend(charts(tree));
    let files = plain::choose(tree);
    if !files.is_empty() {
        candidates.push(Candidate {
            name: "the plain manifests".to_owned(),
            sources: files.into_iter().map(TextOr::Short).collect(),
        });
    }

    let mut without_workload = None;
    for candidate in candidates {
        match load(tree, candidate.sources) {
            Ok(project) if !has_admission(&project) => {}
            Ok(project) if needs_server(&project) && workloads(&project).is_empty() => {
                without_workload.get_or_insert(project);
            }
            Ok(project) => return Ok(project),
            Err(problems) => {
                let reason = problems.listed().first().map_or("", |first| &first.message);
                warn("Passed over", format_args!("{}: {reason}", candidate.name));
            }
        }
    }
    without_workload.ok_or_else(|| {
        Place::named(tree.root.display().to_string())
            .problem("found no webhook registration or admission policy that can be read")
            .help(
                "run this above your manifests, kustomization or Helm chart; \
                 if a script makes them, run that first",
            )
    })
}

fn load(tree: &Tree, sources: Vec<ManifestSource>) -> Result<Project, Problems> {
    // Each hook must have a server, and this entry stands for them all.
    let any_server = WebhookConfig {
        in_process: true,
        ..WebhookConfig::default()
    };
    let config = Config {
        root: tree.root.clone(),
        manifests: OneOrMany(sources),
        webhooks: vec![any_server],
        ..Config::default()
    };
    let mut problems = Problems::default();
    let project = Project::new(config, manifest_command::print, &mut problems);
    problems.or(project)
}

/// Lists the kustomizations that nothing else builds on, the likeliest first.
fn kustomizations(tree: &Tree) -> Vec<Candidate> {
    let mut folders: Vec<_> = tree.kustomizations.iter().collect();
    folders.retain(|folder| is_kubebuilders(folder) || !tree.bases.contains(*folder));
    folders.retain(|folder| !is_aside(folder));
    folders.sort_by_key(|folder| {
        (
            !is_kubebuilders(folder),
            !has_word(folder, &["default"]),
            depth(folder),
        )
    });
    // Most people have kubectl, which holds a kustomize that is a little older.
    let [program, verb] = if is_on_path("kubectl") && !is_on_path("kustomize") {
        ["kubectl", "kustomize"]
    } else {
        ["kustomize", "build"]
    };
    let likeliest = folders.into_iter().take(MOST_TRIES_OF_A_KIND);
    likeliest
        .map(|folder| command(&[program, verb, &argument(folder)]))
        .collect()
}

fn is_kubebuilders(folder: &Path) -> bool {
    folder.ends_with("config/default")
}

/// Lists the charts, the nearest first.
fn charts(tree: &Tree) -> Vec<Candidate> {
    let mut folders = tree.charts();
    folders.sort_by_key(|folder| (is_aside(folder), depth(folder)));
    let mut candidates = Vec::new();
    for folder in folders.iter().take(MOST_TRIES_OF_A_KIND) {
        // Helm takes a path without a leading dot for the name of a repository's chart.
        let chart = Path::new(".").join(folder).display().to_string();
        candidates.push(command(&[
            "helm",
            "template",
            "test",
            &chart,
            "--include-crds",
        ]));
    }
    candidates
}

/// Writes a folder so that no program takes it for an option.
fn argument(folder: &Path) -> String {
    let path = folder.display().to_string();
    if path.is_empty() || path.starts_with('-') {
        format!("./{path}")
    } else {
        path
    }
}

fn command(words: &[&str]) -> Candidate {
    let command = words.iter().map(|word| Text((*word).to_owned())).collect();
    Candidate {
        name: format!("`{}`", words.join(" ")),
        sources: vec![TextOr::Long(ManifestCommand { command })],
    }
}

fn is_on_path(program: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| folder.join(program).is_file())
}

fn has_admission(project: &Project) -> bool {
    needs_server(project) || !project.manifests.policies.is_empty()
}

/// Tells whether the manifests declare a hook, or let their server register one.
pub fn needs_server(project: &Project) -> bool {
    let has_policies = !project.manifests.policies.is_empty();
    !project.hooks.is_empty() || (!has_policies && project.manifests.objects().any(lets_register))
}

/// Tells whether an object is a role that names the right to create registrations.
pub fn lets_register(object: &Value) -> bool {
    object.kind() == "ClusterRole"
        && object.items("/rules").iter().any(|rule| {
            rule.texts("/resources")
                .any(|name| name.ends_with("webhookconfigurations"))
                && rule
                    .texts("/verbs")
                    .any(|verb| verb == "create" || verb == "*")
        })
}

/// Lists the objects that may run a server.
pub fn workloads(project: &Project) -> Vec<&Value> {
    let skipped = project
        .manifests
        .skipped
        .iter()
        .map(|document| &document.value);
    skipped.filter(|object| is_workload(object)).collect()
}

/// Tells whether an object keeps Pods running.
pub fn is_workload(object: &Value) -> bool {
    ["Deployment", "StatefulSet", "DaemonSet"].contains(&object.kind())
}
