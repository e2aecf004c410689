//! Writes a certificate as the kubelet writes a Secret volume: all files change at once, by the swap of one link.

use std::{fs, io, os::unix::fs::symlink, path::Path};

use crate::{pki::Identity, runtime::random_word};

const DATA: &str = "..data";

pub fn project(folder: &Path, identity: &Identity, authority: &str) -> io::Result<()> {
    let version = format!("..{}", random_word(8));
    fs::create_dir_all(folder.join(&version))?;
    let files = [
        ("tls.crt", identity.certificate.pem()),
        ("tls.key", identity.key.serialize_pem()),
        ("ca.crt", authority.into()),
    ];
    for (name, pem) in &files {
        fs::write(folder.join(&version).join(name), pem)?;
    }
    let previous = fs::read_link(folder.join(DATA));
    symlink(version, folder.join("..data_tmp"))?;
    fs::rename(folder.join("..data_tmp"), folder.join(DATA))?;
    match previous {
        // File watchers learn of the change from this removal.
        Ok(previous) => fs::remove_dir_all(folder.join(previous)),
        Err(_) => files
            .iter()
            .try_for_each(|(name, _)| symlink(Path::new(DATA).join(name), folder.join(name))),
    }
}
