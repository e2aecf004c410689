//! Shows a process its Pod's volumes at their absolute paths, without changing this machine.
//!
//! The process gets a root folder of its own, in a mount namespace of its own. The real root is
//! mounted in there once. Folders that lead to a volume are made anew, and all else is a link into
//! the real root, but for the way to the working folder, which is mounted so that it keeps its path.
//! Outside the namespace, the new root holds only links and empty folders.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::process::Command;

use super::pod::Mount;

/// Where the real root is mounted in the new one.
const HOST: &str = ".host";
/// Takes the new root and the working folder, pairs of source and target up to `--`, and a command.
const ENTER: &str = r#"root=$1 folder=$2; shift 2
while [ "$1" != -- ]; do mount --rbind "$1" "$2" || exit; shift 2; done
exec unshare --root "$root" --wd "$folder" "$@""#;

/// A root folder that a command can be run in.
pub struct Sandbox {
    root: PathBuf,
    working_folder: PathBuf,
    /// Each source, with its place in the new root.
    binds: Vec<(PathBuf, PathBuf)>,
}

impl Sandbox {
    /// Prepares `root`, which must not exist. The mounts are sorted by their targets.
    pub fn build(root: PathBuf, working_folder: &Path, mounts: &[Mount]) -> io::Result<Self> {
        let working_folder = working_folder.canonicalize()?;
        fs::create_dir_all(root.join(HOST))?;
        link_entries(&root, Path::new("/"), mounts)?;
        let mut binds = vec![("/".into(), root.join(HOST))];
        // Behind a link, the server would find itself below /.host, and print such paths in its
        // stack traces and its coverage.
        if let Some(linked) = first_link(&root, &working_folder) {
            let target = within(&root, linked);
            fs::remove_file(&target)?;
            fs::create_dir(&target)?;
            binds.push((linked.to_owned(), target));
        }
        for (index, mount) in mounts.iter().enumerate() {
            let target = within(&root, &mount.target);
            // The target of a mount within another must exist in that one's source.
            let outer = mounts[..index].iter().rev().find_map(|outer| {
                Some(
                    outer
                        .source
                        .join(mount.target.strip_prefix(&outer.target).ok()?),
                )
            });
            create_mount_point(outer.as_ref().unwrap_or(&target), &mount.source)?;
            binds.push((mount.source.clone(), target));
        }
        Ok(Self {
            root,
            working_folder,
            binds,
        })
    }

    /// The words that run a command in it. They come before the command's own.
    pub fn prefix(&self) -> Vec<OsString> {
        let mut words: Vec<OsString> = vec!["unshare".into(), "--mount".into()];
        // Root needs no user namespace, and would lose its access to other users' files in one.
        if !rustix::process::geteuid().is_root() {
            words.push("--map-root-user".into());
        }
        words.extend(["sh", "-c", ENTER, "sh"].map(OsString::from));
        words.extend([self.root.clone().into(), self.working_folder.clone().into()]);
        for (source, target) in &self.binds {
            words.extend([source.into(), target.into()]);
        }
        words.push("--".into());
        words
    }

    /// Tries it out. An error says why this machine does not allow it.
    pub async fn check(&self) -> Result<(), String> {
        let words = self.prefix();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).arg("true").stdin(Stdio::null());
        match command.kill_on_drop(true).output().await {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
            Err(error) => Err(format!("unshare: {error}")),
        }
    }
}

fn within(root: &Path, absolute: &Path) -> PathBuf {
    root.join(absolute.strip_prefix("/").unwrap_or(absolute))
}

/// The outermost of the folders on the way to `folder` that is a link in the new root.
fn first_link<'a>(root: &Path, folder: &'a Path) -> Option<&'a Path> {
    let way = folder.ancestors();
    way.filter(|step| within(root, step).is_symlink()).last()
}

/// Links each entry of a real folder into the new root, but for those on the way to a mount.
fn link_entries(root: &Path, folder: &Path, mounts: &[Mount]) -> io::Result<()> {
    fs::create_dir_all(within(root, folder))?;
    // A folder such as /var/run is itself a link, and must be reached without the new root's help.
    let real = within(&Path::new("/").join(HOST), &folder.canonicalize()?);
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            tracing::debug!(folder = %folder.display(), %error, "the server will see it empty");
            return Ok(());
        }
        entries => entries?,
    };
    for entry in entries {
        let name = entry?.file_name();
        let path = folder.join(&name);
        if name == HOST || mounts.iter().any(|mount| mount.target == path) {
            continue;
        }
        if !mounts.iter().any(|mount| mount.target.starts_with(&path)) {
            symlink(real.join(name), within(root, &path))?;
        } else if path.is_dir() {
            link_entries(root, &path, mounts)?;
        }
    }
    Ok(())
}

fn create_mount_point(path: &Path, source: &Path) -> io::Result<()> {
    if path.exists() {
        Ok(())
    } else if source.is_dir() {
        fs::create_dir_all(path)
    } else {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, "")
    }
}

/// For a machine without sandboxes: points a word that is a path in a volume, or a flag with such
/// a value, at the volume's real folder.
pub fn relocate(word: &str, mounts: &[Mount]) -> String {
    let start = match word.find('=') {
        Some(equals) if !word.starts_with('/') => equals + 1,
        _ => 0,
    };
    let (flag, path) = word.split_at(start);
    for mount in mounts.iter().rev() {
        if let Ok(rest) = Path::new(path).strip_prefix(&mount.target) {
            let real: PathBuf = mount.source.join(rest).components().collect();
            return format!("{flag}{}", real.display());
        }
    }
    word.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mount(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Mount {
        Mount {
            source: source.into(),
            target: target.into(),
            is_scratch: false,
        }
    }

    #[test]
    fn paths_in_volumes_are_relocated() {
        let mounts = [mount("/v/outer", "/etc/a"), mount("/v/inner", "/etc/a/b")];
        for (word, relocated) in [
            ("--cert=/etc/a/tls.crt", "--cert=/v/outer/tls.crt"),
            ("/etc/a/b", "/v/inner"),
            ("/etc/ab", "/etc/ab"),
            ("--mode=strict", "--mode=strict"),
        ] {
            assert_eq!(relocate(word, &mounts), relocated);
        }
    }

    #[test]
    fn building_a_root_changes_no_real_folder() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().canonicalize().unwrap();
        let (real, root) = (folder.join("real"), folder.join("root"));
        fs::create_dir_all(real.join("sibling")).unwrap();
        let mounts = [mount(&folder, real.join("new/volume"))];
        Sandbox::build(root.clone(), &real, &mounts).unwrap();
        assert!(!real.join("new").exists());
        assert!(within(&root, &real).join("new/volume").is_dir());
        assert!(within(&root, &real).join("sibling").is_symlink());
    }
}
