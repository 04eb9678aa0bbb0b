//! The short digests by which a ledger names things.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{digest::Digest, k8s::kind::Name};

/// Stands for code with a config. It is also what people type, so any text can be one.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RevisionId(String);

impl RevisionId {
    pub fn of(code: &Digest, config: &Digest) -> Self {
        Self(Digest::of(format!("{code} {config}")).short().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for RevisionId {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for RevisionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Stands for a parent. It comes from the name, which a backup keeps, and is short, since a ledger may have to list
/// every parent.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ParentTag(pub(crate) String);

impl ParentTag {
    pub fn of(name: &Name) -> Self {
        Self(Digest::of(name.to_string()).short().into())
    }
}

/// Tells whether a parent's spec has been edited.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SpecDigest(pub(crate) String);

impl SpecDigest {
    pub fn of(spec: &str) -> Self {
        Self(Digest::of(spec).hex()[..6].into())
    }
}
