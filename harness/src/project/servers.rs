//! Completes each entry of `webhooks:` from the manifests and its files, and checks the result.

use std::{fs, path::Path, sync::Arc};

use super::{
    config::{Config, WebhookConfig, placeholder},
    manifests::Manifests,
    source::{Place, Problem, Problems},
    workload::Workload,
};

/// Gives each entry what its `from` implies, where the entry says nothing itself.
pub fn complete(config: &mut Config, manifests: &Manifests, problems: &mut Problems) {
    let is_one_of_several = config.webhooks.len() > 1;
    for (index, entry) in config.webhooks.iter_mut().enumerate() {
        let place = config.place.at("webhooks").at(index);
        if let Some(from) = &entry.from {
            let found = Workload::find(from, entry.container.as_deref(), manifests, &place);
            let Some(workload) = problems.keep(found) else {
                continue;
            };
            entry.service_account.get_or_insert(workload.account());
            if is_one_of_several && entry.service.0.is_empty() {
                entry.service.0.clone_from(&workload.services);
            }
            entry.workload = Some(Arc::new(workload));
        }

        for (key, text) in entry.templates() {
            problems.keep(entry.check_placeholders(text, &place.at(key)));
        }
        if let Some(files) = problems.keep(read_files(entry, &config.root, &place)) {
            problems.keep(choose_port(entry, &files, &place));
        }
        for (name, profile) in config.profiles.iter().filter(|_| entry.is_started()) {
            let place = config.place.at("profiles").at(name);
            for text in profile.args.iter().chain(profile.env.values()) {
                problems.keep(entry.check_placeholders(&text.0, &place));
            }
        }
    }
}

/// The content of an entry's `files`.
fn read_files(entry: &WebhookConfig, root: &Path, place: &Place) -> Result<Vec<String>, Problem> {
    let mut texts = Vec::new();
    for (name, path) in &entry.files {
        let place = place.at("files").at(name);
        let is_name = placeholder::words(&format!("{{file:{name}}}")).count() == 1;
        if !is_name || name.starts_with('.') || name.contains(['{', '}']) {
            let problem = place.problem(format!("`{name}` cannot stand in a placeholder"));
            return Err(problem.help("use letters, digits, `-` and `_`"));
        }
        let text = fs::read_to_string(root.join(path))
            .map_err(|error| place.problem(format!("cannot read {}: {error}", path.display())))?;
        entry.check_placeholders(&text, &place)?;
        texts.push(text);
    }
    Ok(texts)
}

/// A server that is not told a port listens where its Pod would.
fn choose_port(entry: &mut WebhookConfig, files: &[String], place: &Place) -> Result<(), Problem> {
    let is_in_files = files.iter().any(|text| placeholder::mentions_port(text));
    let is_told = entry.mentions_port() || is_in_files;
    if entry.is_started() && !is_told && entry.port.is_none() && entry.url.is_none() {
        entry.port = entry.workload.as_ref().and_then(|workload| workload.port);
        if entry.port.is_none() {
            let problem = place
                .at("command")
                .problem("nothing tells which port it listens on");
            return Err(problem.help("pass it {port}, or state its fixed `port:`"));
        }
    }
    if entry.replicas() > 1 && (!is_told || entry.port.is_some()) {
        let problem = place
            .at("replicas")
            .problem("replicas cannot share a fixed port");
        return Err(problem.help("pass {port} to the command, and remove `port:`"));
    }
    Ok(())
}
