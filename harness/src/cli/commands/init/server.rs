//! Works out the entries of `webhooks:`.

use std::fmt;

use super::{
    flags, image,
    program::{self, Program},
    sources::workloads,
    tree::Tree,
};
use crate::{
    k8s::object::Fields,
    project::{Project, source::Place, workload::Workload},
};

/// controller-runtime listens here unless it is told otherwise.
const CONTROLLER_RUNTIME_PORT: u16 = 9443;
/// Only root may listen below this.
const FIRST_UNPRIVILEGED_PORT: u16 = 1024;

/// One entry of `webhooks:`. An empty or absent field is not written.
#[derive(Default)]
pub struct Server {
    pub from: Option<String>,
    pub container: Option<String>,
    pub build: Vec<String>,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub port: Option<u16>,
    /// It runs reconcilers too, which would change the scenarios' objects at times of their own.
    pub has_reconcilers: bool,
    pub doubts: Vec<Doubt>,
}

/// Something about an entry that the repository does not tell.
#[derive(Clone)]
pub enum Doubt {
    /// No source of a program was found.
    NoProgram,
    /// Nor was one here, but the container's image can be run.
    OnlyImage,
    /// These other programs may as well be the server.
    Rivals(Vec<String>),
    NoPort,
    NoCertificate,
    PrivilegedPort(u16),
}

/// The container of a workload that serves hooks.
struct Serving {
    from: String,
    workload: Workload,
}

/// Gives an entry for each workload that serves hooks, or one for a server without a workload.
pub fn entries(tree: &Tree, project: &Project) -> Vec<Server> {
    let serving = serving_workloads(project);
    let mut servers = Vec::new();
    for (index, one) in serving.iter().enumerate() {
        let binary = match index {
            0 => "webhook".to_owned(),
            _ => format!("webhook-{}", index + 1),
        };
        servers.push(Server::in_pod(one, tree, &binary));
    }
    if servers.is_empty() {
        servers.push(Server::by_itself(tree));
    }
    servers
}

/// Lists the workloads behind the hooks' Services. If no Service leads to one, the only one counts.
fn serving_workloads(project: &Project) -> Vec<Serving> {
    let objects = workloads(project);
    let mut candidates = Vec::new();
    for object in &objects {
        let title = object.title();
        let is_unique = objects
            .iter()
            .filter(|other| other.title() == title)
            .count()
            == 1;
        let from = match object.namespace() {
            _ if is_unique => title,
            "" => format!("default/{title}"),
            namespace => format!("{namespace}/{title}"),
        };
        let containers = object.items("/spec/template/spec/containers");
        let names = containers.iter().map(|container| container.text("/name"));
        let found = names.filter_map(|name| {
            Workload::find(&from, Some(name), &project.manifests, &Place::default()).ok()
        });
        if let Some(workload) = found.min_by_key(unlikelihood) {
            candidates.push(Serving { from, workload });
        }
    }
    if candidates.len() == 1 {
        return candidates;
    }
    let hooks_services = project
        .hooks
        .iter()
        .filter_map(|hook| hook.target.service.as_ref());
    let mut unserved: Vec<_> = hooks_services
        .map(|(space, name)| format!("{space}/{name}"))
        .collect();
    candidates.retain(|candidate| {
        let before = unserved.len();
        unserved.retain(|service| !candidate.workload.services.contains(service));
        unserved.len() < before
    });
    candidates
}

/// Ranks a Pod's containers: the server declares the hooks' port, and is no proxy for metrics.
fn unlikelihood(workload: &Workload) -> (bool, bool) {
    let mut declared = workload.container.ports.iter().flatten();
    let has_port = declared.any(|port| Some(port.container_port) == workload.port.map(i32::from));
    (!has_port, workload.container.name.contains("proxy"))
}

/// Lists the names that the server's package may have, the most telling first.
fn hints(Serving { from, workload }: &Serving) -> Vec<String> {
    let container = &workload.container;
    let executable = container.command.iter().flatten().next();
    let paths = [
        executable,
        container.image.as_ref(),
        Some(from),
        Some(&container.name),
    ];
    let last_parts = paths
        .into_iter()
        .flatten()
        .filter_map(|path| path.rsplit('/').next());
    let without_tags = last_parts.filter_map(|part| part.split([':', '@']).next());
    without_tags.map(str::to_owned).collect()
}

