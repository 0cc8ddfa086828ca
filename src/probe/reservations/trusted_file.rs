//! Reads a file that decides who is billed, if no ordinary user can have written it.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use model::units::Bytes;

pub struct TrustedFile {
    pub bytes: Vec<u8>,
    /// Tells this file from an earlier one of the same name.
    pub modified: (i64, i64),
}

/// None if there is no such file. An error says why it is not believed.
pub fn read(path: &Path, largest: Bytes) -> Result<Option<TrustedFile>, String> {
    const NOT_REGULAR: &str = "it is not a regular file";
    let unreadable = |error| format!("it cannot be read ({error})");
    // Opening a device can have effects of its own.
    if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(NOT_REGULAR.to_owned());
    }
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let file = match File::options().read(true).custom_flags(flags).open(path) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(unreadable(error)),
    };
    let metadata = file.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(NOT_REGULAR.to_owned());
    }
    check_writers(metadata.uid(), metadata.mode(), rustix::process::geteuid().as_raw())?;
    let mut bytes = Vec::new();
    file.take(largest.0 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > largest.0 {
        return Err(format!("it is larger than {} KiB", largest.0 >> 10));
    }
    Ok(Some(TrustedFile { bytes, modified: (metadata.mtime(), metadata.mtime_nsec()) }))
}

fn check_writers(owner: u32, mode: u32, own_uid: u32) -> Result<(), String> {
    if owner != 0 && owner != own_uid {
        return Err(format!("UID {owner} owns it, rather than root or gpulogd's own user"));
    }
    if mode & (libc::S_IWGRP | libc::S_IWOTH) != 0 {
        return Err("others than its owner may write it (give it mode 644)".to_owned());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_root_and_the_recorders_own_user_are_believed() {
        let believed = |owner, mode| check_writers(owner, mode, 900).is_ok();
        assert!(believed(0, 0o644) && believed(900, 0o600));
        assert!(!believed(1000, 0o644) && !believed(0, 0o664) && !believed(900, 0o646));
    }
}
