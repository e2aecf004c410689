//! Dumps of a started control plane, kept in the cache.
//!
//! An API server that finds its built-in roles and classes in etcd is usable a second before
//! `/readyz` would say so. A seed is only ever a short cut: whatever goes wrong with one is logged,
//! and the start takes the long way.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::etcd::Dump;
use crate::{
    cluster::backends::Foundation,
    host::{binaries, process::Scratch, runtime::fingerprint},
};

/// Each edit of a manifest makes a new seed, so those that were used longest ago go.
const MOST_KEPT_BYTES: u64 = 128 << 20;

/// The seeds from which a run can start.
///
/// CRDs are most of a large project, and are edited one at a time. So each has a seed of its own,
/// and the other two hold none.
pub(super) struct Seeds {
    /// What the server makes by itself. All projects with the same server and flags share it.
    pub built_in: Seed,
    /// That, and the project's namespaces, rights and policies.
    pub base: Seed,
    /// By the CRD's name.
    pub crds: BTreeMap<String, Seed>,
}

impl Seeds {
    /// `server` is a text that changes whenever the server's program or flags do.
    pub fn new(server: &str, foundation: &Foundation) -> Self {
        let crds = foundation.crds.iter();
        Self {
            built_in: Seed::named(server, "built-in"),
            base: Seed::named(server, &foundation.base),
            crds: crds
                .map(|(name, content)| (name.clone(), Seed::named(server, content)))
                .collect(),
        }
    }
}

/// A file that holds a dump and then, on a line of its own, the dump's checksum.
pub(super) struct Seed {
    /// There is none on a machine without a cache folder.
    path: Option<PathBuf>,
}

impl Seed {
    fn named(server: &str, content: &str) -> Self {
        let name = fingerprint(format!("{} {server} {content}", env!("CARGO_PKG_VERSION")));
        Self {
            path: folder().map(|folder| folder.join(name)),
        }
    }

    pub fn load(&self) -> Option<Dump> {
        let path = self.path.as_ref()?;
        match read(path) {
            Ok(dump) => return Some(Dump(dump)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                tracing::debug!(?path, "there is no such seed yet");
            }
            Err(error) => tracing::warn!(?path, %error, "cannot use the seed"),
        }
        None
    }
}

fn folder() -> Option<PathBuf> {
    Some(binaries::cache()?.join("seeds"))
}

/// Writes each dump to its seed, and makes room for them.
pub(super) fn save(dumps: &[(&Seed, Dump)]) {
    let Some(folder) = folder() else {
        return;
    };
    let files = dumps
        .iter()
        .filter_map(|(seed, dump)| Some((seed.path.as_deref()?, dump.0.as_slice())));
    if let Err(error) = write(&folder, files) {
        tracing::warn!(?folder, %error, "cannot save seeds");
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut dump = fs::read(path)?;
    let last_line = dump.iter().rposition(|&byte| byte == b'\n');
    let checksum = dump.split_off(last_line.unwrap_or_default());
    if checksum.trim_ascii() != fingerprint(&dump).as_bytes() {
        return Err(io::Error::other("its checksum is wrong"));
    }
    // The file's time says when it was last used. A read-only cache is still good for reading.
    if let Err(error) = File::open(path).and_then(|file| file.set_modified(SystemTime::now())) {
        tracing::debug!(?path, %error, "cannot mark the seed as used");
    }
    Ok(dump)
}

fn write<'a>(folder: &Path, files: impl Iterator<Item = (&'a Path, &'a [u8])>) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    // Another run may read a seed at any moment, so it appears whole or not at all.
    let scratch = Scratch::within(folder, ".partial-")?;
    let staged = scratch.path().join("seed");
    for (path, dump) in files {
        let mut file = File::create(&staged)?;
        file.write_all(dump)?;
        write!(file, "\n{}", fingerprint(dump))?;
        fs::rename(&staged, path)?;
    }
    remove_least_used(folder, MOST_KEPT_BYTES)
}

fn remove_least_used(folder: &Path, most_bytes: u64) -> io::Result<()> {
    let mut seeds = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // Another run may have removed it since the folder was listed.
        if let Ok(file) = entry.metadata()
            && file.is_file()
        {
            seeds.push((file.modified()?, file.len(), entry.path()));
        }
    }
    seeds.sort();
    let mut kept_bytes = 0;
    for (_, bytes, path) in seeds.iter().rev() {
        kept_bytes += bytes;
        if kept_bytes > most_bytes {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_seed_with_any_byte_changed_is_not_used() {
        let cache = tempfile::tempdir().unwrap();
        let path = cache.path().join("seed");
        write(cache.path(), [(&*path, &b"a\ndump"[..])].into_iter()).unwrap();
        assert_eq!(read(&path).unwrap(), b"a\ndump");

        let whole = fs::read(&path).unwrap();
        for index in 0..whole.len() {
            let mut changed = whole.clone();
            changed[index] ^= 1;
            fs::write(&path, changed).unwrap();
            assert!(read(&path).is_err(), "byte {index}");
        }
    }

    #[test]
    fn the_seed_that_was_used_longest_ago_makes_room() {
        let cache = tempfile::tempdir().unwrap();
        for age in 1..=3 {
            let mut file = File::create(cache.path().join(age.to_string())).unwrap();
            file.write_all(b"four").unwrap();
            let used = SystemTime::now() - Duration::from_mins(age);
            file.set_modified(used).unwrap();
        }
        remove_least_used(cache.path(), 8).unwrap();
        let kept = ["1", "2", "3"].map(|name| cache.path().join(name).exists());
        assert_eq!(kept, [true, true, false]);
    }
}
