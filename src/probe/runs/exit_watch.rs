//! How another's process ended, through a pidfd. It needs no privilege, and never blocks.

use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Resource, getrlimit, pidfd_open};

use crate::probe::host::procfs::ProcFs;
use model::run::{Exit, ExitNews};

/// The request and the bit of its mask that Linux 6.15 added for this.
const PIDFD_GET_INFO: libc::Ioctl = 0xC040_FF0B_u32 as libc::Ioctl;
const PIDFD_INFO_EXIT: u64 = 8;

/// Of the usual limit of 1,024 descriptors, the rest of gpulogd may need this many.
const DESCRIPTORS_OF_OTHERS: u64 = 940;

static OPEN_WATCHES: AtomicU64 = AtomicU64::new(0);

/// The first version of the kernel's `pidfd_info`.
#[repr(C)]
#[derive(Default)]
struct PidfdInfo {
    mask: u64,
    others: [u32; 13],
    wait_status: i32,
}

pub struct ExitWatch(OwnedFd);

impl ExitWatch {
    /// None if the kernel has no pidfds, descriptors are short, or the process is not the one that started at `start_ticks`.
    pub fn open(proc: &ProcFs, pid: u32, start_ticks: u64) -> Option<Self> {
        let pid_here = Pid::from_raw(pid.try_into().ok()?).filter(|_| proc.is_native())?;
        let watch = Self::on(pid_here)?;
        (proc.stat(pid)?.start_ticks == start_ticks).then_some(watch)
    }

    fn on(pid: Pid) -> Option<Self> {
        let watch = Self(pidfd_open(pid, PidfdFlags::empty()).ok()?);
        let needed = OPEN_WATCHES.fetch_add(1, Relaxed) + DESCRIPTORS_OF_OTHERS;
        getrlimit(Resource::Nofile).current.is_none_or(|limit| needed < limit).then_some(watch)
    }

    pub fn has_ended(&self) -> bool {
        poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }

    /// The status is there only once the process's parent has waited for it.
    pub fn news(&self) -> ExitNews {
        let mut info = PidfdInfo { mask: PIDFD_INFO_EXIT, ..PidfdInfo::default() };
        // SAFETY: the request names the size of `info`, which is plain data that outlives the call.
        let result = unsafe { libc::ioctl(self.0.as_raw_fd(), PIDFD_GET_INFO, &raw mut info) };
        if result != 0 {
            ExitNews::Unknown
        } else if info.mask & PIDFD_INFO_EXIT == 0 {
            ExitNews::Awaited
        } else {
            ExitNews::Known(Exit::of_wait_status(info.wait_status))
        }
    }
}

impl Drop for ExitWatch {
    fn drop(&mut self) {
        OPEN_WATCHES.fetch_sub(1, Relaxed);
    }
}

/// Tries it on a child.
pub fn kernel_gives_exits() -> bool {
    let mut command = std::process::Command::new("/proc/self/exe");
    let Ok(mut child) = command.arg("--version").stdout(std::process::Stdio::null()).spawn() else {
        return false;
    };
    let watch = ExitWatch::on(Pid::from_child(&child));
    child.wait().is_ok() && watch.is_some_and(|it| matches!(it.news(), ExitNews::Known(_)))
}
