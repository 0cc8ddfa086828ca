//! Finds the launcher of a GPU process: its highest ancestor of the same user below the nearest
//! shell, multiplexer, SSH or notebook server, editor or service manager. Under `gpulogd time` it is
//! the command. Any of it can block.

use clap::{Args, FromArgMatches};

use crate::cli::time::TimeArgs;
use crate::probe::host::procfs::{ProcFs, Stat, number_after};
use model::text;

const MOST_ANCESTORS: usize = 64;

/// The programs that start one run after another, and are part of none.
#[rustfmt::skip]
const STARTERS: &[&str] = &[
    "sh", "ash", "bash", "dash", "zsh", "ksh", "mksh", "csh", "tcsh", "fish", "nu", "xonsh", "pwsh",
    "tmux", "screen", "zellij", "dtach", "abduco",
    "sshd", "sshd-session", "dropbear", "mosh-server", "tailscaled", "login", "su", "runuser",
    "jupyter-lab", "jupyterlab", "jupyter-labhub", "jupyter-notebook", "notebook", "jupyter-server",
    "jupyter_server", "jupyter-nbclassic", "jupyterhub", "jupyterhub-singleuser", "marimo", "rserver",
    "code", "code-server", "codium", "cursor", "zed", "vi", "vim", "nvim", "emacs", "pycharm", "spyder",
    "systemd", "init", "tini", "dumb-init", "docker-init", "supervisord", "runsv", "s6-supervise",
    "cron", "crond", "atd", "tsp", "pueued", "containerd-shim", "conmon", "gnome-shell", "plasmashell",
    "slurmstepd", "pbs_mom", "sbatchd",
];
/// An editor's remote half runs as `node` or `java`, from such a directory.
const EDITOR_DIRECTORIES: [&str; 6] = [
    "/.vscode-server",
    "/.vscode/",
    "/.cursor-server",
    "/.windsurf-server",
    "/code-server/",
    "/JetBrains/",
];

/// A GPU process, or one of its ancestors.
pub struct Ancestor {
    pub pid: u32,
    pub stat: Stat,
    pub uid: Option<u32>,
    /// Arguments, each ended by a NUL.
    pub cmdline: Vec<u8>,
}

/// A process, and then its ancestors of the same user.
pub struct Lineage {
    pub processes: Vec<Ancestor>,
    /// A position among them.
    pub launcher: usize,
    /// The `--label` of the `gpulogd time` above it.
    pub label: String,
}

impl Lineage {
    /// None if there is no such process.
    pub fn of(proc: &ProcFs, pid: u32) -> Option<Self> {
        let mut processes = vec![Ancestor::read(proc, pid, None)?];
        while let Some(child) = processes.last().filter(|_| processes.len() < MOST_ANCESTORS)
            && let Some(parent) = Ancestor::read(proc, child.stat.parent, Some(child))
        {
            processes.push(parent);
        }
        if let Some((time, label)) =
            (1..processes.len()).find_map(|at| Some((at, processes[at].label()?)))
        {
            return Some(Self { processes, launcher: time - 1, label });
        }
        let is_top = |pair: &[Ancestor]| pair[0].is_kernel() || pair[1].is_starter();
        let launcher = processes.windows(2).position(is_top).unwrap_or(processes.len() - 1);
        Some(Self { processes, launcher, label: String::new() })
    }
}

impl Ancestor {
    /// With a `child`, none unless it is of the same user and can have started that.
    fn read(proc: &ProcFs, pid: u32, child: Option<&Self>) -> Option<Self> {
        let stat = proc.stat(pid)?;
        let status = proc.read_text(format!("{}/status", proc.directory_of(pid, &stat)))?;
        let uid = number_after(&status, "Uid:").and_then(|uid| uid.try_into().ok());
        if let Some(child) = child {
            // A child is in its parent's session, or leads its own. Otherwise it is an orphan that
            // some reaper has adopted.
            let is_adopted = ![stat.session, child.pid].contains(&child.stat.session);
            if pid == 1 || uid != child.uid || is_adopted {
                return None;
            }
        }
        Some(Self { pid, stat, uid, cmdline: proc.cmdline(pid).unwrap_or_default() })
    }

    fn arguments(&self) -> impl Iterator<Item = &str> {
        self.cmdline.split(|&byte| byte == 0).map(|word| str::from_utf8(word).unwrap_or_default())
    }

    /// What it goes by. A script has its own name in the kernel, and its shell's as its first argument.
    fn names(&self) -> Vec<&str> {
        let program = self.arguments().next().map(plain_name).unwrap_or_default();
        let mut names = vec![plain_name(&self.stat.name), program];
        if program.starts_with("python") || program == "jupyter" {
            let mut words = self.arguments().skip(1).filter(|word| !word.starts_with('-'));
            let script =
                if program == "jupyter" { program } else { words.next().map_or("", plain_name) };
            names.push(match (script, words.next()) {
                ("jupyter", Some("lab" | "notebook" | "server")) => "jupyter-server",
                _ => script,
            });
        }
        names
    }

    fn is_starter(&self) -> bool {
        let program = self.arguments().next().unwrap_or_default();
        let is_starter = |name: &&str| STARTERS.iter().any(|it| it.eq_ignore_ascii_case(name));
        self.names().iter().any(is_starter)
            || EDITOR_DIRECTORIES.iter().any(|it| program.contains(it))
    }

    /// A notebook's kernel is a run, whatever started it. Its forks have the same command line.
    fn is_kernel(&self) -> bool {
        !self.stat.is_fork && self.names().iter().any(|name| name.starts_with("ipykernel"))
    }

    /// None unless it is a `gpulogd time` that runs a command. Empty if that has no label.
    fn label(&self) -> Option<String> {
        let mut arguments = self.arguments();
        let has_usual_name = plain_name(arguments.next()?).starts_with("gpulogd");
        if arguments.next()? != "time" {
            return None;
        }
        // It may be of another release, with other flags.
        let parser = TimeArgs::augment_args(clap::Command::new("time")).ignore_errors(true);
        let matches = parser.no_binary_name(true).try_get_matches_from(arguments).ok()?;
        let label = TimeArgs::from_arg_matches(&matches).ok().and_then(|args| args.label);
        // Under another name only the flag tells it from the likes of `xargs time`.
        (has_usual_name || label.is_some()).then(|| text::clean(&label.unwrap_or_default()))
    }
}

/// `bash` of `/bin/bash` and of a login shell's `-bash`, and `tmux` of the title `tmux: server`.
fn plain_name(name: &str) -> &str {
    let name = name.split([':', ' ']).next().unwrap_or_default();
    name.rsplit('/').next().unwrap_or_default().trim_start_matches('-')
}
