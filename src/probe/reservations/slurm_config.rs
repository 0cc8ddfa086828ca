//! Slurm's own list of a node's GPUs, worked out from `gres.conf` and `slurm.conf` as slurmd does.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::entry::DeviceName;
use super::numbering::{Detection, GpuNumbering, expand_ranges};
use crate::probe::host::procfs::ProcFs;
use model::host_pattern::HostPattern;

/// The first is a link that slurmd makes when it has fetched its configuration from the controller.
const USUAL_DIRECTORIES: [&str; 5] =
    ["/run/slurm/conf", "/etc/slurm", "/etc/slurm-llnl", "/usr/local/etc", "/opt/slurm/etc"];
const LARGEST_FILE: u64 = 16 << 20;
/// Also ends a file that includes itself.
const MOST_INCLUDES: usize = 100;

/// Where a job's Slurm keeps its configuration, and what it calls this node. The prolog gives both.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SlurmNode {
    pub slurm_conf: Option<PathBuf>,
    pub name: Option<String>,
}

/// A line's values, by their keys in lower case.
type Line = BTreeMap<String, String>;

/// Some GPUs of one type, as in `Gres=gpu:a100:4`.
struct Quota {
    gpu_type: Option<String>,
    count: usize,
}

impl SlurmNode {
    /// None if the configuration cannot be read in full, or does not give this node's GPUs.
    pub fn numbering(&self, host: &str, proc: &ProcFs) -> Option<GpuNumbering> {
        let usual = USUAL_DIRECTORIES.iter().map(|dir| Path::new(dir).join("slurm.conf"));
        let named = self.slurm_conf.clone().or(std::env::var_os("SLURM_CONF").map(PathBuf::from));
        let slurm_conf = named.or_else(|| usual.into_iter().find(|it| gres_conf(it).exists()))?;
        let names = match &self.name {
            Some(name) => vec![name.as_str()],
            None => vec![host, host.split('.').next()?],
        };
        let mut lines = read(&gres_conf(&slurm_conf))?;
        lines.retain(|line| !line.contains_key("nodename") || is_for(line, &names));
        let quotas = read(&slurm_conf).and_then(|lines| quotas(&lines, &names));

        let is_gpu =
            |line: &&Line| line.get("name").is_some_and(|it| it.eq_ignore_ascii_case("gpu"));
        let gpu_lines: Vec<_> = lines.iter().filter(is_gpu).collect();
        let listed = listed_devices(&gpu_lines, quotas.as_deref(), proc);
        let is_by_index = match auto_detect(&lines).as_deref() {
            Some("nvml") => true,
            Some("nvidia") => false,
            _ => return listed.map(GpuNumbering::Listed),
        };
        let count = quotas.map(|quotas| quotas.iter().map(|quota| quota.count).sum());
        // Detected GPUs fill the places that no line has named a file for.
        let listed = listed.filter(|devices| count.is_none_or(|count| devices.len() >= count));
        let minors = listed.map(|devices| devices.iter().filter_map(minor_of).collect());
        Some(GpuNumbering::Detected(Detection { is_by_index, minors, count }))
    }
}

fn gres_conf(slurm_conf: &Path) -> PathBuf {
    slurm_conf.with_file_name("gres.conf")
}

fn is_for(line: &Line, names: &[&str]) -> bool {
    let nodes = line.get("nodename").and_then(|list| HostPattern::parse_list(list).ok());
    nodes.unwrap_or_default().iter().any(|nodes| names.iter().any(|name| nodes.matches(name)))
}

/// The node's own `AutoDetect` beats the one for all nodes.
fn auto_detect(lines: &[Line]) -> Option<String> {
    let setting = lines.iter().filter(|line| line.contains_key("autodetect"));
    let line = setting.max_by_key(|line| line.contains_key("nodename"))?;
    Some(line["autodetect"].to_ascii_lowercase())
}

/// What the node's `Gres` in `slurm.conf` says of GPUs.
fn quotas(lines: &[Line], names: &[&str]) -> Option<Vec<Quota>> {
    let own = lines.iter().position(|line| is_for(line, names))?;
    let is_default =
        |line: &&Line| line.get("nodename").is_some_and(|it| it.eq_ignore_ascii_case("default"));
    let mut sources = [&lines[own]].into_iter().chain(lines[..own].iter().rev().filter(is_default));
    let mut quotas = Vec::new();
    for resource in sources.find_map(|line| line.get("gres"))?.split(',') {
        let mut fields: Vec<_> = resource.split('(').next()?.split(':').collect();
        fields.retain(|field| *field != "no_consume");
        let count =
            fields.last()?.parse::<u16>().ok().inspect(|_| fields.truncate(fields.len() - 1));
        if fields.first().is_some_and(|name| name.eq_ignore_ascii_case("gpu")) {
            let gpu_type = fields.get(1).map(|it| it.to_ascii_lowercase());
            quotas.push(Quota { gpu_type, count: count.unwrap_or(1).into() });
        }
    }
    if quotas.is_empty() { None } else { Some(quotas) }
}

