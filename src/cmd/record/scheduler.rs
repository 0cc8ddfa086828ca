//! Wakes the recorder at the times of `--schedule` and of a cron `--rotate`.
//!
//! The scheduler fires up to half a second late and falls silent when the clock steps back, so it
//! only prompts: whether a row or a file is due is always decided from the time itself.

use anyhow::{Context, Result};
use tokio::sync::mpsc;
use tokio_cron_scheduler::{Job, JobScheduler};

use crate::config::Config;
use model::calendar::Calendar;

#[derive(Clone, Copy)]
pub enum Occasion {
    Row,
    Rotation,
}

/// Nothing runs without a cron expression, since the scheduler wakes four times a second.
pub struct Scheduler(Option<(JobScheduler, mpsc::Receiver<Occasion>)>);

impl Scheduler {
    pub async fn start(config: &Config) -> Result<Self> {
        let (sender, receiver) = mpsc::channel(4);
        let mut jobs = Vec::new();
        for (calendar, occasion) in
            [(&config.rows, Occasion::Row), (&config.store.rotate, Occasion::Rotation)]
        {
            let Calendar::Cron(cron) = calendar else { continue };
            for expression in cron.scheduler_expressions() {
                let sender = sender.clone();
                let job = Job::new(expression, move |_, _| {
                    let _ = sender.try_send(occasion);
                });
                jobs.push(job.with_context(|| format!("cannot schedule '{expression}'"))?);
            }
        }
        if jobs.is_empty() {
            return Ok(Self(None));
        }
        let scheduler = JobScheduler::new().await?;
        for job in jobs {
            scheduler.add(job).await?;
        }
        scheduler.start().await?;
        Ok(Self(Some((scheduler, receiver))))
    }

    /// Cancel-safe.
    pub async fn next(&mut self) -> Occasion {
        if let Some((_, receiver)) = &mut self.0
            && let Some(occasion) = receiver.recv().await
        {
            return occasion;
        }
        std::future::pending().await
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        if let Some((mut scheduler, _)) = self.0.take() {
            tokio::spawn(async move { scheduler.shutdown().await });
        }
    }
}
