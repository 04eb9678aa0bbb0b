//! Lines for the host's log. Outside WebAssembly they go to stderr.

use crate::bindings::operon::plugin::logging::{self, Level};

pub fn debug(message: &str) {
    write(Level::Debug, message);
}

pub fn info(message: &str) {
    write(Level::Info, message);
}

pub fn warn(message: &str) {
    write(Level::Warn, message);
}

pub fn error(message: &str) {
    write(Level::Error, message);
}

/// Hands a panic's text to the host, which otherwise sees only a trap. `export!` does this for every call.
pub fn report_panics() {
    if cfg!(target_arch = "wasm32") {
        std::panic::set_hook(Box::new(|panic| error(&panic.to_string())));
    }
}

fn write(level: Level, message: &str) {
    if cfg!(target_arch = "wasm32") {
        logging::log(level, message);
    } else {
        eprintln!("{level:?}: {message}");
    }
}
