//! `--file-mode`: the permissions of the log files, and of the directories that are made for them.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::{fmt, io};

/// The logs hold command lines, which are not for every user.
const DEFAULT_BITS: u32 = 0o640;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileMode {
    /// [`DEFAULT_BITS`], which the umask can narrow.
    #[default]
    Default,
    /// These bits, whatever the umask.
    Given(u32),
}

impl FileMode {
    fn bits(self) -> u32 {
        match self {
            Self::Default => DEFAULT_BITS,
            Self::Given(bits) => bits,
        }
    }

    /// The mode of a file that is rewritten from one with `original_bits`. The default never lets
    /// in someone whom the original kept out.
    pub fn after(self, original_bits: u32) -> u32 {
        match self {
            Self::Default => DEFAULT_BITS & original_bits,
            Self::Given(bits) => bits,
        }
    }

    pub fn create(self, path: &Path) -> io::Result<File> {
        self.create_to_replace(path, DEFAULT_BITS)
    }

    /// The file is at no moment more open than it will end up.
    pub fn create_to_replace(self, path: &Path, original_bits: u32) -> io::Result<File> {
        let bits = self.after(original_bits);
        let file = File::options().write(true).create_new(true).mode(bits).open(path)?;
        if self != Self::Default {
            // A file system without modes is no reason to lose rows.
            let _ = file.set_permissions(Permissions::from_mode(bits));
        }
        Ok(file)
    }

    /// The new directories follow the umask, so that anyone can usually run `status`. But they
    /// always let in those whom a given mode lets read the files.
    pub fn create_directories(self, dir: &Path) -> io::Result<()> {
        let is_missing = |dir: &&Path| !dir.as_os_str().is_empty() && !dir.exists();
        let missing: Vec<_> = dir.ancestors().take_while(is_missing).collect();
        fs::create_dir_all(dir)?;
        if let Self::Given(bits) = self {
            let readers = bits & 0o444;
            for dir in missing {
                let with_readers = dir.metadata()?.mode() | readers | readers >> 2;
                let _ = fs::set_permissions(dir, Permissions::from_mode(with_readers));
            }
        }
        Ok(())
    }
}

impl fmt::Display for FileMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04o}", self.bits())
    }
}

impl std::str::FromStr for FileMode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match u32::from_str_radix(text.strip_prefix("0o").unwrap_or(text), 8) {
            // Repair, gzip and retention all read the files.
            Ok(bits @ 0o400..=0o777) => Ok(Self::Given(bits)),
            _ => {
                Err("expected an octal mode that lets the owner read, such as 0640 or 0644".into())
            }
        }
    }
}
