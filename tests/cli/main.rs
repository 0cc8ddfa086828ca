//! The shipped binary, run as a user would run it.

mod export;
mod html;
mod support;
