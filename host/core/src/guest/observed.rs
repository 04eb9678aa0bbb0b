//! All that a plugin is shown of the cluster, besides the parent.

use crate::{
    guest::{
        needs::Query,
        output::Output,
        redact::Redactor,
        rules::Rules,
        secrets::{self, Values},
    },
    k8s::{
        keep::Keep,
        kind::Kind,
        object::{Live, Object},
    },
    problem::{Problem, Reason},
};

#[derive(Debug, Clone, Default)]
pub struct Observed {
    /// The parent's children, and others' objects that have their names.
    pub live: Vec<Live>,
    /// By the key of each request.
    pub related: Vec<(String, Vec<Live>)>,
    pub secrets: Values,
}

impl Observed {
    pub fn relate(&mut self, key: &str, query: &Query, mut found: Vec<Live>, rules: &Rules) -> Result<(), Problem> {
        if found.len() > rules.max_children {
            let message =
                format!("there are {} of {query}, and limits.children is {}", found.len(), rules.max_children);
            return Err(Problem::new(Reason::InvalidOutput, message));
        }
        found.sort_by(|a, b| a.object.name.cmp(&b.object.name));
        self.related.push((key.into(), found));
        Ok(())
    }

    /// What `assess` is shown: a kept child that has left the output says nothing of the parent's health.
    pub fn judged_by(mut self, output: &Output) -> Self {
        let lingers = |object: &Object| {
            Keep::of(object).when_omitted || (object.controller.is_none() && !Keep::of(object).is_unowned())
        };
        self.live.retain(|live| !lingers(&live.object) || output.wants(live));
        self
    }

    /// The children that a plugin is given, by key.
    pub fn children(&self, parent: &Object, kind: &Kind) -> Vec<(&str, &Live)> {
        let own = self.live.iter().filter(|live| live.object.belongs_to(parent, kind));
        let mut children: Vec<_> = own.filter_map(|live| Some((live.key()?, live))).collect();
        // When a child is renamed, two objects share its key for a moment. The one written last is the new one.
        children.sort_by_key(|(key, live)| {
            (
                *key,
                !live.object.is_child_of(parent, kind),
                live.object.deleting,
                std::cmp::Reverse(live.object.version()),
            )
        });
        children.dedup_by_key(|(key, _)| *key);
        children.retain(|(key, _)| *key != secrets::KEY);
        children
    }

    /// Teaches a redactor every secret value in here.
    pub fn teach(&self, redactor: &mut Redactor) {
        let related = self.related.iter().flat_map(|(_, found)| found);
        for live in self.live.iter().chain(related).filter(|live| live.kind.is(&Kind::SECRET)) {
            redactor.learn(&live.object.value());
        }
        self.secrets.values().for_each(|value| redactor.learn_plain(value));
    }
}
