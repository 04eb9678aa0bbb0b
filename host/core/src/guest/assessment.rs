//! What `assess` said, checked.

use std::{collections::HashSet, time::Duration};

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    guest::{contract, crd::HOST_FIELDS, limits::MAX_DEPTH, redact::Redactor},
    json,
    k8s::conditions::{self, Condition, Verdict},
};

const MAX_PLUGIN_CONDITIONS: usize = 32;

#[derive(Debug, Clone, PartialEq)]
pub struct Assessment {
    pub verdict: Verdict,
    pub children: Vec<(String, Verdict)>,
    pub idle: bool,
    /// `None` leaves the plugin's conditions as they are.
    pub conditions: Option<Vec<Condition>>,
    pub fields: Map<String, Value>,
    /// Those fields that the version in which the parent is stored has no room for.
    pub set_aside: Option<Value>,
    pub requeue_after: Option<Duration>,
    /// The plugin says that it would judge alike once this is in the parent's status.
    pub is_settled: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Options {
    settled: bool,
}

impl Assessment {
    /// With no status fields, and no conditions of a plugin's.
    pub fn only(verdict: Verdict) -> Self {
        let (children, idle, fields, requeue_after, set_aside, is_settled) = Default::default();
        Self { verdict, children, idle, fields, requeue_after, set_aside, is_settled, conditions: Some(Vec::new()) }
    }

    pub fn check(raw: contract::Assessment) -> Result<Self, String> {
        let Options { settled } = contract::read_options(raw.options.as_deref(), &["settled"])?;
        check_word("reason", &raw.parent.reason)?;
        if raw.conditions.len() > MAX_PLUGIN_CONDITIONS {
            return Err(format!("it has more than {MAX_PLUGIN_CONDITIONS} conditions"));
        }
        for (at, condition) in raw.conditions.iter().enumerate() {
            check_word("condition type", &condition.name)?;
            check_word("reason", &condition.reason)?;
            if conditions::OF_THE_HOST.contains(&condition.name.as_str()) {
                return Err(format!("the condition {} is the host's to write", condition.name));
            }
            if raw.conditions[..at].iter().any(|earlier| earlier.name == condition.name) {
                return Err(format!("it has the condition {} twice", condition.name));
            }
        }
        let mut fields: Value = serde_json::from_str(raw.status.as_deref().unwrap_or("{}"))
            .map_err(|error| format!("its status isn't JSON: {error}"))?;
        json::drop_nulls(&mut fields);
        if json::deeper_than(&fields, MAX_DEPTH) {
            return Err(format!("its status nests more than {MAX_DEPTH} levels deep"));
        }
        let Value::Object(fields) = fields else { return Err("its status isn't a JSON object".into()) };
        if let Some(name) = HOST_FIELDS.iter().find(|name| fields.contains_key(**name)) {
            return Err(format!("status.{name} is the host's to write"));
        }
        Ok(Self {
            verdict: raw.parent,
            children: raw.children,
            idle: raw.idle,
            conditions: Some(raw.conditions),
            fields,
            set_aside: None,
            is_settled: settled,
            // At least a second, so that no plugin can spin the host.
            requeue_after: raw.requeue_after_seconds.map(|seconds| Duration::from_secs(seconds.max(1).into())),
        })
    }

    pub(super) fn scrubbed(mut self, redactor: &Redactor) -> Self {
        self.messages().for_each(|message| redactor.scrub(message));
        self.fields.values_mut().for_each(|field| redactor.scrub_value(field));
        self
    }

    /// Takes back from `said`, of which this is the scrubbed form, each text that is the same in `blind`.
    pub(super) fn restore(&mut self, said: &Self, blind: &Self, always: &Redactor) {
        let (mut said, mut blind) = (said.clone(), blind.clone());
        let innocent: HashSet<_> = blind.messages().map(|message| &*message).collect();
        for (message, original) in
            self.messages().zip(said.messages()).filter(|(_, original)| innocent.contains(&**original))
        {
            always.scrub(original);
            std::mem::swap(message, original);
        }
        for (name, field) in &mut self.fields {
            restore(field, &said.fields[name], blind.fields.get(name).unwrap_or(&Value::Null), always);
        }
    }

    fn messages(&mut self) -> impl Iterator<Item = &mut String> {
        let children = self.children.iter_mut().map(|(_, verdict)| &mut verdict.message);
        let conditions = self.conditions.iter_mut().flatten().map(|condition| &mut condition.message);
        [&mut self.verdict.message].into_iter().chain(children).chain(conditions)
    }
}

fn restore(field: &mut Value, said: &Value, blind: &Value, always: &Redactor) {
    match field {
        _ if said == blind => {
            field.clone_from(said);
            always.scrub_value(field);
        }
        Value::Object(members) => {
            members.iter_mut().for_each(|(name, member)| restore(member, &said[name], &blind[name], always))
        }
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(at, item)| restore(item, &said[at], &blind[at], always))
        }
        _ => {}
    }
}

fn check_word(what: &str, word: &str) -> Result<(), String> {
    let well_formed = word.len() <= 128
        && word.starts_with(|first: char| first.is_ascii_alphabetic())
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if well_formed { Ok(()) } else { Err(format!("the {what} `{word}` isn't one CamelCase word")) }
}
