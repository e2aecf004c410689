//! Writes a folder as the kubelet writes a volume: all files change at once, by the swap of a link.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsString,
    fs::{self, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Component, Path},
};

use crate::host::runtime::random_word;

/// The content of each file, by its path within the folder.
pub type Files = BTreeMap<String, Vec<u8>>;

/// The link to the current version of the files.
const DATA: &str = "..data";
const NEXT_DATA: &str = "..data_tmp";
/// A container may run as any user, and a volume may hold scripts. The run's private folder keeps
/// other users out.
const OPEN_MODE: u32 = 0o755;

/// Makes `files` the content of `folder`.
pub fn project(folder: &Path, files: &Files) -> io::Result<()> {
    let version = format!("..{}", random_word(8));
    create_open_folder(folder)?;
    create_open_folder(&folder.join(&version))?;
    for (path, content) in files {
        write_open_file(&folder.join(&version), path, content)?;
    }
    let previous = fs::read_link(folder.join(DATA)).map(|previous| folder.join(previous));
    let old_names = previous.as_deref().map_or(Ok(BTreeSet::new()), names)?;
    let new_names = names(&folder.join(&version))?;

    symlink(version, folder.join(NEXT_DATA))?;
    fs::rename(folder.join(NEXT_DATA), folder.join(DATA))?;
    for name in new_names.difference(&old_names) {
        symlink(Path::new(DATA).join(name), folder.join(name))?;
    }
    for name in old_names.difference(&new_names) {
        fs::remove_file(folder.join(name))?;
    }
    // File watchers learn of the change from this removal.
    previous.map_or(Ok(()), fs::remove_dir_all)
}

fn names(folder: &Path) -> io::Result<BTreeSet<OsString>> {
    let entries = fs::read_dir(folder)?;
    entries.map(|entry| Ok(entry?.file_name())).collect()
}

/// Makes a folder that every user may read, whatever the umask.
pub fn create_open_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, Permissions::from_mode(OPEN_MODE))
}

/// Writes a file that every user may read, at a relative path that must stay within `folder`.
pub fn write_open_file(folder: &Path, path: &str, content: &[u8]) -> io::Result<()> {
    let mut file = folder.to_owned();
    for component in Path::new(path).components() {
        create_open_folder(&file)?;
        match component {
            Component::Normal(name) => file.push(name),
            Component::CurDir => {}
            _ => return Err(io::Error::other(format!("{path} leads out of its volume"))),
        }
    }
    fs::write(&file, content)?;
    fs::set_permissions(&file, Permissions::from_mode(OPEN_MODE))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(names: &[&str], content: &str) -> Files {
        let files = names
            .iter()
            .map(|name| ((*name).to_owned(), content.into()));
        files.collect()
    }

    #[test]
    fn files_come_change_and_go() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        project(folder, &files(&["gone", "kept"], "1")).unwrap();
        project(folder, &files(&["kept", "new/below"], "2")).unwrap();
        assert_eq!(fs::read(folder.join("kept")).unwrap(), b"2");
        assert_eq!(fs::read(folder.join("new/below")).unwrap(), b"2");
        // Beside these two, only the link and one version are left.
        assert_eq!(names(folder).unwrap().len(), 4);
    }

    #[test]
    fn no_file_is_written_outside() {
        let folder = tempfile::tempdir().unwrap();
        assert!(project(&folder.path().join("v"), &files(&["../../x"], "")).is_err());
        assert!(!folder.path().join("x").exists());
    }
}
