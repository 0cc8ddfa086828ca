use serde::{Deserialize, Serialize};

use crate::{Activity, Bursts, Fault, Health, NvLinkCounters, RingSample};

/// One physical GPU. A reading of `None` (`null`) is answered with `NOT_SUPPORTED`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Gpu {
    /// If empty, this and `pci_bus` and `serial` are made from the GPU's position.
    pub uuid: String,
    pub name: String,
    /// Replaces `name`, for bytes that are not UTF-8.
    pub name_bytes: Option<Vec<u8>>,
    pub serial: String,
    pub pci_bus: u32,
    pub pci_device: u32,
    /// The N of `/dev/nvidiaN`. `None` makes it the GPU's index.
    pub minor: Option<u32>,
    /// An `nvmlGpuVirtualizationMode_t`: 0 on bare metal, 1 passed through, 3 on a vGPU host.
    pub virtualization_mode: u32,
    pub memory_total_mib: Option<u64>,
    pub memory_reserved_mib: u64,
    /// In use besides the reserve and what the processes hold.
    pub memory_other_mib: u64,
    pub util_pct: Option<u32>,
    pub memory_util_pct: u32,
    pub encoder_util_pct: Option<u32>,
    pub decoder_util_pct: Option<u32>,
    pub power_w: Option<f64>,
    pub power_limit_w: Option<f64>,
    /// The energy counter, which grows at `power_w`.
    pub energy_j: Option<f64>,
    pub temperature_c: Option<u32>,
    pub memory_temperature_c: Option<u32>,
    pub fan_pct: Option<u32>,
    pub sm_clock_mhz: Option<u32>,
    pub memory_clock_mhz: Option<u32>,
    pub pstate: Option<u32>,
    /// NVML's mask of clock event reasons.
    pub throttle_reasons: Option<u64>,
    /// For each of the mask's lowest bits, a counter that grows while the bit is set.
    pub throttle_ns: Option<[u64; 11]>,
    /// Bits whose counters grow although the mask lacks them, as an idle RTX 2080's power cap does.
    pub counted_reasons: u64,
    /// Corrected and uncorrected errors so far.
    pub ecc_errors: Option<[u64; 2]>,
    pub health: Health,
    pub processes: Vec<Process>,
    pub has_gpm: bool,
    /// Outside MIG mode.
    pub activity: Activity,
    pub nvlink_counters: Option<NvLinkCounters>,
    pub bursts: Option<Bursts>,
    /// The samples taken before the last change. The simulator keeps it.
    pub ring: Vec<RingSample>,
    /// If not 0, the compute list starts short and gains this many entries with each call.
    pub list_growth: usize,
    /// Process utilization asks for 100 entries and includes PID 0 and stale samples.
    pub junk_samples: bool,
    /// `Some` turns accounting on. The records follow `processes` by themselves.
    pub accounts: Option<Vec<Account>>,
    /// `Some` turns MIG mode on.
    pub mig: Option<Vec<Instance>>,
    /// Under MIG, the parent answers `NO_PERMISSION` for its memory and processes.
    pub mig_parent_refuses: bool,
    /// A MIG device lists the processes of its whole GPU instance, as it does the memory.
    /// `nvml.h` leaves open whether it does.
    pub mig_lists_siblings: bool,
    /// Field IDs that are answered with `NOT_SUPPORTED`.
    pub refused_fields: Vec<u32>,
    /// Append one to raise it in every event set that the GPU is registered with. 79, 119 and 120
    /// come only as the GPU-unavailable event, which drivers before 565 lack.
    pub xids: Vec<u64>,
    /// The GPU instance and compute instance that Xids are attributed to.
    pub xid_instance: Option<[u32; 2]>,
    /// Faults in the calls on this GPU or its instances, the look-up of its handle included.
    pub faults: Vec<Fault>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Process {
    pub pid: u32,
    /// The lists that it is in.
    pub kinds: Vec<Kind>,
    pub memory_mib: Option<u64>,
    /// A peak too brief for any list to show, which only accounting knows.
    pub peak_memory_mib: u64,
    pub sm_util_pct: u32,
    pub encoder_util_pct: u32,
    pub decoder_util_pct: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Compute,
    Graphics,
    Mps,
}

/// What accounting remembers of a process, also after it ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub pid: u32,
    pub peak_memory_mib: u64,
    pub running: bool,
    /// Microseconds since the epoch.
    pub started_us: u64,
}

/// A MIG device: one compute instance. Those with the same `gpu_instance` share its memory, and each
/// reports all of it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Instance {
    pub uuid: String,
    pub gpu_instance: u32,
    pub compute_instance: u32,
    /// The end of its name. If empty, it is made from the slices and the memory.
    pub profile: String,
    /// The compute instance's own. Its GPU instance has the sum over those that share it.
    pub slices: u32,
    pub memory_total_mib: u64,
    /// In use besides what the processes hold.
    pub memory_other_mib: u64,
    /// The first compute instance's stands for its GPU instance.
    pub activity: Activity,
    pub processes: Vec<Process>,
}

