//! How a run finds a keeper, and takes its control plane.
//!
//! Each keeper has a private folder in the cache, with links to its socket: one that is named after
//! its project, and one after its plane's key while that plane is ready. A run sends the key that
//! it needs, and gets a byte as a sign of life, and then a line with the offer. The plane then
//! lives until the run closes that connection.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    time::Duration,
};

use rustix::process::{Pid, geteuid};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    time::timeout,
};

use crate::{
    cluster::client::Access,
    host::{binaries, process::Scratch, runtime::fingerprint},
};

/// A keeper answers within milliseconds. One that takes longer than this counts as hung.
const ANSWER_TIME: Duration = Duration::from_millis(250);
/// The handing over takes milliseconds too, but it starts processes, which is slow under load.
const LINE_TIME: Duration = Duration::from_secs(2);
/// Far more than a key, or an offer with its certificates.
const LONGEST_LINE: u64 = 64 << 10;

/// All that a run needs in order to use a plane.
#[derive(Serialize, Deserialize)]
pub struct Offer {
    pub access: Access,
    /// The folder with its files and logs.
    pub folder: PathBuf,
    /// The ids of its processes.
    pub processes: Vec<i32>,
}

pub struct Taken {
    pub offer: Offer,
    pub connection: UnixStream,
}

fn keepers_folder() -> Option<PathBuf> {
    Some(binaries::cache()?.join("keepers"))
}

/// The folder of each of this user's keepers. Others may share the cache.
fn keeper_folders() -> Vec<PathBuf> {
    let Some(Ok(entries)) = keepers_folder().map(fs::read_dir) else {
        return Vec::new();
    };
    let own = entries.flatten().filter(|entry| {
        let owner = entry.metadata().map(|folder| folder.uid());
        owner.is_ok_and(|owner| owner == geteuid().as_raw())
    });
    own.map(|entry| entry.path()).collect()
}

/// The links with this name, of whichever keepers have one.
fn links(name: &str) -> Vec<PathBuf> {
    let links = keeper_folders().into_iter().map(|folder| folder.join(name));
    links.filter(|link| link.is_symlink()).collect()
}

fn project_link_name(root: &Path) -> String {
    let root = fs::canonicalize(root).unwrap_or_else(|_| root.to_owned());
    format!(
        "project-{}",
        fingerprint(root.as_os_str().as_encoded_bytes())
    )
}

/// A link's own path may be too long for a socket, so this connects to its target.
async fn connect(link: &Path) -> io::Result<UnixStream> {
    let connection = UnixStream::connect(fs::read_link(link)?).await?;
    check_same_user(&connection)?;
    Ok(connection)
}

fn check_same_user(connection: &UnixStream) -> io::Result<()> {
    if connection.peer_cred()?.uid() == geteuid().as_raw() {
        Ok(())
    } else {
        Err(io::Error::other("another user is at the other end"))
    }
}

async fn read_line(connection: &mut UnixStream) -> io::Result<String> {
    let mut line = String::new();
    let mut reader = BufReader::new(connection.take(LONGEST_LINE));
    timeout(LINE_TIME, reader.read_line(&mut line)).await??;
    Ok(line.trim_end().to_owned())
}

pub fn is_any_keeper_running() -> bool {
    !keeper_folders().is_empty()
}

/// Takes a ready plane with this key, if a keeper has one. No failure here matters to the run.
pub async fn take(key: &str) -> Option<Taken> {
    for link in links(key) {
        match ask(&link, key).await {
            Ok(taken) => return Some(taken),
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                // No later run should wait for this keeper too.
                let removal = fs::remove_file(&link);
                tracing::warn!(?link, ?removal, "a keeper does not answer");
            }
            Err(error) => tracing::debug!(?link, %error, "another run was first, or it has died"),
        }
    }
    None
}

async fn ask(link: &Path, key: &str) -> io::Result<Taken> {
    let mut connection = connect(link).await?;
    connection.write_all(format!("{key}\n").as_bytes()).await?;
    timeout(ANSWER_TIME, connection.read_u8()).await??;
    let offer = serde_json::from_str(&read_line(&mut connection).await?)?;
    Ok(Taken { offer, connection })
}

/// Tells a project's keeper that a run had to start its own plane, perhaps since a file has
/// changed. The keeper reads the project again when this is dropped.
pub struct Notice {
    _connection: UnixStream,
}

impl Notice {
    pub async fn send(project_root: &Path) -> Option<Self> {
        let link = links(&project_link_name(project_root)).pop()?;
        let sent = async {
            let mut connection = connect(&link).await?;
            connection.write_all(b"\n").await?;
            io::Result::Ok(connection)
        };
        let connection = sent
            .await
            .inspect_err(|error| tracing::debug!(%error, "the keeper has died"))
            .ok()?;
        Some(Self {
            _connection: connection,
        })
    }
}

/// A keeper that is running.
pub struct Found {
    pub process: Pid,
    /// It is there until the keeper has ended.
    pub folder: PathBuf,
}

/// The keepers of the project in this folder.
pub async fn keepers_of(project_root: &Path) -> Vec<Found> {
    let mut found = Vec::new();
    for mut link in links(&project_link_name(project_root)) {
        // The system tells who listens, even if that process is hung.
        match connect(&link).await.and_then(|socket| socket.peer_cred()) {
            Ok(peer) => {
                link.pop();
                let process = peer.pid().and_then(Pid::from_raw);
                found.extend(process.map(|process| Found {
                    process,
                    folder: link,
                }));
            }
            Err(error) => {
                // Its janitor has not run either, as when the machine was switched off.
                link.pop();
                let removal = fs::remove_dir_all(&link);
                tracing::debug!(?link, %error, ?removal, "the keeper has died");
            }
        }
    }
    found
}

/// The keeper's side: its socket, and the links by which runs find that.
pub struct Counter {
    listener: UnixListener,
    socket: PathBuf,
    _socket_folder: Scratch,
    links: Scratch,
}

impl Counter {
    pub fn open(project_root: &Path) -> io::Result<Self> {
        let keepers = keepers_folder().ok_or_else(|| io::Error::other("there is no cache"))?;
        fs::create_dir_all(&keepers)?;
        let socket_folder = Scratch::temporary()?;
        let socket = socket_folder.path().join("keeper");
        let counter = Self {
            listener: UnixListener::bind(&socket)?,
            socket,
            _socket_folder: socket_folder,
            links: Scratch::within(&keepers, "")?,
        };
        counter.link(&project_link_name(project_root))?;
        Ok(counter)
    }

    /// Makes the keeper found by a name.
    pub fn link(&self, name: &str) -> io::Result<()> {
        symlink(&self.socket, self.links.path().join(name))
    }

    pub fn unlink(&self, name: &str) {
        if let Err(error) = fs::remove_file(self.links.path().join(name)) {
            tracing::debug!(%error, "a run that waited in vain has removed the link");
        }
    }

    /// Does `work`, and meanwhile turns every run away at once, so that none waits for it.
    pub async fn closed_during<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                biased;
                result = &mut work => return result,
                Ok(_turned_away) = self.listener.accept() => {}
            }
        }
    }

    /// The next run that asks, and the key that it asks for, which is empty in a [`Notice`].
    pub async fn next_request(&self) -> io::Result<(UnixStream, String)> {
        loop {
            let (mut connection, _) = self.listener.accept().await?;
            match check_same_user(&connection) {
                Ok(()) => {
                    let key = read_line(&mut connection).await.unwrap_or_default();
                    return Ok((connection, key));
                }
                Err(error) => tracing::warn!(%error, "a request was turned away"),
            }
        }
    }
}
