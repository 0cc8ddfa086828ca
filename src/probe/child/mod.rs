//! The probe process: the same binary, started again to be the only one inside the driver.
//!
//! A sweeper thread answers requests. The main thread never calls the driver: it replaces a
//! sweeper that stalls, and ends the process when the recorder hangs up or dies.

mod all_gpus;
mod gpu_count;
mod one_gpu;
mod stall_timer;
mod sweeper;

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use self::sweeper::Sweepers;
use super::call_board;
use super::nvml::{self, Library};
use super::wire::{Inbox, Setup};

/// The probe's `argv[0]`, which is how the binary knows to be one, and its name in `ps`.
pub const NAME: &str = "gpulogd-probe";
/// How long a clean shutdown of the library may take before the process ends without one.
pub const SHUTDOWN_GRACE: Duration = Duration::from_millis(1500);

pub fn is_this_process() -> bool {
    std::env::args_os().next().is_some_and(|name| name == NAME)
}

pub fn run() -> ExitCode {
    let library = Arc::new(OnceLock::new());
    let outcome = serve(&library);
    let has_failed = outcome.is_err();
    let (done, finished) = mpsc::channel();
    let shut_down = thread::Builder::new().spawn(move || {
        if let Ok(sweepers) = outcome {
            sweepers.release_gpus();
        }
        if let Some(library) = library.get() {
            library.shut_down();
        }
        done.send(())
    });
    if shut_down.is_ok() && finished.recv_timeout(SHUTDOWN_GRACE).is_err() {
        // The library's exit handlers would hang as well.
        let _ = signal_hook::low_level::raise(signal_hook::consts::SIGKILL);
    }
    // For the same reason they are skipped here: a stalled thread may hold the library's locks.
    signal_hook::low_level::exit(i32::from(has_failed))
}

fn serve(library: &Arc<OnceLock<Library>>) -> io::Result<Arc<Sweepers>> {
    // `pkill gpulogd` and systemd signal both processes, and the recorder still needs a last poll.
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::new(AtomicBool::new(false)))?;
    }
    let _ = rustix::thread::set_name(&std::ffi::CString::new(NAME)?);
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    call_board::attach()?;
    let mut inbox = Inbox::default();
    let setup: Setup = inbox.receive(&socket)?;
    let sweepers = Sweepers::new(socket.try_clone()?, inbox, setup.stall_timeout);
    let opened = Arc::clone(library);
    sweepers.start(move || {
        open(&setup.library_path()).map(|library| *opened.get_or_init(|| library))
    })?;
    while !hung_up_within(&socket, sweepers.supervise()?)? {}
    sweepers.retire(SHUTDOWN_GRACE / 3);
    Ok(sweepers)
}

fn hung_up_within(socket: &UnixStream, wait: Duration) -> io::Result<bool> {
    let wait = Timespec::try_from(wait).map_err(io::Error::other)?;
    match poll(&mut [PollFd::new(socket, PollFlags::RDHUP)], Some(&wait)) {
        Err(rustix::io::Errno::INTR) => Ok(false),
        ready => Ok(ready? > 0),
    }
}

/// The toolkit's stub fails just as a missing driver does, but it prints a banner first.
fn open(path: &Path) -> Result<Library, String> {
    let printed = capture_stdout();
    let library = Library::open(path, || {
        nvml::flush_c_stdio();
        let mut banner = String::new();
        if let Ok(mut file) = printed {
            let _ = file.rewind().and_then(|()| file.take(4096).read_to_string(&mut banner));
        }
        let banner = banner.to_lowercase();
        banner.contains("stub") || banner.contains("you should always run with libnvidia-ml")
    });
    // Stderr is /dev/null.
    let _ = rustix::stdio::dup2_stdout(io::stderr());
    library
}

fn capture_stdout() -> io::Result<File> {
    let file = File::from(memfd_create(c"stdout", MemfdFlags::CLOEXEC)?);
    rustix::stdio::dup2_stdout(&file)?;
    Ok(file)
}
