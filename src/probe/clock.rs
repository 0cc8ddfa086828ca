//! Reads the machine's clocks, and waits on one.

use std::io;
use std::time::Duration;

use chrono::{SubsecRound, Utc};
use rustix::time::{
    ClockId, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, clock_gettime,
    timerfd_create, timerfd_settime,
};
use tokio::net::unix::pipe;

use model::moment::Moment;

pub fn now() -> Moment {
    Moment { wall: Utc::now().trunc_subsecs(3), steady: steady() }
}

/// Cut to the four decimals of the files, so that durations add up exactly there.
pub fn steady() -> Duration {
    let time = clock_gettime(ClockId::Boottime);
    Duration::new(time.tv_sec.unsigned_abs(), (time.tv_nsec / 100_000 * 100_000) as u32)
}

/// Wakes the thread once per wait. Tokio's own timer wakes it again at each level of its wheel.
pub struct Wakeup {
    /// Not a pipe, but this is tokio's safe way to wait on a descriptor.
    timer: pipe::Receiver,
    set_for: Option<Duration>,
}

impl Wakeup {
    pub fn new() -> io::Result<Self> {
        let flags = TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC;
        let timer = timerfd_create(TimerfdClockId::Monotonic, flags)?;
        Ok(Self { timer: pipe::Receiver::from_owned_fd_unchecked(timer)?, set_for: None })
    }

    /// Waits until [`steady`] reaches `deadline`. Cancel-safe.
    pub async fn until(&mut self, deadline: Duration) -> io::Result<()> {
        while let Some(left) = deadline.checked_sub(steady()).filter(|left| !left.is_zero()) {
            if self.set_for != Some(deadline) {
                let it_value = Timespec::try_from(left).map_err(io::Error::other)?;
                let once = Itimerspec { it_interval: Timespec::default(), it_value };
                timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
                self.set_for = Some(deadline);
            }
            // Setting the timer again clears it, so it need not be read.
            self.timer.readable().await?;
            let _ = self.timer.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
            self.set_for = None;
        }
        Ok(())
    }
}
