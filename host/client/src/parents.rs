//! Finding a parent's children, and letting parents go.

use std::{collections::HashSet, sync::Arc};

use operon_core::{
    guest::{attachment, crd::Crd, description::Description},
    k8s::{
        far,
        kind::{Kind, Name},
        names,
        object::{Live, Object},
    },
    reconcile::LoadedRevision,
};

use crate::{
    api::{self, Api, Filter},
    watch::Watch,
};

/// What these watches hold of a parent's children, and of objects that nothing controls and that name it.
pub fn children_of(watches: &[Arc<Watch>], parent: &Object, kind: &Kind) -> Vec<Live> {
    let (families, mut children) = ([&parent.uid, &names::parent(kind, &parent.name)], Vec::new());
    for watch in watches {
        let found = families.iter().flat_map(|family| watch.owned_by(family));
        children.extend(found.map(|object| Live { kind: watch.kind.clone(), object }));
    }
    far::retain_own(&mut children, parent, kind);
    children
}

/// The attachments that a revision would add to these parents, as they would be stored.
pub fn newcomers(revision: &LoadedRevision, parents: &[Arc<Object>], subjects: &[Arc<Object>]) -> Vec<Arc<Object>> {
    let Description { attach: Some(attach), crd: Crd { kind, .. }, .. } = &revision.program.description else {
        return Vec::new();
    };
    let known: HashSet<_> = parents.iter().map(|parent| &parent.name).collect();
    let new = subjects.iter().filter(|subject| !known.contains(&attachment::name_for(&subject.name)));
    new.filter(|subject| attach.selects(subject, &revision.rules))
        .filter_map(|subject| attach.imagined(kind, subject).map(Arc::new))
        .collect()
}

/// Takes the host's finalizer off a parent, and first off its subject if it has one. False if it had none.
pub async fn release_parent(api: &Api, plugin: &str, kind: &Kind, parent: &Object) -> api::Result<bool> {
    let without = |finalizer: String| {
        move |live: &Object| live.is_held_by(&finalizer).then(|| live.patch_of_finalizer(&finalizer, false))
    };
    if let Some(subject) = attachment::subject_of(parent, kind) {
        api.amend_latest(&subject.kind, &subject.name, without(names::subject_finalizer(plugin))).await?;
    }
    api.amend_latest(kind, &parent.name, without(names::FINALIZER.into())).await
}

/// Takes the host's finalizer off every parent, and returns how many had it. A CRD that another Plugin serves now is
/// left to that one.
pub async fn release_parents(own: &Api, as_plugin: &Api, plugin: &str, kind: &Kind) -> api::Result<usize> {
    let crd = own.get(&Kind::CRD, &Name::cluster(&kind.resource())).await?;
    if crd.is_none_or(|crd| crd.annotation(names::PLUGIN).is_some_and(|holder| holder != plugin)) {
        return Ok(0);
    }
    let (all, mut released) = (Filter::default(), 0);
    // An attachment's spec says what its subject is.
    let parents = if kind.is_attachment() {
        as_plugin.list(kind, &all).await?
    } else {
        as_plugin.list_metadata(kind, &all).await?
    };
    for parent in parents.iter().filter(|parent| parent.has_finalizer()) {
        let is_released = (!kind.is_attachment() && as_plugin.set_finalizer(kind, parent, false).await.is_ok())
            || release_parent(as_plugin, plugin, kind, parent).await?;
        released += usize::from(is_released);
    }
    Ok(released)
}
