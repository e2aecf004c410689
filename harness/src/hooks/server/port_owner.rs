//! Finds out whose process listens on a port. This reads /proc, so elsewhere nobody is found.

use std::{fs, path::Path};

/// The state of a listening socket in /proc/net/tcp.
const LISTENING: &str = "0A";
/// Container engines publish a container's port through one of these programs.
const FORWARDERS: [&str; 6] = [
    "conmon",
    "docker-proxy",
    "pasta",
    "rootlesskit",
    "rootlessport",
    "slirp4netns",
];

/// A listening socket.
#[derive(Debug, PartialEq, Eq)]
struct Socket {
    user: u32,
    /// What a descriptor of it links to.
    link: String,
}

/// Describes who listens on `port`, if that is not the server whose `TMPDIR` is `temp_dir`.
pub fn stranger(port: u16, temp_dir: &Path) -> Option<String> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(fs::read_to_string);
    let sockets: Vec<_> = tables
        .iter()
        .flatten()
        .flat_map(|table| listening(table, port))
        .collect();
    let holders: Vec<_> = processes()
        .filter(|&process| holds(process, &sockets))
        .collect();
    if holders.iter().any(|&process| is_ours(process, temp_dir)) {
        return None;
    }
    let Some(&process) = holders.first() else {
        // Other users' descriptors are hidden. Root's socket is most likely a container engine's.
        let own = rustix::process::geteuid().as_raw();
        let other = sockets
            .iter()
            .find(|socket| ![0, own].contains(&socket.user))?;
        return Some(format!("a process of user {}", other.user));
    };
    let program = read(process, "comm");
    let is_forwarder = FORWARDERS.iter().any(|name| program.starts_with(name));
    (!is_forwarder).then(|| format!("process {process} ({})", program.trim()))
}

fn listening(table: &str, port: u16) -> Vec<Socket> {
    let suffix = format!(":{port:04X}");
    let mut sockets = Vec::new();
    for line in table.lines() {
        let fields: Vec<_> = line.split_whitespace().collect();
        if let [_, address, _, LISTENING, _, _, _, user, _, inode, ..] = fields[..]
            && address.ends_with(&suffix)
            && let Ok(user) = user.parse()
        {
            let link = format!("socket:[{inode}]");
            sockets.push(Socket { user, link });
        }
    }
    sockets
}

// Processes come and go, and many are hidden, so below an error only means "not this one".

fn processes() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

fn read(process: u32, file: &str) -> String {
    let bytes = fs::read(format!("/proc/{process}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn holds(process: u32, sockets: &[Socket]) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd"));
    let descriptors = descriptors.into_iter().flatten().flatten();
    let mut links = descriptors.flat_map(|descriptor| fs::read_link(descriptor.path()));
    links.any(|link| sockets.iter().any(|socket| link == Path::new(&socket.link)))
}

/// A daemon has left its parents, but keeps its environment.
fn is_ours(process: u32, temp_dir: &Path) -> bool {
    let marker = format!("TMPDIR={}", temp_dir.display());
    let mut ancestors = std::iter::successors(parent(process), |&child| parent(child));
    ancestors.any(|ancestor| ancestor == std::process::id())
        || read(process, "environ")
            .split('\0')
            .any(|variable| variable == marker)
}

fn parent(process: u32) -> Option<u32> {
    let status = read(process, "status");
    let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
    parent.trim().parse().ok()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_listener_that_is_no_child_is_a_stranger() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let found = stranger(port, Path::new("/none")).unwrap();
        assert!(found.starts_with("process "), "{found}");
    }

    #[test]
    fn only_listening_sockets_on_the_port_count() {
        let table = "sl local_address rem_address st
            0: 0100007F:0050 00000000:0000 0A 0:0 00:0 0 1000 0 11 1
            1: 0100007F:0050 0100007F:9C40 01 0:0 00:0 0 1000 0 12 1
            2: 0100007F:0051 00000000:0000 0A 0:0 00:0 0 1000 0 13 1";
        let link = "socket:[11]".to_owned();
        assert_eq!(listening(table, 80), [Socket { user: 1000, link }]);
    }
}
