//! Understands the kernel's lines about a process that it killed for memory. Users choose their
//! processes' names, so nothing is looked for behind one.

use crate::probe::host::cgroup;
use model::run::{OomCause, OomVictim};
use model::text;

#[derive(Default)]
pub struct OomParser {
    /// The PID and the run of the victim that has been announced.
    announced: Option<(u32, Option<String>)>,
    /// Before Linux 5.1, the victim is on the line after this.
    cause: Option<OomCause>,
}

impl OomParser {
    pub fn parse(&mut self, record: &str) -> Option<OomVictim> {
        let has_prefix = record.starts_with(|c: char| c.is_ascii_digit());
        let mut line = if has_prefix { record.split_once(';')?.1 } else { record };
        if let Some(fields) = line.strip_prefix("oom-kill:") {
            self.announced = announcement(fields);
            return None;
        }
        let causes = [("Out of memory", OomCause::Host), ("Memory cgroup out of", OomCause::Limit)];
        if let Some((_, cause)) = causes.into_iter().find(|(words, _)| line.starts_with(words)) {
            (self.cause, line) = (Some(cause), line.split_once(": ")?.1);
        }
        let (pid, rest) = line.strip_prefix("Killed process ")?.split_once(" (")?;
        let (pid, (name, _)) = (pid.parse().ok()?, rest.rsplit_once(')')?);
        let run_id = self.announced.take().filter(|(its, _)| *its == pid).and_then(|(_, run)| run);
        Some(OomVictim { pid, name: text::clean(name), cause: self.cause.take()?, run_id })
    }
}

/// Reads `constraint=…,task_memcg=PATH,task=NAME,pid=PID,uid=UID`.
fn announcement(fields: &str) -> Option<(u32, Option<String>)> {
    let (path, _) = fields.split_once(",task_memcg=")?.1.split_once(",task=")?;
    let pid = fields.rsplit_once(",pid=")?.1.split(',').next()?.parse().ok()?;
    Some((pid, cgroup::placement_of_path(path).group().map(str::to_owned)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_kernels_wording_and_is_not_fooled_by_a_name() {
        let log = "\
6,1,2,-;oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),oom_memcg=/slurm/uid_7/job_9,task_memcg=/slurm/uid_7/job_9/step_0,task=a,pid=1,pid=41,uid=7
3,2,2,-;Memory cgroup out of memory: Killed process 41 (a,pid=1) total-vm:9kB, anon-rss:8kB, UID:7
3,3,2,-;Out of memory (oom_kill_allocating_task): Killed process 42 (b) (c) total-vm:9kB
3,4,2,-;Out of memory: Kill process 40 (parent) score 900 or sacrifice child
3,5,2,-;Killed process 43 (child) total-vm:9kB
6,6,2,-;x;Out of memory: Killed process 44 (y)[7]: segfault at 0";
        let mut parser = OomParser::default();
        let victims = log.lines().filter_map(|line| parser.parse(line));
        let victim = |pid, name: &str, cause, run: Option<&str>| OomVictim {
            pid,
            name: name.into(),
            cause,
            run_id: run.map(str::to_owned),
        };
        assert_eq!(
            victims.collect::<Vec<_>>(),
            [
                victim(41, "a,pid=1", OomCause::Limit, Some("slurm:9")),
                victim(42, "b) (c", OomCause::Host, None),
                victim(43, "child", OomCause::Host, None),
            ]
        );
    }
}
