//! Starting and reaping a child in the ways that its memory peak needs, which std does not offer.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

use crate::model::units::Bytes;

/// Starts the command by `fork`. After `vfork`, the kernel would count gpulogd's peak as its own.
pub fn spawn(command: &mut Command) -> io::Result<u32> {
    // SAFETY: the hook does nothing. Having one is what selects `fork`.
    unsafe { command.pre_exec(|| Ok(())) };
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
    u32::try_from(pid).ok().filter(|&pid| pid != 0)
}

/// Gives the status of a child that has ended, and the highest RSS of it and of those it reaped.
pub fn reap(pid: u32) -> Option<(ExitStatus, Bytes)> {
    let (pid, mut status) = (pid.try_into().ok()?, 0);
    // SAFETY: both pointers are to plain data that outlives the call.
    let (reaped, usage) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::wait4(pid, &mut status, libc::WNOHANG, &mut usage), usage)
    };
    let peak = Bytes(u64::try_from(usage.ru_maxrss).ok()? * 1024);
    (reaped == pid).then(|| (ExitStatus::from_raw(status), peak))
}
