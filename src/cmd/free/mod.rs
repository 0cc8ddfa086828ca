//! `gpulogd free`: one poll, judged by `top`'s rule, or one each second until there are enough.

mod offers;

use std::cmp::Reverse;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};

use self::offers::Offers;
use super::poll_loop::PollLoop;
use super::{live, say, top, warn};
use crate::analysis::ticks::Ticks;
use crate::analysis::top::Top;
use crate::analysis::top::snapshot::{DeviceUse, Snapshot};
use crate::cli::free::FreeArgs;
use crate::config::Config;
use crate::probe::clock;
use crate::probe::monitor::{MonitorSettings, RELEASE_TIMEOUT};
use model::calendar::DAY;

const POLL: Duration = Duration::from_secs(1);
const LONGEST_SCAN: Duration = Duration::from_secs(10);

/// A whole GPU or a MIG instance.
struct Device<'a> {
    uuid: &'a str,
    is_instance: bool,
    state: &'a DeviceUse,
}

pub fn run(args: &FreeArgs) -> Result<ExitCode> {
    let started = SystemTime::now();
    let mut config = top::config(&args.reservations, &args.live)?;
    config.monitor.host_stats = false;
    // It takes a second to measure, and says nothing of who has a GPU.
    config.monitor.activity = false;
    super::block_on(async {
        let settings = MonitorSettings { poll: POLL, ..config.monitor.clone() };
        let ticks = Ticks::Every { period: POLL, since: clock::steady() };
        let mut polls = PollLoop::start(settings, ticks)?;
        let outcome = find(args, &config, &mut polls, started).await;
        polls.monitor.stop(RELEASE_TIMEOUT);
        writeln!(io::stdout(), "{}", outcome?)?;
        Ok(ExitCode::SUCCESS)
    })
}

async fn find(
    args: &FreeArgs,
    config: &Config,
    polls: &mut PollLoop,
    started: SystemTime,
) -> Result<String> {
    let (wanted, mut top) = (args.count.get(), Top::new(config.host.clone()));
    let mut polled = live::first_poll(polls, top::poll_options(), config, DAY).await?;
    let mut is_first = true;
    loop {
        top::new_warnings(&polled).for_each(warn);
        let snapshot = top.add(&polled.poll, &polled.steps);
        if polled.poll.reservations.are_unread {
            anyhow::ensure!(
                args.wait || started.elapsed().is_ok_and(|waited| waited < LONGEST_SCAN),
                "cannot tell which GPUs are reserved, since reading that hangs: check the file \
                 systems of --reservations-dir and --kubelet-dir"
            );
            polled = top::next_poll(polls).await?;
            continue;
        }
        let all = devices(&snapshot);
        let mut fit: Vec<_> = all.iter().filter(|device| will_do(device.state, args)).collect();
        let offers = Offers::lock();
        if args.wait {
            // Another that waited has just taken these, and its job is not on them yet.
            fit.retain(|device| !offers.went_to_a_waiter(device.uuid, started));
        }
        if fit.len() >= wanted {
            let chosen = choose(&fit, wanted, |uuid| offers.latest(uuid));
            chosen.iter().for_each(|uuid| offers.add(uuid, args.wait));
            return Ok(chosen.join(","));
        }
        drop(offers);
        if is_first {
            explain_the_lack(args, &all, fit.len())?;
            is_first = false;
        }
        polled = top::next_poll(polls).await?;
    }
}

fn devices(snapshot: &Snapshot) -> Vec<Device<'_>> {
    let mut devices = Vec::new();
    for gpu in &snapshot.gpus {
        let whole = (gpu.instances.is_none()).then_some((&gpu.gpu_uuid, false, &gpu.device));
        let instances = gpu.instances.iter().flatten().map(|it| (&it.mig_uuid, true, &it.device));
        for (uuid, is_instance, state) in whole.into_iter().chain(instances) {
            devices.extend(uuid.as_deref().map(|uuid| Device { uuid, is_instance, state }));
        }
    }
    devices
}

fn will_do(device: &DeviceUse, args: &FreeArgs) -> bool {
    match args.min_memory {
        Some(least) => device.reserved_by.is_empty() && device.memory_free_mib >= Some(least.mib()),
        None => device.free,
    }
}

/// `fit` has at least `wanted`, and `offered` says when one was last named to someone.
fn choose<'a>(
    fit: &[&Device<'a>],
    wanted: usize,
    offered: impl Fn(&str) -> Option<SystemTime>,
) -> Vec<&'a str> {
    // Those who cannot see each other's offers, as in two containers, start at different places.
    // Neighbours stay together, since they often have the fastest link.
    let first = getrandom::u32().unwrap_or(0) as usize % (fit.len() / wanted) * wanted;
    let mut order: Vec<_> = (0..fit.len()).collect();
    order.sort_by_cached_key(|&position| {
        let Device { uuid, is_instance, state } = fit[position];
        let room = if state.free { None } else { state.memory_free_mib.map(|mib| mib as u64) };
        let turn = (position + fit.len() - first) % fit.len();
        (!state.free, *is_instance, offered(uuid), Reverse(room), turn)
    });
    order.truncate(wanted);
    order.sort_by_key(|&position| (!fit[position].state.free, position));
    order.into_iter().map(|position| fit[position].uuid).collect()
}

/// Fails unless there is a point in waiting.
fn explain_the_lack(args: &FreeArgs, all: &[Device<'_>], fit: usize) -> Result<()> {
    let wanted = args.count.get();
    let least_mib = args.min_memory.map_or(0.0, |least| least.mib());
    let is_large_enough =
        |it: &&Device| it.state.memory_total_mib.is_none_or(|mib| mib >= least_mib);
    let possible = all.iter().filter(is_large_enough).count();
    let state = if args.min_memory.is_some() { "have that much room" } else { "are free" };
    let lack = format!("{fit} of {} GPUs {state}, and -n is {wanted}", all.len());
    if possible < wanted {
        let size = if possible < all.len() { " of that size" } else { "" };
        bail!("-n is {wanted}, but the number of GPUs{size} here is {possible}: ask for less");
    } else if !args.wait {
        bail!("{lack}: add --wait, or see who has them with gpulogd top");
    }
    say(format_args!("{lack}: waiting"));
    Ok(())
}
