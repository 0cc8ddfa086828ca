//! Help and hints as a person at a terminal gets them. Man pages and completions keep every flag.

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Command, CommandFactory, Error, Parser};

use super::Cli;
use super::logs::OTHER_LOGS;

/// What `-h` says of a command. It fits 80 columns and 24 lines.
struct Summary {
    name: &'static str,
    about: &'static str,
    /// Each by its ID.
    flags: &'static [(&'static str, &'static str)],
}

const OUTPUT: &str = "Write to this file; its extension is the format";
const GPUS: (&str, &str) = ("gpus", "Only these GPUs: 0,2 or 0-3 or UUIDs");

/// For every command that reads logs.
const FILTERS: &[(&str, &str)] = &[
    ("paths", "Files or directories [default: your recorder's logs]"),
    ("since", "From this time on: 7d, today, \"tuesday 15:00\""),
    ("until", "Before this time"),
    ("at", "At this moment"),
    ("run", "Only these runs, by name, ID or PID"),
    ("last", "Only your latest run"),
    ("user", "Only these users"),
    ("job", "Only these jobs"),
    GPUS,
];

const RECORDER: Summary = Summary {
    name: "gpulogd",
    about: "With no command, it records every NVIDIA GPU and process in rotating CSV files",
    flags: &[
        ("interval", "Time between rows [default: 60s]"),
        ("log_dir", "Where to write [default: ./gpulogd-logs]"),
        ("stdout", "Print a table, or a list of columns, instead"),
        ("demo", "Record simulated GPUs"),
    ],
};

/// A command that is not here is left out of the recorder's `-h`.
#[rustfmt::skip]
const COMMANDS: &[Summary] = &[
    Summary { name: "time", about: "Run a command, and report its peak GPU memory, RAM and energy", flags: &[
        ("command", "The command. Every flag after its name is its own"),
        ("label", "A name for the run"),
        ("output", OUTPUT),
        ("append", "Add to that file, as the runs of a sweep do"),
        ("json", "Print JSON"),
        ("pid", "Follow a process that is running already"),
        ("keywords", "Also follow commands that have this word"),
        ("poll", "Time between readings [default: 100ms]"),
        ("log_dir", "Also record the run here, each second"),
        ("co2_per_kwh", "Add the CO2 of the energy"),
        GPUS,
    ] },
    Summary { name: "top", about: "Show who is on each GPU, and which GPUs are free", flags: &[
        ("dir", "Show the hosts of this log tree, not this machine"),
        ("host", "Only these hosts of the tree, in detail"),
        ("at", "The tree at this moment: 03:00, \"tuesday 15:00\""),
        ("once", "Print once and exit"),
        ("json", "Print JSON once and exit"),
        ("interval", "Time between readings [default: 1s]"),
        GPUS,
        ("demo", "Show simulated GPUs and jobs"),
    ] },
    Summary { name: "watch", about: "Print a line per GPU, and name who made its memory jump", flags: &[
        ("interval", "Time between lines [default: 2s]"),
        ("duration", "Stop after this long"),
        ("threshold", "Mark larger changes in memory [default: 100MiB]"),
        ("processes", "List each process under its GPU"),
        GPUS,
        ("demo", "Show simulated GPUs and jobs"),
    ] },
    Summary { name: "free", about: "Print free GPUs, for CUDA_VISIBLE_DEVICES", flags: &[
        ("count", "How many [default: 1]"),
        ("min_memory", "A GPU that others use will do if it has this room"),
        ("wait", "Wait until there are that many"),
        GPUS,
    ] },
    Summary { name: "runs", about: "List what ran, how much it needed and how it ended", flags: &[
        ("format", "table, csv or json"),
    ] },
    Summary { name: "plot", about: "Draw runs or GPUs over time, in the terminal or as SVG", flags: &[
        ("figures", "memory,util,power,sm,tensor,clock,temperature,cpu,ram"),
        ("output", "Write to this .svg or .txt file"),
    ] },
    Summary { name: "explain", about: "Say what went wrong with a run, and who is wasting what", flags: &[
        ("output", "Write to this .txt, .json or .html file"),
        ("hide_others", "Name no other user, job or command"),
        ("per_user", "Also write a message to each user here"),
        ("exempt", "Do not judge user=, account= or partition=NAME"),
        ("host", "Only these hosts"),
    ] },
    Summary { name: "report", about: "Sum up who used the GPUs, who left them idle, and the cost", flags: &[
        ("by", "A line for each user, job, gpu, host, day, …"),
        ("figures", "The figures to show, or all"),
        ("output", "Write to this .txt, .csv, .json, .html or .xlsx file"),
    ] },
    Summary { name: "events", about: "List faults and other events", flags: &[
        ("severity", "At least info, warning or error"),
        ("event", "Only these events, such as xid,oom_kill"),
        ("follow", "Go on to print new events"),
    ] },
    Summary { name: "export", about: "Write the logs as one CSV, xlsx, Parquet or .npy file", flags: &[
        ("output", OUTPUT),
        ("table", "gpus, processes, runs, events or another"),
        ("resample", "Merge rows into intervals this long, such as 1h"),
    ] },
    Summary { name: "status", about: "Show how the recorder is doing, or with --all every host", flags: &[
        ("dir", "Its directory, or a tree [default: your recorder's]"),
        ("all", "A line for each host in the tree, worst first"),
        ("host", "Only this host; with --all, a pattern"),
        ("silent_after", "Allow for a tree that is copied this late"),
        ("strict", "Also exit 1 if a GPU needs attention"),
        ("json", "Print JSON"),
    ] },
    Summary { name: "stop", about: "End the recorder", flags: &[] },
    Summary { name: "doctor", about: "Show what this machine can report", flags: &[] },
];

