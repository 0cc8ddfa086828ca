//! Reading Parquet. tests/system/rewritten checks the files that other programs make of ours.

mod damage;
mod needed_files;
mod other_writers;
mod same_answers;
mod with_the_logs;

use serde_json::Value;

use crate::export::site::{Site, gpu, process};

const ARCHIVE: &str = "export logs --format parquet --partitioned -o tree";
const DAY: i64 = 24 * 60;

/// Hosts `a` and `b`, each with an hour of one busy GPU on each of `days`, in `logs` and in `tree`.
fn archived(days: i64) -> Site {
    let site = Site::new();
    for (host, day) in ["a", "b"].into_iter().flat_map(|host| (0..days).map(move |day| (host, day)))
    {
        let gpus: Vec<_> = (0..60).map(|minute| gpu(host, 0, day * DAY + minute)).collect();
        site.log(host, day * DAY, &gpus);
        site.log(host, day * DAY, &gpus.iter().map(|gpu| process(gpu, 7)).collect::<Vec<_>>());
    }
    site.run(ARCHIVE).expect_code(0);
    site
}

/// The GPU-hours of `user-a`, and the warnings.
#[track_caller]
fn hours(site: &Site, arguments: &str) -> (f64, Vec<String>) {
    let report =
        site.run(&format!("report {arguments} --by user --format json")).expect_code(0).json();
    assert_eq!(report["rows"][0]["user"], "user-a", "{report}");
    let text = |warning: &Value| warning.as_str().unwrap().to_owned();
    let warnings = report["warnings"].as_array().unwrap().iter().map(text).collect();
    (report["rows"][0]["gpu_hours"].as_f64().unwrap(), warnings)
}
