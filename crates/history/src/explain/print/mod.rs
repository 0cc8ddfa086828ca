//! An explanation as text or JSON, and the words that its page shares with them.

mod advice;
pub(crate) mod entries;
mod json;
pub(crate) mod message;
pub(crate) mod phrases;
mod sparkline;
pub(crate) mod tables;
mod text;
pub(crate) mod verdict;

pub use self::json::json;
pub use self::text::text;
