//! Takes the tools out of a package, and nothing else.

use std::{
    ffi::OsStr,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

use super::Tool;

/// The programs are around a hundred megabytes each, and are written in pieces of this size.
const BUFFER_BYTES: usize = 1 << 20;

pub(super) fn unpack(archive: &Path, tools: &[Tool], folder: &Path) -> io::Result<()> {
    let file = BufReader::new(File::open(archive)?);
    match archive.extension().and_then(OsStr::to_str) {
        // This is a zip file of two compressed tar files, one of which is the payload.
        Some("conda") => {
            let mut zip = zip::ZipArchive::new(file)?;
            for index in 0..zip.len() {
                let entry = zip.by_index(index)?;
                if entry.name_raw().starts_with(b"pkg-") {
                    return extract(zstd::Decoder::new(entry)?, tools, folder);
                }
            }
            Err(io::Error::other("the package has no payload"))
        }
        Some("bz2") => extract(bzip2::bufread::MultiBzDecoder::new(file), tools, folder),
        _ => extract(flate2::bufread::GzDecoder::new(file), tools, folder),
    }
}

/// Stops at the last tool, since unpacking the rest would take as long again.
fn extract(tar: impl Read, tools: &[Tool], folder: &Path) -> io::Result<()> {
    let mut missing: Vec<_> = tools.iter().map(|tool| tool.name()).collect();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        // Completions and tests in these folders have the programs' names.
        let is_beside_programs = path.starts_with("info") || path.starts_with("share");
        if is_beside_programs || !entry.header().entry_type().is_file() {
            continue;
        }
        if let Some(index) = missing.iter().position(|name| path.ends_with(name)) {
            write_program(&mut entry, &folder.join(missing.remove(index)))?;
        }
        if missing.is_empty() {
            return Ok(());
        }
    }
    let missing = missing.join(" and ");
    Err(io::Error::other(format!("the package lacks {missing}")))
}

fn write_program(content: &mut impl Read, path: &Path) -> io::Result<()> {
    let mut options = File::options();
    let file = options
        .write(true)
        .create_new(true)
        .mode(0o755)
        .open(path)?;
    let mut writer = BufWriter::with_capacity(BUFFER_BYTES, &file);
    io::copy(content, &mut writer)?;
    writer.flush()?;
    // A crash must not leave a short file under a name that later runs trust.
    file.sync_all()
}