/// Slurm goes through the types of `slurm.conf`, and takes each one's files in the order of
/// `gres.conf`. None unless every line names its files.
fn listed_devices(
    lines: &[&Line],
    quotas: Option<&[Quota]>,
    proc: &ProcFs,
) -> Option<Vec<DeviceName>> {
    let mut capabilities = None;
    let mut device = |files: &[String]| {
        let is_instance = files.iter().any(|file| capability_number(file).is_some());
        if is_instance {
            let table = capabilities.get_or_insert_with(|| read_capabilities(proc));
            instance_of(files, table)
        } else {
            whole_gpu_of(files)
        }
    };
    let mut devices = Vec::new();
    for line in lines {
        let gpu_type = line.get("type").map(|it| it.to_ascii_lowercase());
        if let Some(files) = line.get("multiplefiles") {
            devices.push((gpu_type, device(&expand_ranges(files)?)));
            continue;
        }
        for file in expand_ranges(line.get("file").or(line.get("files"))?)? {
            devices.push((gpu_type.clone(), device(&[file])));
        }
    }
    let mut listed = Vec::new();
    for quota in quotas.unwrap_or(&[Quota { gpu_type: None, count: usize::MAX }]) {
        let fits = |(gpu_type, _): &mut (Option<String>, DeviceName)| {
            quota.gpu_type.is_none() || quota.gpu_type == *gpu_type
        };
        listed.extend(devices.extract_if(.., fits).take(quota.count).map(|(_, device)| device));
    }
    if listed.is_empty() { None } else { Some(listed) }
}

fn minor_of(device: &DeviceName) -> Option<u32> {
    if let DeviceName::Minor { minor, .. } = device { Some(*minor) } else { None }
}

/// Files that are not one NVIDIA GPU's still take a place in the list, under a name that nothing has.
fn whole_gpu_of(files: &[String]) -> DeviceName {
    let devices = files.iter().map(|file| DeviceName::parse(file));
    let gpus: BTreeSet<_> = devices.filter(|device| minor_of(device).is_some()).collect();
    match gpus.first() {
        Some(gpu) if gpus.len() == 1 => gpu.clone(),
        _ => DeviceName::Uuid(String::new()),
    }
}

/// A MIG instance has a capability file for its GPU instance, and one for its compute instance.
fn instance_of(files: &[String], capabilities: &BTreeMap<u32, DeviceName>) -> DeviceName {
    let known = files.iter().filter_map(|file| capabilities.get(&capability_number(file)?));
    // The name with a compute instance sorts last.
    known.max().cloned().unwrap_or(DeviceName::Uuid(String::new()))
}

fn capability_number(file: &str) -> Option<u32> {
    file.strip_prefix("/dev/nvidia-caps/nvidia-cap")?.parse().ok()
}

/// The driver's table has lines such as `gpu0/gi2/ci0/access 22`.
fn read_capabilities(proc: &ProcFs) -> BTreeMap<u32, DeviceName> {
    let table = std::fs::read_to_string(proc.root().join("driver/nvidia-caps/mig-minors"));
    let entry = |line: &str| {
        let (instance, number) = line.strip_prefix("gpu")?.split_once("/access ")?;
        Some((number.trim().parse().ok()?, DeviceName::parse(&format!("nvidia{instance}"))))
    };
    table.unwrap_or_default().lines().filter_map(entry).collect()
}

/// A file's lines, with those of the files that it includes.
fn read(path: &Path) -> Option<Vec<Line>> {
    let mut lines = Vec::new();
    read_into(&mut lines, path, &mut 0)?;
    Some(lines)
}

fn read_into(lines: &mut Vec<Line>, path: &Path, includes: &mut usize) -> Option<()> {
    if !path.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_FILE) {
        return None;
    }
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(LARGEST_FILE).read_to_end(&mut bytes).ok()?;
    for line in whole_lines(&encoding_rs::UTF_8.decode(&bytes).0) {
        match line.trim().split_once(char::is_whitespace) {
            Some((word, file)) if word.eq_ignore_ascii_case("include") => {
                *includes += 1;
                if *includes > MOST_INCLUDES {
                    return None;
                }
                let cluster = lines.iter().find_map(|line| line.get("clustername"));
                let cluster = cluster.map_or("%c".to_owned(), |name| name.to_ascii_lowercase());
                let file = path.parent()?.join(file.trim().replace("%c", &cluster));
                read_into(lines, &file, includes)?;
            }
            _ => lines.push(parse(&line)),
        }
    }
    Some(())
}

/// Without comments, and joined where a backslash ends one.
fn whole_lines(text: &str) -> Vec<String> {
    let (mut lines, mut line) = (Vec::new(), String::new());
    for piece in text.lines() {
        let mut comments = piece.match_indices('#').filter(|(at, _)| !piece[..*at].ends_with('\\'));
        let piece = piece[..comments.next().map_or(piece.len(), |(at, _)| at)].trim_end();
        line += piece.strip_suffix('\\').unwrap_or(piece);
        if !piece.ends_with('\\') {
            lines.push(std::mem::take(&mut line));
        }
    }
    lines.push(line);
    lines
}

fn parse(mut text: &str) -> Line {
    let mut line = Line::new();
    while let Some((key, rest)) = text.split_once('=') {
        let rest = rest.trim_start();
        let value;
        (value, text) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
            None => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
        };
        line.insert(key.trim().to_ascii_lowercase(), value.to_owned());
    }
    line
}
