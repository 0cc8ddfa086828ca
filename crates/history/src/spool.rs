//! Keeps blocks for later in bounded memory, by way of a temporary file that has no name.

use std::env;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow};
use model::block::Block;

/// Blocks stay in memory until they take this much.
const HELD_BYTES: u64 = 16 << 20;
/// Levels below 0 only look for repeats, which is most of the gain.
const QUICK_PACKING: i32 = -1;

#[derive(Default)]
pub struct Spool {
    /// Where the file goes, if not in the usual place. It is then packed.
    scratch: Option<PathBuf>,
    held: AtomicU64,
    written: AtomicU64,
    /// `None` where no directory can be written, and then everything stays in memory.
    file: OnceLock<Option<(Arc<File>, PathBuf)>>,
}

pub enum Kept {
    Held(Block),
    /// `unpacked` is the length before packing, if it was packed.
    Written {
        file: Arc<File>,
        offset: u64,
        length: usize,
        unpacked: Option<usize>,
    },
}

impl Spool {
    /// For whole tables, which would take as much room as the logs unless they were packed.
    pub fn packed_in(scratch: &Path) -> Self {
        Self { scratch: Some(scratch.to_owned()), ..Self::default() }
    }

    pub fn keep(&self, block: Block) -> Result<Kept> {
        if self.held.fetch_add(block.bytes() as u64, Relaxed) < HELD_BYTES {
            return Ok(Kept::Held(block));
        }
        let create = || {
            let directory = self.scratch.clone().unwrap_or_else(|| scratch(None));
            Some((Arc::new(tempfile::tempfile_in(&directory).ok()?), directory))
        };
        let Some((file, directory)) = self.file.get_or_init(create) else {
            return Ok(Kept::Held(block));
        };
        let mut bytes = postcard::to_extend(&block, Vec::with_capacity(block.bytes()))?;
        let unpacked = self.scratch.is_some().then_some(bytes.len());
        if unpacked.is_some() {
            bytes = zstd::bulk::compress(&bytes, QUICK_PACKING)?;
        }
        let offset = self.written.fetch_add(bytes.len() as u64, Relaxed);
        file.write_all_at(&bytes, offset).map_err(|error| {
            let remedy = "set TMPDIR to a directory with room";
            anyhow!("cannot keep the rows in {} ({remedy}): {error}", directory.display())
        })?;
        Ok(Kept::Written { file: Arc::clone(file), offset, length: bytes.len(), unpacked })
    }
}

impl Kept {
    pub fn take(self) -> Result<Block> {
        if let Self::Held(block) = self { Ok(block) } else { self.get() }
    }

    pub fn get(&self) -> Result<Block> {
        match self {
            Self::Held(block) => Ok(block.clone()),
            Self::Written { file, offset, length, unpacked } => {
                let mut bytes = vec![0; *length];
                file.read_exact_at(&mut bytes, *offset)?;
                if let Some(length) = unpacked {
                    bytes = zstd::bulk::decompress(&bytes, *length)?;
                }
                Ok(postcard::from_bytes(&bytes)?)
            }
        }
    }
}

/// `$TMPDIR`, or else `beside` the output, which is on a disk with room for it, while `/tmp` is
/// often memory.
pub fn scratch(beside: Option<&Path>) -> PathBuf {
    let chosen = env::var_os("TMPDIR").filter(|dir| !dir.is_empty()).map(PathBuf::from);
    let fallbacks = [beside, Some(Path::new("/var/tmp"))].into_iter().flatten().map(PathBuf::from);
    let mut places = chosen.into_iter().chain(fallbacks);
    places.find(|place| tempfile::tempfile_in(place).is_ok()).unwrap_or_else(env::temp_dir)
}
