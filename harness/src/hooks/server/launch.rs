//! Puts together the command that starts a replica: as a process, in a sandbox, or as a container.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use tokio::process::Command;

use super::{
    Error,
    container::Container,
    placeholders::Placeholders,
    pod::{Mount, Pod, Variables, expand},
    sandbox::{self, Sandbox},
};
use crate::{
    host::process::{Janitor, program_path},
    project::{
        config::{Profile, WebhookConfig},
        source::Text,
    },
};

/// A daemon leaves its process group, but keeps the `TMPDIR` that only this replica has. Without
/// /proc none is found.
const KILL_DAEMONS: &str = r#"for _ in 1 2 3 4 5; do
  kill -9 $(grep -lzxF "TMPDIR=$1" /proc/[0-9]*/environ | cut -d/ -f3) || exit
done"#;
/// With these, a client looks for its cluster there and not in `KUBECONFIG`.
const HOST_VARIABLE: &str = "KUBERNETES_SERVICE_HOST";
const PORT_VARIABLE: &str = "KUBERNETES_SERVICE_PORT";
/// Under `cargo run` and `cargo test` these describe the calling package. Build scripts watch them,
/// so a nested cargo would rebuild what the outer one has just built, and the outer one again.
const CARGO_VARIABLES: [&str; 3] = ["CARGO_MANIFEST_", "CARGO_PKG_", "OUT_DIR"];

/// All that decides how a replica is started.
pub struct Recipe<'a> {
    pub entry: &'a WebhookConfig,
    pub profile: &'a Profile,
    /// The project's folder.
    pub root: &'a Path,
    pub placeholders: &'a Placeholders,
    pub pod: Option<&'a Pod>,
    /// The port of its way to the API server.
    pub api_port: u16,
}

pub struct Launch {
    pub command: Command,
    /// This removes what outlives the command's process group.
    pub janitor: Janitor,
    /// Which of its Pod's paths it lacks, and why.
    pub shortfall: Option<String>,
}

impl Recipe<'_> {
    pub async fn launch(&self) -> Result<Launch, Error> {
        self.placeholders.copy_files(self.entry, self.root)?;
        match self.pod {
            Some(pod) if self.entry.command.is_empty() => self.as_container(pod).await,
            Some(pod) => self.as_pod(pod).await,
            None => {
                let mut words = self.fill(&self.entry.command)?;
                words.extend(self.own_arguments()?);
                Ok(self.as_process(Vec::new(), &words, self.own_variables()?)?)
            }
        }
    }

    /// A file whose presence tells a container's janitor that the container has been created.
    pub fn started_mark(placeholders: &Placeholders) -> PathBuf {
        placeholders.folder.join("started")
    }

    fn fill(&self, words: &[Text]) -> io::Result<Vec<String>> {
        let filled = words
            .iter()
            .map(|word| self.placeholders.reserve_and_fill(&word.0));
        filled.collect()
    }

    fn own_arguments(&self) -> io::Result<Vec<String>> {
        Ok([self.fill(&self.entry.args)?, self.fill(&self.profile.args)?].concat())
    }

    fn own_variables(&self) -> io::Result<Variables> {
        let mut variables = Variables::new();
        for (name, value) in self.entry.env.iter().chain(&self.profile.env) {
            variables.insert(name.clone(), self.placeholders.reserve_and_fill(&value.0)?);
        }
        Ok(variables)
    }

    /// Tells an in-cluster client where the API server is, if it will find its account's files.
    fn add_cluster_variables(&self, pod: &Pod, variables: &mut Variables) {
        if pod.has_account() {
            let port = self.api_port.to_string();
            variables
                .entry(HOST_VARIABLE.into())
                .or_insert("127.0.0.1".into());
            variables.entry(PORT_VARIABLE.into()).or_insert(port);
        }
    }

    /// Runs `words` after `prefix`, which may be empty.
    fn as_process(
        &self,
        prefix: Vec<OsString>,
        words: &[String],
        variables: Variables,
    ) -> io::Result<Launch> {
        let temp_dir = self.placeholders.temp_dir();
        let mut command = command(self.root, prefix, words);
        command
            // In a CI job that runs in a Pod, these would lead to that Pod's cluster.
            .env_remove(HOST_VARIABLE)
            .env_remove(PORT_VARIABLE)
            .env("KUBECONFIG", &self.placeholders.kubeconfig)
            .env("TMPDIR", &temp_dir)
            // Python would hold back what it prints to a file, and a failed step would show none.
            .env("PYTHONUNBUFFERED", "1")
            .envs(no_proxy())
            .envs(variables);
        Ok(Launch {
            command,
            janitor: Janitor::new(KILL_DAEMONS, &[temp_dir.as_os_str()])?,
            shortfall: None,
        })
    }

    async fn as_pod(&self, pod: &Pod) -> Result<Launch, Error> {
        let mut variables = pod.variables(self.own_variables()?).await?;
        let mut arguments: Vec<_> = pod
            .arguments()
            .map(|word| expand(word, &variables))
            .collect();
        let (prefix, shortfall) = match self.sandbox(&pod.mounts).await? {
            Ok(sandbox) => {
                self.add_cluster_variables(pod, &mut variables);
                (sandbox.prefix(), None)
            }
            Err(reason) => {
                for text in arguments.iter_mut().chain(variables.values_mut()) {
                    *text = sandbox::relocate(text, &pod.mounts);
                }
                (Vec::new(), shortfall(&pod.mounts, &reason))
            }
        };
        let words = [
            self.fill(&self.entry.command)?,
            arguments,
            self.own_arguments()?,
        ]
        .concat();
        Ok(Launch {
            shortfall,
            ..self.as_process(prefix, &words, variables)?
        })
    }

    /// A new sandbox with these mounts, or the reason why this machine allows none.
    async fn sandbox(&self, mounts: &[Mount]) -> io::Result<Result<Sandbox, String>> {
        let root = self.placeholders.folder.join("root");
        if root.exists() {
            fs::remove_dir_all(&root)?;
        }
        // /tmp is the server's `TMPDIR`, and the real one holds the run's own folder.
        let mounts: Vec<_> = mounts
            .iter()
            .filter(|m| m.target != Path::new("/tmp"))
            .cloned()
            .collect();
        let sandbox = Sandbox::build(root, self.root, &mounts)?;
        Ok(sandbox.check().await.map(|()| sandbox))
    }

    async fn as_container(&self, pod: &Pod) -> Result<Launch, Error> {
        let container = &pod.workload.container;
        let mut variables = pod.variables(self.own_variables()?).await?;
        self.add_cluster_variables(pod, &mut variables);
        let mut command = container.command.iter().flatten();
        let entry_point = command.next().map(|word| expand(word, &variables));
        let rest = command.chain(container.args.iter().flatten());
        let mut arguments: Vec<_> = rest.map(|word| expand(word, &variables)).collect();
        arguments.extend(self.own_arguments()?);

        // The placeholders' paths must mean the same in the container.
        let paths = self.placeholders;
        let shared = [paths.cert_dir(), paths.files_dir(), paths.volumes_dir()];
        let shared = shared
            .into_iter()
            .filter(|path| path.exists())
            .map(|path| Mount {
                source: path.clone(),
                target: path,
                is_scratch: false,
            });
        let image = self.entry.image.as_ref().or(container.image.as_ref());
        let container = Container {
            workload: &pod.workload,
            image: image.map_or("", String::as_str),
            entry_point,
            arguments,
            variables,
            mounts: shared.chain(pod.mounts.iter().cloned()).collect(),
        };
        let (command, janitor) = container.command(&paths.folder, &Self::started_mark(paths))?;
        Ok(Launch {
            command,
            janitor,
            shortfall: None,
        })
    }
}

