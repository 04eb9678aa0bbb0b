//! The running host. `runtime` is what any controller has, `fleet` reconciles one plugin's parents, and `supervisor`
//! keeps a fleet running for each Plugin. Each uses only those before it, and `host` puts them together.

mod fleet;
mod host;
mod options;
mod runtime;
mod supervisor;

pub use host::{Error, run};
pub use options::Options;
pub use runtime::lease::LeaseTiming;