impl Default for Gpu {
    fn default() -> Self {
        Self {
            uuid: String::new(),
            name: "NVIDIA H100 80GB HBM3".into(),
            name_bytes: None,
            serial: String::new(),
            pci_bus: 0,
            pci_device: 0,
            minor: None,
            virtualization_mode: 0,
            memory_total_mib: Some(81_559),
            memory_reserved_mib: 512,
            memory_other_mib: 0,
            util_pct: Some(0),
            memory_util_pct: 0,
            encoder_util_pct: Some(0),
            decoder_util_pct: Some(0),
            power_w: Some(70.0),
            power_limit_w: Some(700.0),
            energy_j: Some(1e6),
            temperature_c: Some(35),
            memory_temperature_c: Some(40),
            fan_pct: Some(30),
            sm_clock_mhz: Some(1410),
            memory_clock_mhz: Some(2619),
            pstate: Some(0),
            throttle_reasons: Some(0),
            throttle_ns: Some([1_000_000_000; 11]),
            counted_reasons: 0,
            ecc_errors: Some([0, 0]),
            health: Health::default(),
            processes: Vec::new(),
            has_gpm: false,
            activity: Activity::default(),
            nvlink_counters: None,
            bursts: None,
            ring: Vec::new(),
            list_growth: 0,
            junk_samples: false,
            accounts: None,
            mig: None,
            mig_parent_refuses: false,
            mig_lists_siblings: false,
            refused_fields: Vec::new(),
            xids: Vec::new(),
            xid_instance: None,
            faults: Vec::new(),
        }
    }
}

impl Gpu {
    /// An idle GPU whose identity is made from `number`.
    pub fn numbered(number: usize) -> Self {
        let mut gpu = Self::default();
        gpu.identify(number);
        gpu
    }

    pub(crate) fn identify(&mut self, number: usize) {
        if self.uuid.is_empty() {
            self.uuid = format!("GPU-5a1e0000-0000-4000-8000-{number:012x}");
        }
        if self.serial.is_empty() {
            self.serial = format!("165{number:010}");
        }
        if (self.pci_bus, self.pci_device) == (0, 0) {
            self.pci_bus = 0x18 + number as u32;
        }
    }

    /// The compute instances in the same GPU instance as `instance`, itself included.
    pub(crate) fn siblings(&self, instance: &Instance) -> impl Iterator<Item = &Instance> {
        let id = instance.gpu_instance;
        self.mig.iter().flatten().filter(move |other| other.gpu_instance == id)
    }

    pub(crate) fn gpu_instance_slices(&self, instance: &Instance) -> u32 {
        self.siblings(instance).map(|sibling| sibling.slices).sum()
    }

    pub(crate) fn update_accounts(&mut self) {
        let Some(accounts) = &mut self.accounts else { return };
        for account in accounts.iter_mut() {
            account.running &= self.processes.iter().any(|process| process.pid == account.pid);
        }
        for process in &self.processes {
            let (pid, peak) = (process.pid, process.peak_memory_mib);
            let peak_memory_mib = peak.max(process.memory_mib.unwrap_or(0));
            match accounts.iter_mut().find(|account| account.pid == pid && account.running) {
                Some(known) => known.peak_memory_mib = known.peak_memory_mib.max(peak_memory_mib),
                None => {
                    let started_us = crate::counters::epoch_us();
                    accounts.push(Account { pid, peak_memory_mib, running: true, started_us });
                }
            }
        }
    }
}

impl Default for Process {
    fn default() -> Self {
        Self::new(0, 0)
    }
}

impl Process {
    /// An idle compute process.
    pub fn new(pid: u32, memory_mib: u64) -> Self {
        Self {
            pid,
            kinds: vec![Kind::Compute],
            memory_mib: Some(memory_mib),
            peak_memory_mib: 0,
            sm_util_pct: 0,
            encoder_util_pct: 0,
            decoder_util_pct: 0,
        }
    }

    pub fn busy(self, sm_util_pct: u32) -> Self {
        Self { sm_util_pct, ..self }
    }

    pub fn listed_as(self, kinds: &[Kind]) -> Self {
        Self { kinds: kinds.into(), ..self }
    }
}

impl Instance {
    /// An empty instance with the profile `{slices}g.{10 × slices}gb`.
    pub fn new(gpu_instance: u32, slices: u32) -> Self {
        Self {
            uuid: format!("MIG-5a1e0000-0000-5000-8000-{gpu_instance:06x}{slices:06x}"),
            gpu_instance,
            slices,
            memory_total_mib: 9984 * u64::from(slices),
            ..Self::default()
        }
    }
}
