//! Test cases for plugins, and the API server's checks on a custom resource. The reconcile that a case runs is the
//! host's own, in a simulation. This crate is apart from `operon-core` so that the host's decisions need no CEL.

pub mod admission;
pub mod capture;
pub mod case;
pub mod compare;
pub mod expect;
mod formats;
pub mod replay;
