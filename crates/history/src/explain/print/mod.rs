//! An explanation as text, JSON or a message to each user, and the words that its page shares with them.

pub(crate) mod advice;
pub(crate) mod entries;
mod json;
mod letters;
mod message;
pub(crate) mod phrases;
pub(crate) mod review;
mod sparkline;
pub(crate) mod tables;
mod text;
pub(crate) mod verdict;

pub use self::json::json;
pub use self::letters::letters;
pub use self::text::text;
