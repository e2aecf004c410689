//! Dumps of a started control plane, kept in the cache.
//!
//! An API server that finds its built-in roles and classes in etcd is usable a second before `/readyz` would say so.
//! A seed is only ever a short cut: whatever goes wrong with one, the start takes the long way.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use crate::{binaries, process::Scratch, runtime::fingerprint};

/// Each edit of a CRD makes a new seed, so those that were used longest ago go.
const MOST_KEPT: usize = 64;

pub struct Seed(Option<PathBuf>);

impl Seed {
    pub fn named(identity: &str) -> Self {
        let name = fingerprint(format!("{} {identity}", env!("CARGO_PKG_VERSION")));
        Self(binaries::cache().map(|cache| cache.join("seeds").join(name)))
    }

    pub fn load(&self) -> Option<Vec<u8>> {
        let path = self.0.as_ref()?;
        let mut bytes = fs::read(path).ok()?;
        let checksum = bytes.split_off(bytes.iter().rposition(|&byte| byte == b'\n')?);
        let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        (checksum[1..] == *fingerprint(&bytes).as_bytes()).then_some(bytes)
    }

    pub fn save(&self, dump: Option<Vec<u8>>) {
        if let (Some(path), Some(dump)) = (&self.0, dump) {
            let _ = write(path, dump);
        }
    }
}

fn write(path: &Path, mut dump: Vec<u8>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let scratch = Scratch::within(folder, ".partial-")?;
    dump.extend(format!("\n{}", fingerprint(&dump)).bytes());
    fs::write(scratch.path().join("seed"), dump)?;
    fs::rename(scratch.path().join("seed"), path)?;

    let seeds = fs::read_dir(folder)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_file());
    let mut seeds: Vec<_> = seeds
        .map(|path| (path.metadata().and_then(|file| file.modified()).ok(), path))
        .collect();
    seeds.sort();
    seeds
        .iter()
        .rev()
        .skip(MOST_KEPT)
        .try_for_each(|(_, path)| fs::remove_file(path))
}
