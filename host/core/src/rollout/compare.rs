//! What two forecasts of one parent differ in.

use serde_json::{Value, json};

use super::changes::{ChildChange, FieldChange, Verb, content, masked};
use crate::{
    guest::{
        output::{Child, Output},
        redact::Redactor,
    },
    json,
    k8s::{
        data,
        kind::{Address, Kind},
        names,
        object::Live,
        traffic,
    },
    reconcile::LoadedRevision,
    simulation::{Forecast, Store},
};

/// The changes to the children, and to the catalog. `new` went on from `start`, where `old` was the render.
pub fn changes(
    old: Option<&Output>,
    start: &Store,
    new: &Forecast,
    candidate: &LoadedRevision,
    redactor: &Redactor,
) -> (Vec<ChildChange>, Vec<FieldChange>) {
    let Some(last) = new.output().filter(|_| new.failure.is_none()) else {
        return Default::default();
    };
    let comparison = Comparison { old, start, new, candidate, redactor };
    let mut children: Vec<ChildChange> = Vec::new();
    // A child that ends as it began is still changed if an earlier round rendered it otherwise.
    for child in new.trace.outputs.iter().rev().flat_map(|output| &output.children) {
        let stays = last.children.iter().any(|kept| kept.address.is(&child.address));
        if stays && children.iter().all(|known| !known.address.is(&child.address)) {
            children.extend(comparison.change_to(child));
        }
    }
    let pruned = start.children().iter().filter(|live| new.store.get(&live.address()).is_none());
    children.extend(pruned.filter(|live| last.children.iter().all(|kept| !live.is_at(&kept.address))).map(|live| {
        ChildChange {
            address: live.address(),
            verb: Verb::Prune,
            fields: Vec::new(),
            restarts: false,
            may_recreate: false,
            holds_data: comparison.holds_data(&live.address()),
        }
    }));
    let catalog = old.map(|old| masked(redactor, &json!(old.catalog), &json!(last.catalog), false));
    (children, catalog.unwrap_or_default())
}

fn is_recreated(forecast: &Forecast, address: &Address) -> bool {
    forecast.store.get(address).is_some()
        && forecast.trace.writes.iter().any(|write| write.after.is_none() && write.address.is(address))
}

struct Comparison<'a> {
    old: Option<&'a Output>,
    start: &'a Store,
    new: &'a Forecast,
    candidate: &'a LoadedRevision,
    redactor: &'a Redactor,
}

impl Comparison<'_> {
    fn change_to(&self, child: &Child) -> Option<ChildChange> {
        let (address, (before, after)) = (&child.address, self.sides(child));
        let verb = match &before {
            None => Verb::Create,
            // It has been tidied away, and runs again.
            Some(_)
                if address.kind.is(&Kind::JOB)
                    && self.start.get(address).is_none()
                    && self.new.store.get(address).is_some() =>
            {
                Verb::Create
            }
            Some(_) if is_recreated(self.new, address) => Verb::Recreate,
            Some(before) if *before == after => return None,
            Some(_) => Verb::Update,
        };
        let declared =
            self.candidate.program.description.writes.iter().filter(|declared| declared.kind == address.kind);
        let restarts = declared.flat_map(|declared| &declared.restart_paths).any(|path| {
            let differs = |before: &Value| before.pointer(path.as_str()) != after.pointer(path.as_str());
            before.as_ref().is_some_and(differs)
        });
        let fields =
            masked(self.redactor, &before.unwrap_or_else(|| json!({})), &after, address.kind.is(&Kind::SECRET));
        Some(ChildChange {
            address: address.clone(),
            verb,
            fields,
            restarts,
            may_recreate: child.recreate,
            holds_data: self.holds_data(address),
        })
    }

    fn holds_data(&self, address: &Address) -> bool {
        let manager = names::manager(&self.candidate.rules.plugin);
        self.start.children().iter().any(|live| live.is_at(address) && data::holds_data(live, &manager))
    }

    /// The child before and after, without the fields that the candidate leaves to others, whose live values stay.
    fn sides(&self, child: &Child) -> (Option<Value>, Value) {
        let stored = |store: &Store| store.get(&child.address).map(|object| object.value());
        let rendered = self.old.and_then(|old| old.children.iter().find(|old| old.address.is(&child.address)));
        // With no render to compare with, the stored objects are compared.
        if let (None, Some(before), Some(after)) =
            (rendered, self.start.get(&child.address), self.new.store.get(&child.address))
        {
            return (Some(content(&before)), content(&after));
        }
        let mut before = rendered.map(|old| old.object.clone());
        let mut after = child.object.clone();
        // What a render says of a field that it leaves isn't what is stored, so for those the stored values count.
        for path in rendered.iter().flat_map(|old| &old.leave).filter(|path| !child.leave.contains(path)) {
            for (side, store) in
                before.iter_mut().map(|before| (before, self.start)).chain([(&mut after, &self.new.store)])
            {
                json::remove(side, path.as_str());
                stored(store)
                    .and_then(|object| object.pointer(path.as_str()).cloned())
                    .into_iter()
                    .for_each(|value| json::set(side, path, value));
            }
        }
        for side in before.iter_mut().chain([&mut after]) {
            child.leave.iter().for_each(|path| drop(json::remove(side, path.as_str())));
        }
        (before, after)
    }
}

/// How a Service that leads to the parent's pods would stop doing so. No wave would see that: the pods stay Ready.
pub fn lost_route(start: &Store, end: &Store) -> Option<String> {
    let is_service = |(live, _): &(&Live, &Value)| live.kind.is(&Kind::SERVICE);
    let [before, after] =
        [start, end].map(|store| Vec::from_iter(store.children().iter().map(|live| live.object.value())));
    start.children().iter().zip(&before).filter(is_service).find_map(|(old, old_value)| {
        let mut services = end.children().iter().zip(&after).filter(is_service);
        let (_, new_value) = services.find(|(new, _)| new.is_at(&old.address()) || new.key() == old.key())?;
        traffic::lost_route((old_value, &before), (new_value, &after))
    })
}
