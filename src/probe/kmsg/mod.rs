//! Xids from the kernel log, where the worst ones arrive: NVML does not deliver 79, 119 or 120.
//! NVSwitches tell of their faults, the SXids, only here. So does the kernel of whom it killed for
//! memory, and why.

mod lines;
mod oom;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::Path;

use self::lines::LineParser;
use self::oom::OomParser;
use model::event::xid::{KernelFault, KernelXid};
use model::reading::XidCode;
use model::run::OomVictim;

/// The kernel refuses a read that has no room for a whole record.
const RECORD_BYTES: usize = 8192;
/// A flood waits for the next poll rather than delay this one.
const MOST_READS_PER_POLL: usize = 2000;
/// More than the kernel usually keeps. The past of a longer stand-in is passed over.
const MOST_OLD_BYTES: usize = 8 << 20;

pub struct KernelLog {
    file: File,
    buffer: Vec<u8>,
    /// A stand-in file or pipe, unlike the device, can end in half a line.
    unfinished: usize,
    parser: LineParser,
    unread: Vec<KernelFault>,
    oom_parser: OomParser,
    oom_victims: Vec<OomVictim>,
}

impl KernelLog {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(path)?;
        let file_type = file.metadata()?.file_type();
        if file_type.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let mut log = Self {
            file,
            buffer: vec![0; RECORD_BYTES * 2],
            unfinished: 0,
            parser: LineParser::default(),
            unread: Vec::new(),
            oom_parser: OomParser::default(),
            oom_victims: Vec::new(),
        };
        // A pipe has no past.
        if !file_type.is_fifo() {
            log.unread = log.read_past();
            log.oom_victims.clear();
        }
        Ok(log)
    }

    /// The Xids and SXids logged since the last call. Never waits.
    pub fn read_xids(&mut self) -> Vec<KernelFault> {
        for _ in 0..MOST_READS_PER_POLL {
            if self.read_once().is_none() {
                break;
            }
        }
        std::mem::take(&mut self.unread)
    }

    /// Those that [`Self::read_xids`] has come across since the last call.
    pub fn take_oom_victims(&mut self) -> Vec<OomVictim> {
        std::mem::take(&mut self.oom_victims)
    }

    /// Earlier Xids belong to earlier runs. But a GPU that was off the bus when the driver loaded
    /// is told of only then, before any recorder can have started, and NVML never lists it.
    fn read_past(&mut self) -> Vec<KernelFault> {
        let mut off_the_bus = BTreeMap::new();
        let mut bytes = 0;
        while let Some(count) = self.read_once() {
            for fault in self.unread.drain(..) {
                if let KernelFault::Gpu(line) = fault
                    && line.xid.code == XidCode::OffTheBus
                {
                    off_the_bus.insert(line.pci_device.clone(), KernelXid { is_old: true, ..line });
                }
            }
            bytes += count.max(1);
            if bytes > MOST_OLD_BYTES {
                let _ = self.file.seek(SeekFrom::End(0));
                self.unfinished = 0;
                return Vec::new();
            }
        }
        off_the_bus.into_values().map(KernelFault::Gpu).collect()
    }

    /// Says how many bytes it read, or none at the end of the log.
    fn read_once(&mut self) -> Option<usize> {
        let count = match self.file.read(&mut self.buffer[self.unfinished..]) {
            // The ring has overwritten records that were not read yet.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Some(0),
            Ok(0) | Err(_) => return None,
            Ok(count) => count,
        };
        let filled = self.unfinished + count;
        let whole = memchr::memrchr(b'\n', &self.buffer[..filled]).map_or(0, |end| end + 1);
        for record in String::from_utf8_lossy(&self.buffer[..whole]).lines() {
            self.oom_victims.extend(self.oom_parser.parse(record));
            // The device escapes the line feeds inside a record.
            self.unread.extend(record.split("\\x0a").filter_map(|line| self.parser.parse(line)));
        }
        self.buffer.copy_within(whole..filled, 0);
        self.unfinished = if filled - whole < RECORD_BYTES { filled - whole } else { 0 };
        Some(count)
    }
}
