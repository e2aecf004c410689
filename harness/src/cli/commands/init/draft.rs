//! The text of a new `admitkit.yaml`. It is written line by line, since it has comments.

use super::{
    server::{self, Doubt, Server},
    sources::needs_server,
    tree::Tree,
};
use crate::{
    k8s::yaml::scalar,
    project::{Project, config::Config, source::TextOr},
};

/// All that goes into the config.
pub struct Draft<'a> {
    /// The version and the manifests are taken from this.
    config: &'a Config,
    servers: Vec<Server>,
}

impl<'a> Draft<'a> {
    /// Adds the servers to a project whose manifests are chosen.
    pub fn new(tree: &Tree, project: &'a Project) -> Self {
        let servers = if needs_server(project) {
            server::entries(tree, project)
        } else {
            Vec::new()
        };
        Self {
            config: &project.config,
            servers,
        }
    }

    /// Lists what the user has to look at.
    pub fn doubts(&self) -> Vec<Doubt> {
        self.servers
            .iter()
            .flat_map(|server| server.doubts.clone())
            .collect()
    }

    /// Gives the file's text.
    pub fn text(&self) -> String {
        let mut lines = vec![format!("kubernetes: \"{}\"", self.config.kubernetes)];
        lines.push("manifests:".to_owned());
        for source in &self.config.manifests.0 {
            lines.push(match source {
                TextOr::Short(path) => format!("  - {}", scalar(&path.to_string_lossy())),
                TextOr::Long(printer) => {
                    let words = printer.command.iter().map(|word| &word.0);
                    format!("  - command: {}", list(words))
                }
            });
        }
        if !self.servers.is_empty() {
            lines.push("webhooks:".to_owned());
        }
        for server in &self.servers {
            for (index, line) in entry(server).into_iter().enumerate() {
                let margin = if index == 0 { "  - " } else { "    " };
                lines.push(format!("{margin}{line}"));
            }
        }
        lines.join("\n") + "\n"
    }
}

/// Gives the lines of one entry of `webhooks:`, without their margin.
fn entry(server: &Server) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(from) = &server.from {
        lines.push(format!("from: {}", scalar(from)));
    }
    if let Some(container) = &server.container {
        lines.push(format!("container: {}", scalar(container)));
    }
    if !server.build.is_empty() {
        lines.push(format!("build: {}", list(&server.build)));
    }
    // An empty command is written too, as the place to fill in.
    if !server.command.is_empty() || server.from.is_none() {
        lines.push(format!("command: {}", list(&server.command)));
    }
    if !server.args.is_empty() {
        lines.push(format!("args: {}", list(&server.args)));
    }
    if let Some(port) = server.port {
        lines.push(format!("port: {port}"));
    }
    if server.has_reconcilers {
        lines.push("writes: false # keeps its reconcilers off the scenarios' objects".to_owned());
    }
    for doubt in &server.doubts {
        // A file's name may hold a line break, which would end the comment.
        let text = doubt.to_string().replace(char::is_control, " ");
        lines.push(format!("# {}: {text}.", doubt.label()));
    }
    lines
}

/// Writes words as a YAML list on one line.
fn list<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    let items: Vec<_> = words.into_iter().map(|word| item(word)).collect();
    format!("[{}]", items.join(", "))
}

/// Writes a word of a command, with quotes only where a list needs them.
fn item(word: &str) -> String {
    let is_tame = word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c));
    // YAML takes no option and no path from `.` for a number or a boolean.
    let is_option = word.starts_with('-') && word.ends_with(char::is_alphabetic);
    let is_path = word == "." || word.starts_with("./") || word.starts_with("../");
    if is_tame && (is_option || is_path || scalar(word) == word) {
        word.to_owned()
    } else {
        serde_json::Value::from(word).to_string()
    }
}
