//! Who and what a run is.

use model::block::Name;
use model::rows::UNKNOWN_USER;

/// Empty text is unknown. A run in a log that lists no processes has nothing but its key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Label {
    /// Its `id`, with its host where that alone could be another run's.
    pub key: Name,
    /// The `run_id`. Without `runs`, its first process stands for the launcher.
    pub id: Name,
    pub name: Name,
    pub user: Name,
    pub job: Name,
    pub pod: Name,
    pub command: Name,
    /// Of its first GPU process.
    pub pid: Option<i64>,
    pub process_name: Name,
    /// Nothing in the logs says that its processes belong together, or that others do not.
    pub is_guessed: bool,
}

impl Label {
    pub fn is_scheduled(&self) -> bool {
        !self.job.is_empty() || !self.pod.is_empty()
    }

    pub fn is_nameless(&self) -> bool {
        self.id.is_empty()
    }

    pub fn has_known_user(&self) -> bool {
        !self.user.is_empty() && &*self.user != UNKNOWN_USER
    }

    /// Where runs are only guessed, any two of a user's may be one.
    pub fn may_be_one_run_with(&self, other: &Self) -> bool {
        self.key == other.key
            || self.is_guessed
                && other.is_guessed
                && self.has_known_user()
                && self.user == other.user
    }

    /// Pods often all run as one user, such as root, so each pod counts as someone else.
    pub fn is_someone_elses(&self, other: &Self) -> bool {
        if self.key == other.key {
            return false;
        }
        let are_both_pods = !self.pod.is_empty() && !other.pod.is_empty();
        are_both_pods || self.has_known_user() && other.has_known_user() && self.user != other.user
    }

    /// Whether the name of its program, module or script is that of something that serves requests.
    pub fn is_a_server(&self) -> bool {
        const SIGNS: [&str; 11] = [
            "serve",
            "server",
            "serving",
            "vllm",
            "sglang",
            "tritonserver",
            "torchserve",
            "ollama",
            "uvicorn",
            "gunicorn",
            "lmdeploy",
        ];
        let words = self.command.or(&self.process_name).split(' ');
        // The rest are its arguments.
        let names =
            words.take_while(|word| !word.starts_with("--")).filter(|word| !word.starts_with('-'));
        let mut parts = names.take(3).flat_map(|word| {
            word.rsplit('/').next().unwrap_or(word).split(|letter: char| !letter.is_alphanumeric())
        });
        parts.any(|part| SIGNS.iter().any(|sign| sign.eq_ignore_ascii_case(part)))
    }

    /// Without the program's directory, which would fill the room that there is for it.
    pub fn short_command(&self) -> &str {
        let command = self.command.or(&self.process_name);
        let program = command.split(' ').next().unwrap_or_default();
        &command[program.rfind('/').map_or(0, |slash| slash + 1)..]
    }

    /// The `process_id` of its launcher, unless it is a job, a pod or a container.
    pub fn launcher(&self) -> Option<&str> {
        self.id.strip_prefix("run:")
    }

    pub fn launcher_pid(&self) -> Option<i64> {
        let process_id = self.launcher()?;
        process_id.split('-').nth(1).unwrap_or(process_id).parse().ok()
    }

    /// Takes what it lacks from the label of the same run on another host.
    pub(super) fn complete(&mut self, other: &Self) {
        self.user = best_user(&self.user, &other.user).clone();
        self.name = self.name.or(&other.name).clone();
        self.command = self.command.or(&other.command).clone();
        if self.pid.is_none() {
            (self.pid, self.process_name) = (other.pid, other.process_name.clone());
        }
    }
}

/// A job's rows may name its user by number at first, and it may have a helper that runs as root.
pub fn best_user<'a>(one: &'a Name, other: &'a Name) -> &'a Name {
    let rank = |name: &'a Name| {
        let is_unknown = name.is_empty() || &**name == UNKNOWN_USER;
        (is_unknown, &**name == "root", name.starts_with("uid:"), name)
    };
    if one == other || rank(one) <= rank(other) { one } else { other }
}

/// A command line without what differs between the ranks of one launcher: the paths of the
/// interpreter and the script, a number in a rewritten title, and the numbers of ranks and pipes.
pub fn program(command: &str) -> String {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let (mut words, mut follows_rank) = (Vec::new(), false);
    for (position, word) in command.split(' ').enumerate() {
        let (flag, _) = word.split_once('=').unwrap_or((word, ""));
        let is_of_a_rank = ["rank", "pipe_handle", "_fd"].iter().any(|end| flag.ends_with(end));
        let file = word.rsplit('/').next().unwrap_or(word);
        match word {
            _ if position == 0 => words.push(file.replace(is_digit, "")),
            _ if is_of_a_rank || follows_rank && word.chars().all(is_digit) => {}
            _ if word.ends_with(".py") => words.push(file.to_owned()),
            _ => words.push(word.to_owned()),
        }
        follows_rank = word.ends_with("rank");
    }
    words.join(" ")
}