/// Words that people try as commands, with what they were after.
const MISTAKEN_COMMANDS: [(&[&str], &str); 5] = [
    (&["history", "jobs", "list", "ls", "last", "log", "logs"], "'gpulogd runs' lists what ran"),
    (&["chart", "graph", "draw", "show"], "'gpulogd plot' draws runs and GPUs"),
    (&["available", "avail", "pick", "wait"], "'gpulogd free' prints free GPUs"),
    (&["ps", "who", "smi", "stat", "monitor"], "'gpulogd top' shows who is on each GPU"),
    (&["start", "record", "daemon"], "it records with no command: nohup gpulogd --interval 60s &"),
];

impl Cli {
    /// As `parse`, which exits after help or a mistake.
    pub fn parse_for_people() -> Self {
        Self::try_parse().unwrap_or_else(|error| match error.kind() {
            ErrorKind::DisplayHelp => help().err().unwrap_or(error).exit(),
            ErrorKind::InvalidSubcommand => with_hint(error).exit(),
            _ => error.exit(),
        })
    }
}

/// Parses the command line again, with flags and words that suit the help which it asks for.
fn help() -> Result<(), Error> {
    let is_short =
        std::env::args_os().find(|arg| arg == "-h" || arg == "--help").is_some_and(|it| it == "-h");
    let mut recorder = Cli::command();
    if !is_short {
        let recorder = recorder.mut_subcommands(without_other_logs).mut_subcommands(without_held);
        return recorder.try_get_matches().map(drop);
    }
    recorder = recorder.mut_subcommands(|command| {
        match COMMANDS.iter().position(|summary| summary.name == command.get_name()) {
            Some(position) => shortened(command, &COMMANDS[position]).display_order(position),
            None => command.hide(true),
        }
    });
    let template = "{about}\n\n{subcommands}\n\n{options}{after-help}";
    let recorder = shortened(recorder, &RECORDER).disable_help_subcommand(true);
    recorder.help_template(template).try_get_matches().map(drop)
}

fn shortened(command: Command, summary: &Summary) -> Command {
    if summary.flags.is_empty() {
        return command.about(summary.about);
    }
    let reads_logs = command.get_arguments().any(|arg| arg.get_id() == "paths");
    let flags = [summary.flags, if reads_logs { FILTERS } else { &[] }].concat();
    let shorten = |arg: Arg| match flags.iter().position(|(id, _)| arg.get_id() == id) {
        Some(position) => {
            let arg = arg.help(flags[position].1).help_heading(None).display_order(position);
            let takes_values = arg.get_action().takes_values();
            arg.hide_possible_values(takes_values).hide_default_value(takes_values)
        }
        None => arg.hide(true),
    };
    let examples = command.get_after_help().map(StyledStr::to_string).unwrap_or_default();
    let examples: String = examples
        .lines()
        .filter(|line| line.len() < 80)
        .take(3)
        .map(|line| format!("{line}\n"))
        .collect();
    let has_positionals = command.get_positionals().next().is_some();
    let arguments = if has_positionals { "{positionals}\n{options}" } else { "{options}" };
    command
        .mut_args(shorten)
        .about(summary.about)
        .after_help(format!("{examples}--help shows everything."))
        .help_template(
            ["{about}\n\n{usage-heading} {usage}\n\n", arguments, "{after-help}"].concat(),
        )
}

/// Only `report` spells out the flags for other tools' logs.
fn without_other_logs(command: Command) -> Command {
    let is_for_them = |arg: &Arg| arg.get_help_heading() == Some(OTHER_LOGS);
    let flags = command.get_arguments().filter(|arg| is_for_them(arg));
    let flags: Vec<_> = flags.filter_map(Arg::get_long).map(|name| format!("--{name}")).collect();
    if flags.is_empty() || command.get_name() == "report" {
        return command;
    }
    let examples = command.get_after_help().map(StyledStr::to_string).unwrap_or_default();
    let pointer = format!("For other tools' logs, gpulogd report --help has {}.", flags.join(", "));
    command
        .mut_args(|arg| if is_for_them(&arg) { arg.hide(true) } else { arg })
        .after_help(format!("{pointer}\n\n{examples}"))
}

/// Every command that reads logs accepts `--held`, but it only changes an export.
fn without_held(command: Command) -> Command {
    let is_export = command.get_name() == "export";
    command.mut_args(|arg| if arg.get_id() == "held" { arg.hide(!is_export) } else { arg })
}

fn with_hint(mut error: Error) -> Error {
    let typed = error.get(ContextKind::InvalidSubcommand).map(ToString::to_string);
    let typed = typed.unwrap_or_default();
    if let Some((_, hint)) = MISTAKEN_COMMANDS.iter().find(|(words, _)| words.contains(&&*typed)) {
        error.remove(ContextKind::SuggestedSubcommand);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![(*hint).into()]));
    }
    error
}
