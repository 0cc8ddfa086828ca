//! What gpulogd and its probe process say to each other.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use model::moment::Moment;
use model::query::{DisabledCall, Query};
use model::reading::GpuReading;
use model::selection::GpuSelection;

/// A driver that corrupts the probe's memory must not make the recorder allocate without bound.
const LARGEST_MESSAGE: usize = 64 << 20;
const LENGTH_BYTES: usize = size_of::<u32>();

/// The first message to the probe. Every later one is a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    /// The library's path, which need not be UTF-8.
    pub library: std::ffi::OsString,
    pub stall_timeout: Duration,
}

impl Setup {
    pub fn library_path(&self) -> PathBuf {
        PathBuf::from(&self.library)
    }
}

/// Asks for one sweep of the GPUs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    /// One more than the previous request's, unless there is a hole between the two.
    pub number: u64,
    /// Whether to read what the `activity` table needs.
    pub activity: bool,
    pub gpus: GpuSelection,
    pub stall_timeout: Duration,
    pub options: PollOptions,
    pub disabled_calls: Vec<DisabledCall>,
}

impl Request {
    pub fn disabled_on(&self, gpu_index: u32) -> Vec<Query> {
        let own = self.disabled_calls.iter().filter(|call| call.gpu_index == gpu_index);
        own.map(|call| call.query).collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PollOptions {
    /// The poll closes a row. Unless that is a quick one, read the details and every process list.
    pub closing: bool,
    /// An earlier row of the same second has read what seldom changes, and this one repeats that.
    pub is_quick_row: bool,
    /// A measured run has ended, so the span of activity ends too.
    pub ends_run: bool,
    /// A later poll closes one within a second.
    pub is_row_near: bool,
    /// Read the process lists at the full rate, whatever they cost.
    pub unpaced: bool,
    /// Read the driver's accounting for the listed processes and for these.
    pub accounting: Option<Vec<u32>>,
    /// Record each call, and ask again for what was unsupported.
    pub trace: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Reply {
    /// The library is initialised, so from here on a silence is a hang.
    Opened,
    Ready {
        driver_version: String,
    },
    Swept(Sweep),
    /// The driver cannot be used. The probe exits after saying so.
    Failed(String),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sweep {
    /// Its end.
    pub at: Moment,
    pub took: Duration,
    pub driver_time: Duration,
    /// A call stalled on the way, so the readings do not follow on from the last ones.
    pub stalled: bool,
    pub gpus: Vec<GpuReading>,
    /// The index and UUID of each GPU that the request did not select.
    pub unselected: Vec<(u32, String)>,
}

/// Makes room for `usual_bytes` at once.
pub fn encode(message: &impl Serialize, usual_bytes: usize) -> io::Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(usual_bytes);
    frame.resize(LENGTH_BYTES, 0);
    let mut frame = postcard::to_extend(message, frame).map_err(io::Error::other)?;
    let length = u32::try_from(frame.len() - LENGTH_BYTES).map_err(io::Error::other)?;
    frame[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
    Ok(frame)
}

/// Collects bytes until they make a message.
#[derive(Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    filled: usize,
}

impl Inbox {
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let Some((length, rest)) = self.bytes[..self.filled].split_first_chunk() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes(*length) as usize;
        if length > LARGEST_MESSAGE {
            return Err(io::Error::other("oversized message"));
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        let message = postcard::from_bytes(body).map_err(io::Error::other)?;
        self.bytes.copy_within(LENGTH_BYTES + length..self.filled, 0);
        self.filled -= LENGTH_BYTES + length;
        Ok(Some(message))
    }

    /// Reads once, and says whether that left `source` empty.
    pub fn fill(&mut self, mut source: impl Read) -> io::Result<bool> {
        if self.filled == self.bytes.len() {
            self.bytes.resize((self.filled * 2).max(4096), 0);
        }
        match source.read(&mut self.bytes[self.filled..]) {
            Ok(0) => return Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(false),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(true),
            Err(error) => return Err(error),
        }
        Ok(self.filled < self.bytes.len())
    }

    /// Blocks until a message is whole.
    pub fn receive<T: DeserializeOwned>(&mut self, mut source: impl Read) -> io::Result<T> {
        loop {
            if let Some(message) = self.take()? {
                return Ok(message);
            }
            self.fill(&mut source)?;
        }
    }
}
