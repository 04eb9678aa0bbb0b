//! Results on stdout, and logs on stderr.

pub mod logging;
pub mod print;
