//! Scenarios that run the `operon` binary, most of them against a real control plane.
#![expect(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod harness;

mod authoring;
mod chaos;
mod charts;
mod children;
mod database;
mod deploy;
mod dev;
mod diff;
mod dotnetapp;
mod gate;
mod hazards;
mod hooks;
mod identity;
mod installers;
mod kit;
mod layout;
mod moving;
mod offline;
mod operating;
mod own_status;
mod plugins;
mod previews;
mod reach;
mod released;
mod rollouts;
mod sandbox;
mod signatures;
mod snapshots;
mod sources;
mod spared;
mod store;
mod surroundings;
mod swaps;
mod teams;
mod templates;
mod tenants;
mod ui;
mod walkthrough;
mod webhooks;
