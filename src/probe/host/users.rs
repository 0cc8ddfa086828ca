//! User names by UID. A look-up may ask a directory server, and so can block.

use std::collections::BTreeMap;
use std::time::Duration;

use nix::unistd::{Uid, User};

use model::text;

const NAME_LIFETIME: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct UserNames(BTreeMap<u32, UserName>);

struct UserName {
    name: String,
    found_at: Duration,
}

impl UserNames {
    /// None until a look-up has answered, and empty if there is no such user.
    pub fn get(&self, uid: u32) -> Option<&str> {
        self.0.get(&uid).map(|user| user.name.as_str())
    }

    pub fn is_due(&self, uid: u32, now: Duration) -> bool {
        self.0.get(&uid).is_none_or(|user| now > user.found_at + NAME_LIFETIME)
    }

    /// Says whether the name has changed.
    pub fn learn(&mut self, uid: u32, name: &str, now: Duration) -> bool {
        let user = self.0.entry(uid).or_insert(UserName { name: String::new(), found_at: now });
        user.found_at = now;
        // A directory server that is down does not make a known user unknown.
        if name.is_empty() || name == user.name {
            return false;
        }
        name.clone_into(&mut user.name);
        true
    }
}

/// Empty if there is no such user.
pub fn look_up(uid: u32) -> String {
    match User::from_uid(Uid::from_raw(uid)) {
        Ok(Some(user)) => text::clean(&user.name),
        _ => String::new(),
    }
}
