//! A plugin author's tools: projects, test cases and the watch loop.

pub mod cases;
pub mod junit;
pub mod project;
pub mod render;
pub mod runner;
pub mod starter;
pub mod watch;
