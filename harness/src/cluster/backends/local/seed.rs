//! Dumps of a started control plane, kept in the cache.
//!
//! An API server that finds its built-in roles and classes in etcd is usable a second before
//! `/readyz` would say so. A seed is only ever a short cut: whatever goes wrong with one is logged,
//! and the start takes the long way.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use crate::{
    cluster::backends::Contents,
    host::{binaries, process::Scratch, runtime::fingerprint},
};

/// Each edit of a CRD makes a new seed, so those that were used longest ago go.
const MOST_KEPT: usize = 64;

/// The two seeds from which a run can start.
pub(super) struct Seeds {
    /// What the server makes by itself. All projects with the same server and flags share it.
    pub built_in: Seed,
    /// That, and the project's foundation.
    pub foundation: Seed,
}

impl Seeds {
    /// `server` and `foundation` are texts that change whenever what they stand for does.
    pub fn new(server: &str, foundation: &str) -> Self {
        Self {
            built_in: Seed::named(server),
            foundation: Seed::named(&format!("{server} {foundation}")),
        }
    }

    /// The fullest dump that the cache has, and what it holds.
    pub fn best_match(&self) -> Option<(Vec<u8>, Contents)> {
        if let Some(dump) = self.foundation.load() {
            return Some((dump, Contents::Foundation));
        }
        Some((self.built_in.load()?, Contents::BuiltIn))
    }
}

/// A file that holds a dump and then, on a line of its own, the dump's checksum.
pub(super) struct Seed {
    /// There is none on a machine without a cache folder.
    path: Option<PathBuf>,
}

impl Seed {
    fn named(identity: &str) -> Self {
        let name = fingerprint(format!("{} {identity}", env!("CARGO_PKG_VERSION")));
        Self {
            path: binaries::cache().map(|cache| cache.join("seeds").join(name)),
        }
    }

    fn load(&self) -> Option<Vec<u8>> {
        let path = self.path.as_ref()?;
        match read(path) {
            Ok(dump) => return Some(dump),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                tracing::debug!(?path, "there is no such seed yet");
            }
            Err(error) => tracing::warn!(?path, %error, "cannot use the seed"),
        }
        None
    }

    pub fn save(&self, dump: Vec<u8>) {
        if let Some(path) = &self.path
            && let Err(error) = write(path, dump)
        {
            tracing::warn!(?path, %error, "cannot save the seed");
        }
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

fn write(path: &Path, mut dump: Vec<u8>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // Another run may read the seed at any moment, so it appears whole or not at all.
    let scratch = Scratch::within(folder, ".partial-")?;
    let staged = scratch.path().join("seed");
    dump.extend(format!("\n{}", fingerprint(&dump)).bytes());
    fs::write(&staged, dump)?;
    fs::rename(staged, path)?;
    remove_least_used(folder)
}

fn remove_least_used(folder: &Path) -> io::Result<()> {
    let mut seeds = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // Another run may have removed it since the folder was listed.
        if let Ok(file) = entry.metadata()
            && file.is_file()
        {
            seeds.push((file.modified()?, entry.path()));
        }
    }
    seeds.sort();
    let surplus = seeds.len().saturating_sub(MOST_KEPT);
    seeds[..surplus]
        .iter()
        .try_for_each(|(_, path)| fs::remove_file(path))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_seed_with_any_byte_changed_is_not_used() {
        let cache = tempfile::tempdir().unwrap();
        let path = cache.path().join("seed");
        write(&path, b"a\ndump".to_vec()).unwrap();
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
        for age in 1..=MOST_KEPT as u64 {
            let file = File::create(cache.path().join(age.to_string())).unwrap();
            let used = SystemTime::now() - Duration::from_mins(age);
            file.set_modified(used).unwrap();
        }
        write(&cache.path().join("new"), Vec::new()).unwrap();
        assert!(!cache.path().join(MOST_KEPT.to_string()).exists());
        assert_eq!(fs::read_dir(cache.path()).unwrap().count(), MOST_KEPT);
    }
}
