//! The writes that a reconcile makes, as data.

use serde_json::Value;

use crate::{
    json,
    k8s::{kind::Kind, object::Object},
};

#[derive(Debug, Clone, Copy)]
pub enum Request<'a> {
    /// A forced server-side apply. The body carries its own preconditions.
    Apply { kind: &'a Kind, body: &'a Value },
    /// A merge patch that fails unless the object is still `seen`.
    Patch { kind: &'a Kind, seen: &'a Object, patch: &'a Value },
    /// Replaces the status, unless the object has changed. A field that the schema lacks is an error.
    Status { kind: &'a Kind, seen: &'a Object, status: &'a Value },
}

/// A write that the API server checks and doesn't store.
#[derive(Debug, Clone, Copy)]
pub enum DryRun<'a> {
    Apply {
        kind: &'a Kind,
        body: &'a Value,
    },
    Create {
        kind: &'a Kind,
        body: &'a Value,
    },
    /// An update that gives each top-level member but the metadata the body's value, with nothing merged into it.
    Replace {
        kind: &'a Kind,
        body: &'a Value,
    },
}

impl<'a> DryRun<'a> {
    pub fn parts(self) -> (&'a Kind, &'a Value) {
        let (Self::Apply { kind, body } | Self::Create { kind, body } | Self::Replace { kind, body }) = self;
        (kind, body)
    }
}

/// What a deletion does about the object's own dependents.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub enum Propagation {
    Background,
    /// The object stays until they have gone.
    Foreground,
}

/// The body of an apply, no longer tied to one object or one version of it.
pub fn without_preconditions(body: &Value) -> Value {
    let mut body = body.clone();
    for precondition in ["/metadata/uid", "/metadata/resourceVersion"] {
        json::remove(&mut body, precondition);
    }
    body
}
