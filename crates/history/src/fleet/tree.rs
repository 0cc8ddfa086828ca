//! Lists the recorders' files under a directory, by host.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use model::file_name::{FileName, host_of_lock};
use rayon::prelude::*;

use super::host_files::{HostFiles, Place};
use crate::source::cannot_read;

/// A directory's time is too coarse to show a second change within this long.
const SETTLED_AFTER: Duration = Duration::from_secs(2);

/// Asked again, it lists only the directories that have changed.
pub struct Tree {
    root: PathBuf,
    listings: HashMap<PathBuf, Arc<Listing>>,
}

struct Listing {
    /// `None` if it had only just changed.
    modified: Option<SystemTime>,
    identity: (u64, u64),
    subdirectories: Vec<PathBuf>,
    hosts: Vec<(String, Arc<Place>)>,
}

impl Tree {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), listings: HashMap::new() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// By name. A directory that cannot be listed stands for the host that it is named after.
    pub fn hosts(&mut self) -> Result<Vec<HostFiles>> {
        let earlier = std::mem::take(&mut self.listings);
        let mut hosts = BTreeMap::<String, HostFiles>::new();
        let (mut pending, mut visited) = (vec![self.root.clone()], HashSet::new());
        while !pending.is_empty() {
            let look = |dir: PathBuf| (Listing::of(&dir, earlier.get(&dir)), dir);
            let level: Vec<_> = std::mem::take(&mut pending).into_par_iter().map(look).collect();
            for (listing, dir) in level {
                match listing {
                    // Links can lead in circles.
                    Ok(listing) if !visited.insert(listing.identity) => {}
                    Ok(listing) => {
                        for (name, place) in &listing.hosts {
                            hosts.entry(name.clone()).or_default().places.push(Arc::clone(place));
                        }
                        pending.extend_from_slice(&listing.subdirectories);
                        self.listings.insert(dir, listing);
                    }
                    Err(error) if dir == self.root => return Err(cannot_read(&dir, &error)),
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Err(error) => {
                        let name = dir.file_name().unwrap_or_default().to_string_lossy().into();
                        let why = cannot_read(&dir, &error).to_string();
                        hosts.entry(name).or_default().unlisted = Some(why);
                    }
                }
            }
        }
        Ok(hosts.into_iter().map(|(name, files)| HostFiles { name, ..files }).collect())
    }
}

impl Listing {
    fn of(dir: &Path, earlier: Option<&Arc<Self>>) -> io::Result<Arc<Self>> {
        let metadata = fs::metadata(dir)?;
        match earlier {
            Some(earlier) if earlier.modified == Some(metadata.modified()?) => Ok(earlier.clone()),
            _ => Self::read(dir, &metadata).map(Arc::new),
        }
    }

    fn read(dir: &Path, metadata: &Metadata) -> io::Result<Self> {
        let is_settled = |time: &SystemTime| time.elapsed().is_ok_and(|age| age > SETTLED_AFTER);
        let modified = metadata.modified().ok().filter(is_settled);
        let (mut places, mut subdirectories) = (HashMap::<String, Place>::new(), Vec::new());
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else { continue };
            let Ok(kind) = entry.file_type() else { continue };
            let target = || fs::metadata(entry.path());
            if let Some(mut file) = FileName::parse(&name) {
                if kind.is_file() || target().is_ok_and(|it| it.is_file()) {
                    places.entry(std::mem::take(&mut file.host)).or_default().files.push(file);
                }
            } else if let Some(host) = host_of_lock(&name) {
                places.entry(host.to_owned()).or_default().has_lock = true;
            } else if may_hold_logs(&name)
                && (kind.is_dir() || kind.is_symlink() && target().is_ok_and(|it| it.is_dir()))
            {
                subdirectories.push(entry.path());
            }
        }
        subdirectories.sort();
        let placed = |(host, place)| (host, Arc::new(Place { dir: dir.to_owned(), ..place }));
        let hosts = places.into_iter().map(placed).collect();
        Ok(Self { modified, identity: (metadata.dev(), metadata.ino()), subdirectories, hosts })
    }
}

/// The days of a Parquet archive do not, and there are many of them.
fn may_hold_logs(directory: &str) -> bool {
    !directory.starts_with('.') && !directory.starts_with("date=") && directory != "lost+found"
}