impl Server {
    /// Makes the entry of a server that gets its flags, files and port from its workload.
    fn in_pod(serving: &Serving, tree: &Tree, binary: &str) -> Self {
        let Workload {
            pod,
            container,
            port,
            ..
        } = &serving.workload;
        let mut server = Self {
            from: Some(serving.from.clone()),
            container: (pod.containers.len() > 1).then(|| container.name.clone()),
            ..Self::default()
        };
        let source = server.add_program(tree, &hints(serving), binary);
        if !server.build.is_empty() {
            server.command.extend(image::subcommand(container));
        } else if let Some(command) = image::script_command(tree, container) {
            // This is no guess, so it has no rivals.
            server.command = command;
            server.doubts.clear();
        } else if source.is_none() {
            server.doubts.push(Doubt::OnlyImage);
        }
        let source = source.unwrap_or_default();
        if port.is_some_and(|port| port >= FIRST_UNPRIVILEGED_PORT) {
            return server;
        }
        match (flags::port(&source), port) {
            (Some(flag), _) => server.args.push(flag),
            (None, Some(port)) => server.doubts.push(Doubt::PrivilegedPort(*port)),
            (None, None) => server.assume_port(&source),
        }
        server
    }

    /// Makes the entry of a server that has to be told everything by flags.
    fn by_itself(tree: &Tree) -> Self {
        let mut server = Self::default();
        let Some(source) = server.add_program(tree, &[], "webhook") else {
            server.doubts.push(Doubt::NoProgram);
            return server;
        };
        match flags::port(&source) {
            Some(flag) => server.command.push(flag),
            None => server.assume_port(&source),
        }
        let certificates = flags::certificates(&source);
        // The certificate is also put where controller-runtime looks by default.
        if certificates.is_empty() && !uses_controller_runtime(&source) {
            server.doubts.push(Doubt::NoCertificate);
        }
        server.command.extend(certificates);
        server.command.extend(flags::other_ports(&source));
        server
    }

    /// Fills in `build` and `command`, and gives the program's source.
    fn add_program(&mut self, tree: &Tree, hints: &[String], binary: &str) -> Option<String> {
        let choice = program::find(tree, hints, binary)?;
        if !choice.rivals.is_empty() {
            self.doubts.push(Doubt::Rivals(choice.rivals));
        }
        let Program {
            build,
            command,
            source,
            ..
        } = choice.program;
        self.build = build;
        self.command = command;
        self.has_reconcilers = source.contains("Reconciler") || source.contains("SetupWithManager");
        Some(source)
    }

    fn assume_port(&mut self, source: &str) {
        if uses_controller_runtime(source) {
            self.port = Some(CONTROLLER_RUNTIME_PORT);
        } else {
            self.doubts.push(Doubt::NoPort);
        }
    }
}

fn uses_controller_runtime(source: &str) -> bool {
    source.contains("sigs.k8s.io/controller-runtime")
}

impl Doubt {
    /// Tells whether the user must add something, or only look.
    pub fn label(&self) -> &'static str {
        match self {
            Self::NoProgram | Self::NoPort | Self::NoCertificate => "Fill in",
            Self::OnlyImage | Self::Rivals(_) | Self::PrivilegedPort(_) => "Check",
        }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoProgram => f.write_str(
                "the `command` that starts your server, with {port}, {certFile} and {keyFile}",
            ),
            Self::OnlyImage => f.write_str(
                "no source was found, so Docker runs the image; a `command` runs your own build",
            ),
            Self::Rivals(names) => write!(f, "the server may as well be {}", names.join(" or ")),
            Self::NoPort => f.write_str("the server's port: pass it {port}, or state its `port:`"),
            Self::NoCertificate => f.write_str(
                "the server's certificate: pass it {certFile} and {keyFile}, or {certDir}",
            ),
            Self::PrivilegedPort(port) => {
                write!(
                    f,
                    "port {port} may need root; pass {{port}} if the server takes another"
                )
            }
        }
    }
}
