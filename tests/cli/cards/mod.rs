//! The recorder on each real card's profile, against what `nvidia-smi` printed on that card.
//!
//! The CSV files here hold those figures under `nvidia-smi`'s names, apart from the simulator's
//! profiles. tests/nvml-sim/README.md credits the captures, and says that the loads of the T4 and
//! the A10G are made up.

mod columns;
mod printed;

use nvml_sim::{CARDS, Sampling, Scenario};

use self::printed::Printed;
use crate::support::*;

fn machine_with(card: &str, load: &str, sampling: Sampling) -> (Machine, Printed) {
    let machine = Machine::new(Scenario { sampling, ..Scenario::of_card(card, load).unwrap() });
    let printed = Printed::on(card, load);
    let proc_root = machine.proc_root();
    for process in &printed.processes {
        let (pid, name) = (process.known("pid") as u32, process.text("command"));
        let cmdline = format!("{name}\0").into();
        proc_root.add(&FakeProcess { name: name.into(), cmdline, ..FakeProcess::new(pid) });
    }
    (machine, printed)
}

/// Every call that gpulogd makes is in the card's library, unless that is old, and it refuses only what it lacks.
fn check_doctor(machine: &Machine, printed: &Printed) {
    let mut command = machine.command(&["doctor", "--json", "--proc-root", "proc"]);
    let report = run(command.args(["--kmsg", "kmsg"])).expect_code(0).json();
    let gpu = &report["gpus"][0];
    assert_eq!(gpu["accounting"], printed.gpu.is("accounting.mode", "Enabled"), "{gpu}");
    let is_old = printed.gpu.text("driver_version").starts_with("515.");
    for call in gpu["calls"].as_array().unwrap() {
        let is_too_new = is_old && call["error"] == "not in this driver";
        assert!(
            call["error"].is_null() || call["error"] == "not supported" || is_too_new,
            "{call}"
        );
    }
}

fn check_logs(logs: &Logs, machine: &Machine, printed: &Printed, sampling: Sampling) {
    let gpu = logs.gpus.last().unwrap();
    columns::check_gpu(gpu, printed, &machine.gpu(0).uuid);
    columns::check_instances(logs, gpu, printed);
    columns::check_processes(logs, gpu, printed);
    columns::check_work(logs, printed, sampling);
    let alarms: Vec<_> = logs.events.iter().filter(|row| !row.is("severity", "info")).collect();
    assert!(alarms.is_empty(), "{alarms:#?}");
}

fn check_card(card: &str) {
    let flags = ["--proc-root", "proc", "--interval", "1s", "--poll", "250ms", "--count", "5"];
    let runs = [("idle", Sampling::Ring), ("loaded", Sampling::Ring), ("loaded", Sampling::Exact)];
    let machines = runs.map(|(load, sampling)| machine_with(card, load, sampling));
    let recorders = machines.each_ref().map(|(machine, _)| machine.start_recorder(&flags));
    for (position, recorder) in recorders.into_iter().enumerate() {
        let (machine, printed) = &machines[position];
        check_logs(&recorder.finish(), machine, printed, runs[position].1);
        check_doctor(machine, printed);
    }
}

/// It takes over a minute, since a link is judged only after that much load.
#[test]
fn a_row_each_minute_has_what_nvidia_smi_printed_and_the_node_check_passes() {
    let set_ups = CARDS.iter().flat_map(|card| [(card, "idle"), (card, "loaded")]);
    let machines: Vec<_> =
        set_ups.map(|(card, load)| machine_with(card, load, Sampling::Ring)).collect();
    let flags = ["--interval", "60s", "--proc-root", "proc"];
    let recorders: Vec<_> = machines.iter().map(|(machine, _)| machine.record(&flags)).collect();
    for _ in 0..7 {
        machines.last().unwrap().0.wait_for_calls("GetPowerUsage", 10);
    }
    for ((machine, printed), recorder) in machines.iter().zip(recorders) {
        let status =
            || run(gpulogd().args(["status", "--strict", "--json"]).arg(machine.log_dir()));
        status().expect_code(0);
        let mut logs = recorder.stop();
        assert_eq!(status().json()["attention"], serde_json::json!([]));
        // The stop may have come just after a row.
        let stop = logs.gpus.last().unwrap().clone();
        if stop.known("duration_s") < 5.0 {
            for table in [&mut logs.gpus, &mut logs.mig, &mut logs.processes] {
                table.retain(|row| !row.is("timestamp", stop.text("timestamp")));
            }
        }
        check_logs(&logs, machine, printed, Sampling::Ring);
    }
}

macro_rules! a_test_for_each {
    ($($test:ident $card:literal)*) => {
        $(#[test]
        fn $test() {
            check_card($card);
        })*

        #[test]
        fn no_profile_is_left_out() {
            assert_eq!(CARDS, [$($card),*]);
        }
    };
}

a_test_for_each! {
    a10g "a10g"
    h100 "h100"
    h100_in_mig_mode "h100-mig"
    h200 "h200"
    h200_in_mig_mode "h200-mig"
    l40s "l40s"
    rtx_2080_super_on_driver_595 "rtx-2080-super-595"
    rtx_2080_super_on_driver_610 "rtx-2080-super-610"
    rtx_4080_super "rtx-4080-super"
    t4 "t4"
}
