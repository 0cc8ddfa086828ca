//! Time that stops or jumps. Only the recorder's own view of the clock is changed.

use std::thread::sleep;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use nvml_sim::{Effect, Process};
use rustix::process::{Pid, kill_process};

use super::wall_seconds;
use crate::support::*;

#[test]
fn sigstop_leaves_one_long_row_and_no_burst() {
    let machine = Machine::with_gpus(1);
    let recorder = machine.record(&["--stall-timeout", "1s"]);
    recorder.signal(Signal::STOP);
    // The pause is the input here, not a wait for something.
    sleep(Duration::from_millis(2500));
    recorder.signal(Signal::CONT);
    recorder.wait_for_intervals(3);
    let rows = recorder.logs().gpus;
    let logs = recorder.stop();

    assert_unbroken(&rows);
    let slots: Vec<_> =
        rows.iter().map(|it| it.time("timestamp").timestamp_millis() / 100).collect();
    assert!(slots.is_sorted_by(|earlier, later| earlier < later), "{rows:#?}");
    let paused = rows.iter().find(|row| wall_seconds(row) > 2.0).expect("a long row");
    assert!(paused.known("duration_s") < wall_seconds(paused) - 2.0, "{paused:?}");
    assert!(paused.known("energy_j") < 70.0 * (paused.known("duration_s") + 1.0), "{paused:?}");
    assert!(!logs.events_named("gap").is_empty(), "{:#?}", logs.events);
    assert_eq!(machine.calls("nvmlInit"), 1, "the pause was blamed on the driver");
}

#[test]
fn a_freeze_in_the_middle_of_a_driver_call_is_no_stalled_gpu() {
    let machine =
        Machine::with_gpu(|gpu| gpu.faults.push(Effect::DelayMs(300.0).on("GetMemoryInfo")));
    let recorder = machine.record(&["--stall-timeout", "2s"]);
    let signal_all = |signal| {
        for pid in [vec![recorder.pid()], descendants(recorder.pid())].concat() {
            kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
        }
    };
    signal_all(Signal::STOP);
    sleep(Duration::from_secs(3));
    signal_all(Signal::CONT);
    assert_mentions(recorder.wait_for_event("gap").text("message"), &["gpulogd was stopped"]);
    assert_eq!(recorder.stop().events_named("gpu_stalled").len(), 0);
}

#[test]
fn steps_of_a_year_either_way_invent_no_time_and_delete_no_file() {
    const YEAR_S: i64 = 365 * 86_400;
    let machine = Machine::with_gpu(|gpu| {
        gpu.util_pct = Some(50);
        gpu.processes.push(Process::new(5_000_001, 1).busy(50));
    });
    let (start, shim) = (Instant::now(), Shim::new(&machine));
    let recorder = shim.record(&["--keep", "7d"]);
    let first_file = Logs::files_of("gpus", &machine.log_dir()).remove(0);
    for (offset_s, sm_util_pct) in [(YEAR_S, 60), (-YEAR_S, 70), (0, 80)] {
        shim.set("clock_offset_s", offset_s);
        machine.change_gpu(0, |gpu| gpu.processes[0].sm_util_pct = sm_util_pct);
        let stepped = recorder.wait_for("a row with the new utilization", |logs| {
            logs.processes
                .iter()
                .find(|it| it.number("sm_util_pct") == Some(sm_util_pct.into()))
                .cloned()
        });
        let offset = stepped.time("timestamp") - Utc::now();
        assert!((offset - TimeDelta::seconds(offset_s)).abs() < TimeDelta::hours(1), "{stepped:?}");
    }
    let logs = recorder.stop();
    let elapsed_s = start.elapsed().as_secs_f64();

    assert!(first_file.exists() && logs.events_named("files_deleted").is_empty());
    assert!(logs.gpus.len() as f64 <= elapsed_s * 10.0 + 6.0, "a burst of rows");
    assert!(
        logs.gpus.iter().all(|row| row.known("duration_s") >= 0.0 && row.known("energy_j") >= 0.0)
    );
    assert!(total(&logs.gpus, "duration_s") <= elapsed_s);
    assert!(total(&logs.gpus, "energy_j") <= 70.0 * elapsed_s);
    assert!(!logs.events_named("gap").is_empty(), "{:#?}", logs.events);
    assert_eq!(logs.events_named("process_started").len(), 1);
}

#[test]
fn a_start_on_a_clock_that_is_a_year_ahead_deletes_no_file() {
    let machine = Machine::with_gpus(1);
    machine.record_rows(2, &[]);
    let first_file = Logs::files_of("gpus", &machine.log_dir()).remove(0);
    let shim = Shim::new(&machine);
    shim.set("clock_offset_s", 365 * 86_400);
    // A pass deletes before it compresses.
    let recorder = shim.record(&["--keep", "7d", "--compress-after", "0s"]);
    wait_until("the file to be tidied", || !first_file.exists());
    recorder.stop();
    assert!(first_file.with_extension("csv.gz").exists());
}
