//! Moving workloads in, restoring them, and moving them out.

mod adopt;
mod argocd;
mod eject;
mod restore;
