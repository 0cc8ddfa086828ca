//! The Slurm, PBS or LSF job that a cgroup path belongs to.

use model::text;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct CgroupJob {
    /// As the `job` cell.
    pub name: String,
    /// Only Slurm has steps.
    pub step: String,
}

pub fn in_cgroup(path: &str) -> Option<CgroupJob> {
    let parts: Vec<_> = path.split('/').collect();
    if let Some(job) = slurm(&parts) {
        return Some(job);
    }
    let name = pbs(&parts).or_else(|| lsf(&parts))?;
    Some(CgroupJob { name, step: String::new() })
}

fn slurm(parts: &[&str]) -> Option<CgroupJob> {
    let root = parts.iter().position(|part| {
        *part == "slurm" || part.starts_with("slurm_") || part.ends_with("slurmstepd.scope")
    })?;
    let mut below = parts[root..].iter();
    let id = below.find_map(|part| match part.strip_prefix("job_") {
        Some(number) if is_number(number) => Some(number),
        None if is_sluid(part) => Some(*part),
        _ => None,
    })?;
    let step = below.find(|part| part.starts_with("step_")).map_or("", |step| step);
    Some(CgroupJob { name: format!("slurm:{id}"), step: text::clean(step) })
}

/// `ROOT[/jobid|/jobs]/4101.server`, or `pbspro.slice/pbspro-4101.server.slice`.
fn pbs(parts: &[&str]) -> Option<String> {
    let root = parts.iter().position(|part| {
        let name = part.trim_end_matches(".service").trim_end_matches(".slice");
        ["pbspro", "pbs_jobs", "pbs", "torque"].contains(&name)
    })?;
    let job = parts[root + 1..].iter().find(|part| !["jobid", "jobs"].contains(part))?;
    // systemd escapes the brackets in a slice's name.
    let job = job.replace("\\x5b", "[").replace("\\x5d", "]");
    let id = job.rsplit_once("pbspro-").map_or(job.as_str(), |(_, id)| id);
    Some(format!("pbs:{}", leading_job_id(id)?))
}

/// `lsf/CLUSTER/job.4103.PID.TIME`.
fn lsf(parts: &[&str]) -> Option<String> {
    let root = parts.iter().position(|part| *part == "lsf")?;
    let job = parts[root..].iter().find_map(|part| part.strip_prefix("job."))?;
    Some(format!("lsf:{}", leading_job_id(job)?))
}

/// What comes before the first dot, if it is `4101` or an array's member, `4101[2]`.
fn leading_job_id(name: &str) -> Option<&str> {
    let id = name.split('.').next()?;
    let is_valid = match id.split_once('[') {
        Some((array, rest)) => is_number(array) && rest.strip_suffix(']').is_some_and(is_number),
        None => is_number(id),
    };
    if is_valid { Some(id) } else { None }
}

fn is_number(text: &str) -> bool {
    (1..=20).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Slurm 26.05 names a job's cgroup with `s` and 13 base-32 digits, which hide its number.
fn is_sluid(name: &str) -> bool {
    name.strip_prefix('s').is_some_and(|digits| {
        digits.len() == 13 && digits.bytes().all(|b| b.is_ascii_digit() || b.is_ascii_uppercase())
    })
}

pub fn is_named_by_sluid(job: &str) -> bool {
    job.strip_prefix("slurm:").is_some_and(is_sluid)
}

/// The job in a title such as `slurmstepd: [123.batch]`.
pub fn in_step_daemon_title(title: &str) -> Option<String> {
    let (_, rest) = title.strip_prefix("slurmstepd")?.split_once('[')?;
    let number: u64 = rest.split(['.', ']', '+']).next()?.parse().ok()?;
    Some(format!("slurm:{number}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pbs_and_lsf_jobs() {
        for (path, job) in [
            ("/pbspro.service/jobid/4101.head", "pbs:4101"),
            ("/pbs_jobs.service/jobid/2404743.opbs.example.org/child", "pbs:2404743"),
            ("/pbs_jobs.service/jobid/12345[1].pbs", "pbs:12345[1]"),
            ("/pbspro/4101.head", "pbs:4101"),
            ("/pbspro.slice/pbspro-4101\\x5b2\\x5d.head\\x2d1.slice", "pbs:4101[2]"),
            ("/pbs_jobs.service/jobs/12345", "pbs:12345"),
            ("/pbs_jobs.service/jobs/12345.1/3", "pbs:12345"),
            ("/torque/77.head", "pbs:77"),
            ("/lsf/cluster1/job.42420.1234.1767225600", "lsf:42420"),
            ("/lsf/cluster1/job.42420[7].1234.1767225600", "lsf:42420[7]"),
            ("/system.slice/pbs.service", ""),
            ("/pbs_jobs.service/jobid", ""),
            ("/pbs_jobs.service/jobid/1,2.head", ""),
            ("/lsf/cluster1", ""),
            ("/batch/job.42420.1", ""),
        ] {
            assert_eq!(in_cgroup(path).unwrap_or_default().name, job, "{path}");
        }
    }

    #[test]
    fn only_a_step_daemons_title_names_a_job() {
        assert_eq!(in_step_daemon_title("slurmstepd: [4711.batch]").unwrap(), "slurm:4711");
        assert_eq!(in_step_daemon_title("vim [4711.0]"), None);
    }
}
