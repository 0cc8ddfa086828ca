//! A process that is not followed, and that came onto a GPU or grew on it during the run.

use model::units::Bytes;

/// These name everyone's programs, so `-w` with one would charge the run for strangers.
const INTERPRETERS: [&str; 10] =
    ["python", "ipython", "pypy", "node", "java", "julia", "ruby", "perl", "bash", "MATLAB"];
const SCRIPT_ENDINGS: [&str; 6] = [".py", ".js", ".jar", ".jl", ".R", ".sh"];

pub struct Newcomer {
    pub pid: u32,
    pub name: String,
    pub command: String,
    pub gpu_index: u32,
    /// Beyond what it held before the run.
    pub taken: Option<Bytes>,
}

impl Newcomer {
    /// What it did, and how to follow it.
    pub fn description(&self) -> String {
        let Self { pid, name, gpu_index, taken, .. } = self;
        let who =
            if name.is_empty() { format!("PID {pid}") } else { format!("{name} (PID {pid})") };
        let what = taken.map_or("opened".to_owned(), |it| format!("took {:.0} MiB of", it.mib()));
        let word = self.keyword().unwrap_or("WORD");
        format!(
            "{who}, which is no descendant, {what} GPU {gpu_index} meanwhile. If it did the run's \
             work, as under docker run or for a client, follow it with --pid in place of the \
             command, or by a word that only its command line has: -w {word}"
        )
    }

    /// Its script, its Python module or its program.
    fn keyword(&self) -> Option<&str> {
        let words: Vec<_> = self.command.split(' ').collect();
        let is_script = |word: &&str| SCRIPT_ENDINGS.iter().any(|ending| word.ends_with(ending));
        let is_interpreter = INTERPRETERS.iter().any(|name| self.name.starts_with(name));
        let word = if let Some(script) = words.iter().copied().find(is_script) {
            script.rsplit('/').next()?
        } else if !is_interpreter && self.name.len() > 2 && self.command.contains(&self.name) {
            self.name.as_str()
        } else {
            words.windows(2).find(|pair| pair[0] == "-m")?[1]
        };
        // The user may paste the flag into a shell, and anyone can name a process.
        let is_plain = word.starts_with(|c: char| c.is_ascii_alphanumeric())
            && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if is_plain { Some(word) } else { None }
    }
}
