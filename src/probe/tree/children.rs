//! Starting and reaping a child in ways that std does not offer: with the signals that gpulogd
//! was itself started with, and with the kernel's figures for it.

use std::ffi::c_int;
use std::io;
use std::ops::Range;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use model::census::CpuTime;
use model::units::Bytes;

/// gpulogd leaves the real-time signals, above these, as it finds them.
const STANDARD_SIGNALS: Range<c_int> = 1..32;

/// Bit N is signal N.
static IGNORED_AT_START: AtomicU32 = AtomicU32::new(0);

/// Runs before `main`, because Rust's runtime then ignores SIGPIPE whatever it was.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_IGNORED_SIGNALS: extern "C" fn() = note_ignored_signals;

extern "C" fn note_ignored_signals() {
    for signal in STANDARD_SIGNALS {
        // SAFETY: with no new action this only reads, into plain data that outlives the call.
        let handler = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action.sa_sigaction
        };
        if handler == libc::SIG_IGN {
            IGNORED_AT_START.fetch_or(1 << signal, Ordering::Relaxed);
        }
    }
}

/// Whether gpulogd was started with one of the standard signals ignored, as `nohup` does.
pub fn was_ignored(signal: c_int) -> bool {
    IGNORED_AT_START.load(Ordering::Relaxed) >> signal & 1 == 1
}

/// Starts the command with the same signals ignored. Having a hook also makes std use `fork`:
/// after `vfork`, the kernel would count gpulogd's peak as the command's own.
pub fn spawn(command: &mut Command) -> io::Result<u32> {
    // SAFETY: between `fork` and `exec` the hook only loads an atomic and calls `signal`.
    unsafe {
        command.pre_exec(|| {
            for signal in STANDARD_SIGNALS.filter(|&signal| was_ignored(signal)) {
                libc::signal(signal, libc::SIG_IGN);
            }
            Ok(())
        })
    };
    command.spawn().map(|child| child.id())
}

/// A child that has ended, `pid` or any, which is left unreaped so that `/proc` still has it.
pub fn ended(pid: Option<u32>) -> Option<u32> {
    let (kind, id) = pid.map_or((libc::P_ALL, 0), |pid| (libc::P_PID, pid));
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: `info` is plain data that outlives the call. Its PID stays 0 if no child has ended.
    let pid = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(kind, id, &mut info, options);
        info.si_pid()
    };
    if pid == 0 { None } else { pid.try_into().ok() }
}

/// The status of a child that has ended, and the highest RSS and the CPU time of it and of those
/// that it reaped.
pub fn reap(pid: u32) -> Option<(ExitStatus, Bytes, CpuTime)> {
    let (pid, mut status) = (pid.try_into().ok()?, 0);
    // SAFETY: both pointers are to plain data that outlives the call.
    let (reaped, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(pid, &mut status, libc::WNOHANG, &mut usage), usage)
    };
    if reaped != pid {
        return None;
    }
    let peak = Bytes(u64::try_from(usage.ru_maxrss).ok()? * 1024);
    let cpu_time = CpuTime { user: duration(usage.ru_utime), system: duration(usage.ru_stime) };
    Some((ExitStatus::from_raw(status), peak, cpu_time))
}

fn duration(time: libc::timeval) -> Duration {
    Duration::from_secs(time.tv_sec.unsigned_abs())
        + Duration::from_micros(time.tv_usec.unsigned_abs())
}
