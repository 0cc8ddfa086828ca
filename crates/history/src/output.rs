//! Output that appears whole or not at all, and never in place of a log.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::num::NonZero;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use rustix::fs::{Advice, AtFlags, CWD, Mode, OFlags};
use tempfile::TempPath;

use model::UsageError;
use model::file_name::FileName;

/// Before the umask, as for any new file.
const NEW_FILE_MODE: u32 = 0o666;
const SENT_AT_A_TIME: u64 = 8 << 20;

/// The files being read, by identity: a link or another spelling is the same file.
#[derive(Default)]
pub struct Inputs {
    paths: Vec<PathBuf>,
    /// Looked up only if an output exists already, since a large tree has many.
    identities: OnceLock<HashSet<(u64, u64)>>,
}

impl Inputs {
    pub fn of(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self { paths: paths.into_iter().map(Into::into).collect(), identities: OnceLock::new() }
    }

    fn hold(&self, file: &fs::Metadata) -> bool {
        let look_up = || {
            let found = self.paths.iter().filter_map(|path| fs::metadata(path).ok());
            found.filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino())).collect()
        };
        self.identities.get_or_init(look_up).contains(&(file.dev(), file.ino()))
    }
}

/// Dropping it before [`Output::commit`] leaves the destination as it was.
pub struct Output {
    file: BufWriter<File>,
    /// `None` for a pipe or a device, which is written directly.
    pending: Option<Pending>,
}

struct Pending {
    destination: PathBuf,
    /// `None` where the file system can hold a file with no name, which even a kill removes.
    name: Option<TempPath>,
    /// How many bytes have been written, and how many of them are on their way to the disk.
    written: u64,
    sent: u64,
}

impl Output {
    /// `-` is standard output.
    pub fn create(path: &Path, inputs: &Inputs) -> Result<Self> {
        if path == Path::new("-") {
            return Ok(Self::direct(io::stdout().as_fd().try_clone_to_owned()?.into()));
        }
        Self::open(path, inputs).with_context(|| cannot_write(path))
    }

    fn open(path: &Path, inputs: &Inputs) -> Result<Self> {
        let existing = fs::metadata(path).ok();
        // A link is written through, as a shell would, rather than replaced.
        let destination = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let name = destination.file_name().and_then(|name| name.to_str());
        match &existing {
            Some(file) if file.is_dir() => {
                bail!(UsageError("it is a directory: name a file in it".to_owned()))
            }
            Some(file) if inputs.hold(file) || name.and_then(FileName::parse).is_some() => {
                let remedy = "choose another name, outside the logs";
                bail!(UsageError(format!("it is an input, which is never overwritten: {remedy}")))
            }
            Some(file) if !file.is_file() => {
                return Ok(Self::direct(File::options().append(true).open(path)?));
            }
            _ => {}
        }
        let (file, name) = temporary_file(directory_of(&destination))?;
        if let Some(existing) = existing {
            // Logs hold command lines, so a file that was kept private stays so.
            let _ = file.set_permissions(existing.permissions());
        }
        Ok(Self {
            pending: Some(Pending { destination, name, written: 0, sent: 0 }),
            ..Self::direct(file)
        })
    }

    fn direct(file: File) -> Self {
        Self { file: BufWriter::with_capacity(128 << 10, file), pending: None }
    }

    pub fn is_terminal(&self) -> bool {
        self.file.get_ref().is_terminal()
    }

    /// Where the file will be, unless it is a pipe or a device.
    pub fn directory(&self) -> Option<&Path> {
        self.pending.as_ref().map(|pending| directory_of(&pending.destination))
    }

    pub fn commit(self) -> io::Result<()> {
        let file = self.file.into_inner().map_err(io::IntoInnerError::into_error)?;
        let Some(Pending { destination, name, .. }) = self.pending else { return Ok(()) };
        file.sync_all()?;
        let link = |name: &Path| {
            Ok(rustix::fs::linkat(CWD, handle(&file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
        };
        let name = match name {
            Some(name) => name,
            None => hidden().make_in(directory_of(&destination), link)?.into_temp_path(),
        };
        Ok(name.persist(&destination)?)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(bytes)?;
        if let Some(Pending { written, sent, .. }) = &mut self.pending {
            *written += count as u64;
            if *written - *sent >= SENT_AT_A_TIME {
                // Linux starts to write such a range, which leaves `commit` little to wait for.
                let length = NonZero::new(*written - *sent);
                let _ = rustix::fs::fadvise(self.file.get_ref(), *sent, length, Advice::DontNeed);
                *sent = *written;
            }
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// The format that a file's name asks for: `text` for `.txt`, `.log` and no extension, or else one
/// of `others`.
pub fn format_named_by<T: Copy>(
    path: Option<&Path>,
    text: T,
    others: &[(&str, T)],
) -> Result<T, UsageError> {
    /// The random end of a temporary file's name is longer.
    const LONGEST_EXTENSION: usize = 8;
    let extension = path.and_then(Path::extension).unwrap_or_default();
    let extension = extension.to_string_lossy().to_lowercase();
    if let Some((_, format)) = others.iter().find(|(name, _)| *name == extension) {
        return Ok(*format);
    }
    // The end of `lr0.001` is part of a name.
    let is_extension = extension.starts_with(|c: char| c.is_ascii_alphabetic())
        && extension.chars().all(|c| c.is_ascii_alphanumeric())
        && extension.len() <= LONGEST_EXTENSION;
    let elsewhere = match extension.as_str() {
        _ if !is_extension => return Ok(text),
        "txt" | "log" => return Ok(text),
        "png" | "jpg" | "jpeg" | "pdf" | "eps" | "svg" => {
            "; gpulogd plot -o FILE.svg draws a picture"
        }
        "html" | "htm" => "; gpulogd report and gpulogd explain make pages",
        "parquet" | "npy" | "gz" | "xlsx" | "csv" => {
            "; for the rows themselves, use gpulogd export"
        }
        _ => "",
    };
    let written: Vec<_> = others.iter().map(|(name, _)| format!(".{name}")).collect();
    Err(UsageError(format!(
        "this command writes no .{extension}: end the name in {} or .txt{elsewhere}",
        written.join(", ")
    )))
}

/// The context of any failure to write `path`.
pub fn cannot_write(path: &Path) -> String {
    match path.to_str() {
        Some("-") => "cannot write to standard output".to_owned(),
        _ => format!("cannot write {}", path.display()),
    }
}

fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn temporary_file(directory: &Path) -> Result<(File, Option<TempPath>)> {
    if let Err(error) = fs::metadata(directory)
        && error.kind() == io::ErrorKind::NotFound
    {
        bail!("there is no directory {}: create it first", directory.display());
    }
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let nameless = rustix::fs::open(directory, flags, Mode::from(NEW_FILE_MODE)).map(File::from);
    if let Ok(file) = nameless
        && handle(&file).exists()
    {
        return Ok((file, None));
    }
    let named = hidden().permissions(Permissions::from_mode(NEW_FILE_MODE)).tempfile_in(directory);
    // tempfile's own message names a file that the user never asked for.
    let (file, name) = named.map_err(|error| io::Error::from(error.kind()))?.into_parts();
    Ok((file, Some(name)))
}

/// Spark, pyarrow and shell globs pass over names that start with a dot.
fn hidden() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".gpulogd-").suffix(".tmp");
    builder
}

fn handle(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
