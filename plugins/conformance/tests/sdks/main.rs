//! Each SDK gives the answers in `readiness.json` and `cluster.json`.

mod cluster;
mod languages;
mod readiness;
mod stages;
