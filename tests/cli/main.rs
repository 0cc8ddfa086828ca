//! The shipped binary, run as a user would run it.

mod support;
