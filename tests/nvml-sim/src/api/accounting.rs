use super::{MIB, Out, supported};
use crate::code;
use crate::world::Handle;

const NOT_AVAILABLE: u32 = u32::MAX;

#[repr(C)]
struct Stats {
    gpu_util_pct: u32,
    memory_util_pct: u32,
    peak_memory: u64,
    active_ms: u64,
    started_us: u64,
    running: u32,
    reserved: [u32; 5],
}

exports! {
    fn nvmlDeviceGetAccountingMode(call, device: Handle, mode: Out<u32>) {
        mode.set(call.undivided(device)?.accounts.is_some().into())
    }

    fn nvmlDeviceGetAccountingBufferSize(call, device: Handle, size: Out<u32>) {
        supported(call.undivided(device)?.accounts.as_ref()).and(size.set(4000))
    }

    fn nvmlDeviceGetAccountingPids(call, device: Handle, count: Out<u32>, pids: Out<u32>) {
        let accounts = supported(call.undivided(device)?.accounts.as_ref())?;
        pids.set_list(count, accounts.iter().map(|account| account.pid).collect())
    }

    fn nvmlDeviceGetAccountingStats(call, device: Handle, pid: u32, stats: Out<Stats>) {
        let accounts = supported(call.undivided(device)?.accounts.as_ref())?;
        let account = accounts.iter().rfind(|account| account.pid == pid).ok_or(code::NOT_FOUND)?;
        stats.set(Stats {
            gpu_util_pct: NOT_AVAILABLE,
            memory_util_pct: NOT_AVAILABLE,
            peak_memory: account.peak_memory_mib * MIB,
            active_ms: (!account.running).into(),
            started_us: account.started_us,
            running: account.running.into(),
            reserved: [0; 5],
        })
    }
}
