//! Finding a parent's children, and letting parents go.

use std::sync::Arc;

use operon_core::k8s::{
    kind::{Kind, Name},
    names,
    object::{Live, Object},
    rejection::Meaning,
};

use crate::{
    api::{self, Api, Filter},
    watch::Watch,
};

/// What these watches hold of a parent's children, and of objects that nothing controls and that name it.
pub fn children_of(watches: &[Arc<Watch>], parent: &Object, kind: &Kind) -> Vec<Live> {
    let (families, mut children) = ([&parent.uid, &names::parent(kind, &parent.name)], Vec::new());
    for watch in watches {
        // An owner reference that crosses namespaces is void, and anyone could write one.
        let found = families.iter().flat_map(|family| watch.owned_by(family));
        let near = found.filter(|object| !kind.namespaced || object.name.namespace == parent.name.namespace);
        children.extend(near.map(|object| Live { kind: watch.kind.clone(), object }));
    }
    children
}

/// Takes the host's finalizer off every parent, and returns how many had it. A CRD that another Plugin serves now is
/// left to that one.
pub async fn release_parents(own: &Api, as_plugin: &Api, plugin: &str, kind: &Kind) -> api::Result<usize> {
    let crd = own.get(&Kind::CRD, &Name::cluster(&kind.resource())).await?;
    if crd.is_none_or(|crd| crd.annotation(names::PLUGIN).is_some_and(|holder| holder != plugin)) {
        return Ok(0);
    }
    let mut released = 0;
    for mut parent in as_plugin.list_metadata(kind, &Filter::default()).await? {
        while parent.has_finalizer() {
            match as_plugin.set_finalizer(kind, &parent, false).await {
                Ok(_) => released += 1,
                Err(error) if error.meaning() == Meaning::Stale => {
                    if let Some(current) = as_plugin.get(kind, &parent.name).await? {
                        parent = current;
                        continue;
                    }
                }
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(error),
            }
            break;
        }
    }
    Ok(released)
}