fn shortfall(mounts: &[Mount], reason: &str) -> Option<String> {
    let paths: Vec<_> = mounts
        .iter()
        .map(|mount| mount.target.to_string_lossy())
        .collect();
    (!paths.is_empty()).then(|| {
        format!(
            "it ran without {}, since this machine allows no mount namespace ({reason}); pass it \
             {{volume:NAME}} and {{kubeconfig}} in their place, or remove `command` to run its \
             image",
            paths.join(", ")
        )
    })
}

/// Links the volumes that are mounted below /tmp into `TMPDIR`, where a server that asks for its
/// temporary folder will look. Unless a volume is there, so is the certificate's default folder.
pub fn furnish_temp_dir(placeholders: &Placeholders, mounts: &[Mount]) -> io::Result<()> {
    let temp_dir = placeholders.temp_dir();
    let mut links = Vec::new();
    for mount in mounts {
        if let Ok(rest) = mount.target.strip_prefix("/tmp") {
            links.push((mount.source.clone(), temp_dir.join(rest)));
        }
    }
    links.push((placeholders.cert_dir(), placeholders.default_cert_dir()));
    fs::create_dir_all(&temp_dir)?;
    for (source, link) in links {
        if !link.exists() {
            link.parent().map_or(Ok(()), fs::create_dir_all)?;
            symlink(source, link)?;
        }
    }
    Ok(())
}

/// The command that runs `words`, which are not empty, from the project's folder.
pub fn command(root: &Path, prefix: Vec<OsString>, words: &[String]) -> Command {
    let mut line = prefix;
    line.push(program_path(root, &words[0]).into());
    line.extend(words[1..].iter().map(OsString::from));
    let mut command = Command::new(&line[0]);
    command.args(&line[1..]).current_dir(root);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if CARGO_VARIABLES
            .iter()
            .any(|prefix| text.starts_with(prefix))
        {
            command.env_remove(&name);
        }
    }
    command
}

/// Go never sends loopback through a proxy, but other languages' clients do.
pub fn no_proxy() -> [(&'static str, String); 2] {
    const LOOPBACK: &str = "127.0.0.1,localhost";
    let inherited = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy"));
    let hosts = match inherited {
        Ok(hosts) if !hosts.is_empty() => format!("{hosts},{LOOPBACK}"),
        _ => LOOPBACK.to_owned(),
    };
    ["NO_PROXY", "no_proxy"].map(|name| (name, hosts.clone()))
}
