//! Reads the file of `--account-map`.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use anyhow::{Result, bail};

use super::open;
use crate::frames::AccountMap;
use crate::source::import;
use model::UsageError;

const MOST_MIB: u64 = 16;

pub fn account_map(path: &Path) -> Result<AccountMap> {
    let (mut bytes, unwatched) = (Vec::new(), AtomicU64::new(0));
    let text = File::open(path).and_then(|file| open::text(file, &unwatched));
    text.and_then(|text| text.take((MOST_MIB << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| open::cannot_read(path, &error))?;
    let refusal = |why| UsageError(format!("cannot use --account-map {}: {why}", path.display()));
    if bytes.len() as u64 > MOST_MIB << 20 {
        bail!(refusal(format!("it is over {MOST_MIB} MiB, too large for a list of users")));
    }
    Ok(import::account_map(&bytes).map_err(refusal)?)
}
