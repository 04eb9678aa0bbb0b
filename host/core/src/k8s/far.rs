//! Children beyond their parent's namespace, which can have no owner reference.
//!
//! Such a child names its parent in an annotation, but anyone can write that. So the parent lists the child too, before
//! it is made, and only the two together count. Both are annotations, which a backup keeps.

use std::collections::BTreeSet;

use crate::k8s::{
    kind::{Address, Kind, Name},
    names,
    object::{Live, Object},
};

/// Whether an object there can be the parent's child without being listed.
pub fn is_near(parent: &Name, kind: &Kind, child: &Name) -> bool {
    match kind.namespaced {
        true => child.namespace == parent.namespace,
        false => !kind.is_attachment() || child.namespace.is_empty() || child.namespace == parent.name,
    }
}

/// How a parent lists a child.
pub fn entry(child: &Address) -> String {
    names::parent(&child.kind, &child.name)
}

pub fn listed(parent: &Object) -> BTreeSet<String> {
    parent.annotation(names::FAR_CHILDREN).and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default()
}

/// Of the objects that say they are the parent's, keeps those that may be. An owner reference that crosses namespaces
/// is void.
pub fn retain_own(claimants: &mut Vec<Live>, parent: &Object, kind: &Kind) {
    let listed = listed(parent);
    claimants.retain(|live| match &live.object.controller {
        _ if is_near(&parent.name, kind, &live.object.name) => true,
        Some(_) => !kind.namespaced,
        None => listed.contains(&entry(&live.address())),
    });
}
