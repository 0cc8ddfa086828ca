//! The rules that need minutes or days. tests/cli/faults/health.rs has those that need none.

use std::sync::Arc;
use std::time::Duration;

use super::*;
use model::health::*;
use model::moment::Moment;
use model::reading::{Details, GpuReading, Identity, Sample};

const FULL: PcieLink = PcieLink { generation: 4, width: 16 };
const NOTHING: [&str; 0] = [];

/// One GPU that is polled every second, and whose health is read every 20 s.
#[derive(Default)]
struct Machine {
    monitor: HealthMonitor,
    now: Moment,
    util_pct: u32,
    pstate: Option<u32>,
    health: HealthReading,
}

impl Machine {
    fn with_link(link: PcieLink, util_pct: u32) -> Self {
        let mut machine = Self { util_pct, ..Self::default() };
        machine.health.pcie = Some(PcieReading { link, max_link: Some(FULL), replays: Some(9) });
        machine
    }

    /// Its link has been [`FULL`], and now is `link`.
    fn fallen_to(link: PcieLink, util_pct: u32) -> Self {
        let mut machine = Self::with_link(FULL, util_pct);
        machine.boot_into("first");
        assert_eq!(machine.run(20), NOTHING);
        machine.pcie().link = link;
        machine
    }

    fn pcie(&mut self) -> &mut PcieReading {
        self.health.pcie.as_mut().unwrap()
    }

    /// The names of the events in that time.
    fn run(&mut self, seconds: u64) -> Vec<&'static str> {
        let identity = Arc::new(Identity { uuid: "GPU-a".into(), ..Identity::default() });
        let mut events = Vec::new();
        for _ in 0..seconds {
            let mut sample = Sample { gpu_util_pct: Some(self.util_pct), ..Sample::default() };
            if self.now.steady.as_secs().is_multiple_of(20) {
                sample.health = Some(self.health.clone());
                sample.details = Some(Details { pstate: self.pstate, ..Details::default() });
            }
            let gpus = vec![GpuReading::new(0, Arc::clone(&identity), Ok(sample))];
            let poll = Poll { at: self.now, gpus, ..Poll::default() };
            self.monitor.add(&poll, &[Step { seconds: 1.0, ..Step::default() }], &mut events);
            self.now = self.now + Duration::from_secs(1);
        }
        events.iter().map(|occurrence| occurrence.event.kind().name()).collect()
    }

    fn restart(&mut self) {
        self.boot_into("");
    }

    fn boot_into(&mut self, boot_id: &str) {
        let (concerns, pcie_links) =
            (self.monitor.concerns(), self.monitor.take_changed_links().unwrap_or_default());
        let state = RecorderState { concerns, pcie_links, ..RecorderState::default() };
        let saved = serde_json::from_str(&serde_json::to_string(&state).unwrap()).unwrap();
        self.monitor = HealthMonitor::resume(saved, boot_id.to_owned(), None);
    }
}

#[test]
fn a_link_that_stays_narrow_or_slow_through_a_minute_of_load_is_reported_once() {
    for link in [PcieLink { width: 8, ..FULL }, PcieLink { generation: 3, ..FULL }] {
        let mut machine = Machine::fallen_to(link, 90);
        assert_eq!(machine.run(60), NOTHING);
        assert_eq!(machine.run(20), ["link_degraded"]);
        for util_pct in [0, 90, 0] {
            machine.util_pct = util_pct;
            assert_eq!(machine.run(600), NOTHING);
        }
        machine.restart();
        assert_eq!(machine.run(600), ["link_degraded"]);
        machine.pcie().link = FULL;
        assert_eq!(machine.run(600), ["health_recovered"]);
    }
}

#[test]
fn a_link_that_was_never_better_is_told_of_once_ever_and_is_no_problem() {
    for link in [PcieLink { width: 8, ..FULL }, PcieLink { generation: 3, ..FULL }] {
        let mut machine = Machine::with_link(link, 90);
        assert_eq!(machine.run(600), ["link_limited"]);
        assert!(machine.monitor.concerns().is_empty());
        machine.restart();
        assert_eq!(machine.run(600), NOTHING);
        machine.pcie().link.width = 4;
        assert_eq!(machine.run(600), ["link_degraded"]);
    }
}

#[test]
fn after_a_reboot_a_resting_link_is_cleared_unless_it_still_lacks_lanes() {
    for (width, expected) in [(16, "health_recovered"), (8, "link_degraded")] {
        let mut machine = Machine::fallen_to(PcieLink { generation: 3, width: 8 }, 90);
        assert_eq!(machine.run(600), ["link_degraded"]);
        machine.boot_into("second");
        (machine.pcie().link, machine.util_pct) = (PcieLink { generation: 1, width }, 0);
        assert_eq!(machine.run(600), [expected]);
    }
}

#[test]
fn a_reading_above_the_maximum_is_not_remembered() {
    let mut machine = Machine::fallen_to(PcieLink { width: 32, ..FULL }, 90);
    assert_eq!(machine.run(20), NOTHING);
    machine.pcie().link = FULL;
    assert_eq!(machine.run(600), NOTHING);
}

