//! The benchmark's generator, at a size that is quick.

#[path = "../../../benches/report/planted/cluster/mod.rs"]
pub mod cluster;

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tempfile::TempDir;

use self::cluster::{Cluster, Expected};
use crate::support::*;

fn findings(dir: &TempDir, flags: &[&str]) -> Vec<Value> {
    let finished = run(gpulogd().arg("explain").arg(dir.path()).args(flags).arg("--format=json"));
    finished.expect_code(0).json()["findings"].as_array().unwrap().clone()
}

#[track_caller]
fn assert_judged_rightly(job: &Expected, findings: &[Value]) {
    let own: Vec<_> = findings.iter().filter(|finding| finding["job"] == job.job).collect();
    let mut true_kinds = job.allowed.clone();
    if let Some((kind, host, gpu)) = &job.planted {
        let is_it =
            |f: &&Value| json!([f["kind"], f["host"], f["gpu_index"]]) == json!([kind, host, gpu]);
        assert!(own.iter().any(is_it), "missed {job:?} among {own:#?}");
        true_kinds.push(kind);
    }
    for finding in own {
        assert!(true_kinds.contains(&finding["kind"].as_str().unwrap()), "{job:?}: {finding:#}");
    }
}

/// Returns the kinds that were planted.
fn check_the_review(cluster: Cluster) -> BTreeSet<&'static str> {
    let dir = TempDir::new().unwrap();
    let jobs = cluster.write(dir.path()).unwrap();
    let review = findings(&dir, &[]);
    jobs.iter().for_each(|job| assert_judged_rightly(job, &review));
    assert!(jobs.iter().filter(|job| job.planted.is_none()).count() > jobs.len() / 2);
    for finding in review.iter().filter(|finding| finding["job"].is_null()) {
        assert_eq!(finding["at_stake_gpu_hours"], 0.0, "{finding:#}");
    }
    let is_open = |finding: &&Value| finding["open"] == true;
    assert_eq!(Vec::from_iter(review.iter().filter(is_open).map(|it| &it["host"])), ["demo-02"]);
    let hours: Vec<_> = review.iter().map(|f| f["gpu_hours"].as_f64().unwrap()).collect();
    assert!(hours.windows(2).all(|pair| pair[0] + 0.001 > pair[1]), "{hours:?}");
    jobs.iter().filter_map(|job| Some(job.planted.as_ref()?.0)).collect()
}

const SMALL: Cluster = Cluster { hosts: 3, days: 2, interval: 60, seed: 1, first_release: false };

#[test]
fn the_review_finds_every_kind_of_problem_and_accuses_no_healthy_job() {
    assert_eq!(check_the_review(SMALL).len(), 18);
}

#[test]
fn so_it_does_in_five_minute_rows_without_the_newer_tables() {
    let cluster = Cluster { days: 4, interval: 300, seed: 2, first_release: true, ..SMALL };
    assert_eq!(check_the_review(cluster).len(), 15);
}

#[test]
fn a_job_alone_gets_the_findings_that_it_has_in_the_review() {
    let dir = TempDir::new().unwrap();
    let jobs = Cluster { interval: 300, seed: 3, ..SMALL }.write(dir.path()).unwrap();
    let (mut review, mut kinds) = (findings(&dir, &[]), BTreeSet::new());
    review.sort_by_key(Value::to_string);
    for job in jobs.iter().filter(|job| kinds.insert(job.planted.as_ref().map(|it| it.0))) {
        let mut alone = findings(&dir, &["--job", &job.job]);
        assert_judged_rightly(job, &alone);
        alone.sort_by_key(Value::to_string);
        let in_review: Vec<_> = review.iter().filter(|f| f["job"] == job.job).cloned().collect();
        assert_eq!(alone, in_review);
    }
}
