//! `/healthz`, and the recorder's own metrics.

use nvml_sim::{Driver, Effect, code};

use super::client::{Client, LISTEN};
use crate::support::*;

#[test]
fn health_follows_the_disk() {
    let machine = Machine::with_gpus(1);
    let shim = Shim::new(&machine);
    let recorder = shim.record(&LISTEN);
    let client = Client::of(&recorder);
    for (fault, value) in [("disk_error", libc::ENOSPC), ("disk_stall", 1)] {
        client.wait_for_health(200);
        shim.set(fault, value);
        assert_mentions(&client.wait_for_health(503), &["disk"]);
        let failing = client.scrape_until("a backlog", |it| it.own("backlog_bytes") > 0.0);
        assert_eq!((failing.own("writing"), failing.own("rows_dropped_total")), (0.0, 0.0));
        shim.set(fault, 0);
        let well = client.scrape_until("writing", |it| it.own("writing") == 1.0);
        assert!(well.own("rows_written_total") > failing.own("rows_written_total"));
    }
}

#[test]
fn it_is_unhealthy_until_there_is_a_driver_but_not_for_a_lost_gpu() {
    let machine = Machine::with_gpus(1);
    machine.change(|scenario| scenario.driver = Driver::Unloaded);
    let recorder = machine.start_recorder(&[&LISTEN[..], &["--wait-for-driver"]].concat());
    let client = Client::of(&recorder);
    let samples = client.scrape_until("a poll", |it| it.own("polls_total") > 0.0);
    assert_eq!((samples.own("driver_up"), samples.own("writing")), (0.0, 0.0));
    assert_eq!(samples.find("last_row_timestamp_seconds", ""), None);
    assert_mentions(&client.wait_for_health(503), &["no row"]);

    machine.change(|scenario| scenario.driver = Driver::Loaded);
    client.wait_for_health(200);
    assert_eq!(client.scrape().own("driver_up"), 1.0);
    machine.change_gpu(0, |gpu| gpu.faults.push(Effect::Error(code::GPU_IS_LOST).everywhere()));
    recorder.next_gpu_row(|row| row.is("status", "lost"));
    client.wait_for_health(200);
}