#[test]
fn a_link_that_rests_at_generation_1_is_no_fault() {
    let resting = PcieLink { generation: 1, width: 8 };
    let mut machine = Machine::with_link(resting, 0);
    for _ in 0..10 {
        // The first reading of each load still finds the link at rest.
        for (link, util_pct, seconds) in [(resting, 0, 600), (resting, 90, 20), (FULL, 90, 40)] {
            (machine.pcie().link, machine.util_pct) = (link, util_pct);
            assert_eq!(machine.run(seconds), NOTHING);
        }
    }
}

#[test]
fn a_desktop_that_is_busy_at_resting_clocks_is_no_load() {
    let mut machine = Machine::fallen_to(PcieLink { generation: 1, ..FULL }, 55);
    machine.pstate = Some(8);
    assert_eq!(machine.run(600), NOTHING);
    machine.pstate = Some(2);
    assert_eq!(machine.run(600), ["link_degraded"]);
}

#[test]
fn a_refused_count_hides_no_flag() {
    let mut machine = Machine::default();
    machine.health.remapped_rows.has_failed = Some(true);
    machine.health.retired_pages.is_pending = Some(true);
    assert_eq!(machine.run(60), ["memory_degraded", "memory_degraded"]);
}

#[test]
fn an_invented_link_is_no_fault_but_a_real_one_that_falls_as_low_is() {
    let lowest = PcieLink { generation: 1, width: 1 };
    let mut machine = Machine::with_link(lowest, 90);
    assert_eq!(machine.run(600), NOTHING);
    machine.pcie().link = FULL;
    assert_eq!(machine.run(20), NOTHING);
    machine.pcie().link = lowest;
    assert_eq!(machine.run(80), ["link_degraded"]);
}

#[test]
fn replays_count_by_their_rate() {
    let mut machine = Machine::with_link(FULL, 90);
    let mut run = |per_reading: u64, readings: usize| {
        let mut events = Vec::new();
        for _ in 0..readings {
            *machine.pcie().replays.as_mut().unwrap() += per_reading;
            events.extend(machine.run(20));
        }
        events
    };
    // Generation 4 x16 may have 16 a minute.
    assert_eq!(run(5, 100), NOTHING);
    assert_eq!(run(6, 100), ["link_degraded"]);
    assert_eq!(run(0, 25), NOTHING);
    assert_eq!(run(0, 10), ["health_recovered"]);
}

#[test]
fn an_nvlink_must_have_been_up_and_be_down_twice_running() {
    let mut machine = Machine::default();
    let mut run = |is_up: bool, seconds| {
        let link = |is_up| NvLinkReading { is_up: Some(is_up), ..NvLinkReading::default() };
        machine.health.nvlinks = vec![link(false), link(is_up)];
        machine.run(seconds)
    };
    for (is_up, seconds) in [(false, 600), (true, 20), (false, 20), (true, 20), (false, 20)] {
        assert_eq!(run(is_up, seconds), NOTHING);
    }
    assert_eq!(run(false, 600), ["link_degraded"]);
    machine.restart();
    assert_eq!(machine.run(600), ["link_degraded"]);
    machine.health.nvlinks[1].is_up = Some(true);
    assert_eq!(machine.run(20), ["health_recovered"]);
}

#[test]
fn nvlink_recoveries_clear_after_ten_quiet_minutes_and_a_count_that_falls_is_none() {
    let mut machine = Machine::default();
    let mut run = |total, seconds| {
        machine.health.nvlinks =
            vec![NvLinkReading { recoveries: Some(total), ..Default::default() }];
        machine.run(seconds)
    };
    assert_eq!([run(40, 600), run(0, 600)].concat(), NOTHING);
    assert_eq!([run(1, 300), run(2, 600)].concat(), ["link_degraded"]);
    assert_eq!(run(2, 20), ["health_recovered"]);
}

#[test]
fn the_fabric_has_five_minutes_to_be_joined() {
    let mut machine = Machine::default();
    let mut run = |state, seconds| {
        machine.health.fabric = Some(state);
        machine.run(seconds)
    };
    for state in [FabricState::Joining, FabricState::Sound, FabricState::Joining] {
        assert_eq!(run(state, 300), NOTHING);
    }
    assert_eq!(run(FabricState::Joining, 600), ["link_degraded"]);
    assert_eq!(run(FabricState::Sound, 20), ["health_recovered"]);
    assert_eq!(run(FabricState::NotProbed, 300), NOTHING);
    assert_eq!(run(FabricState::NotProbed, 600), ["link_degraded"]);
}

#[test]
fn a_problem_outlasts_missing_readings_for_a_day() {
    let mut machine = Machine::default();
    machine.health.recovery_action = Some(1);
    assert_eq!(machine.run(20), ["recovery_needed"]);
    machine.health.recovery_action = None;
    machine.now = machine.now + Duration::from_secs(86_000);
    assert_eq!((machine.run(20).len(), machine.monitor.concerns().len()), (0, 1));
    assert_eq!((machine.run(400).len(), machine.monitor.concerns().len()), (0, 0));
}
