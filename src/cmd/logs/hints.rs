//! What someone meant whose PATH is no file, as in `report today` or `explain 3001`.

use std::path::Path;

use crate::cli::typed_time::TypedTime;

/// `None` if the path is there, or looks like one.
pub fn for_missing(path: &Path) -> Option<String> {
    let word = path.to_str().filter(|word| *word != "-" && path.symlink_metadata().is_err())?;
    let typed = if word.contains(' ') { format!("\"{word}\"") } else { word.to_owned() };
    let number = word.rsplit(':').next().unwrap_or(word).replace('_', "");
    let is_number = number.parse::<u64>().is_ok();
    // Eight digits may be a date, and a bare number is no length of time.
    let is_time = word
        .parse::<TypedTime>()
        .is_ok_and(|time| !is_number || word.contains(':') || !time.is_relative());
    let hint = match word {
        _ if is_time => format!("for the time since then, use --since {typed}"),
        "last" | "latest" => "for your latest run, use --last".to_owned(),
        _ if word.starts_with("run:") => format!("for that run, use --run {typed}"),
        _ if is_number => {
            format!("for a job, use --job {typed}, and for a run or a PID, --run {typed}")
        }
        _ if word.contains(['/', '.', '*']) || word.contains("log") => return None,
        _ => format!("for a run of that name, use --run {typed}, and for a user, --user {typed}"),
    };
    Some(format!("cannot read {word}: No such file or directory; {hint}"))
}
