//! A plugin's code with its config. Every caller reaches a plugin through this, so all get the same checks.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    contract::{Call, Failure, Guest, Input, LogLine},
    description::Description,
    kind::Kind,
    object::Object,
    output::{Output, Rules},
    plan::Live,
    problem::{Problem, Reason},
    redact::Redactor,
    status::Assessment,
};

#[derive(Clone)]
pub struct Program {
    guest: Arc<dyn Guest>,
    config: String,
    pub description: Description,
}

/// What calls leave behind besides their results.
#[derive(Debug, Default)]
pub struct Transcript {
    pub logs: Vec<LogLine>,
    /// Knows the Secrets that the calls saw or made.
    pub redactor: Redactor,
}

impl Program {
    pub fn new(guest: Arc<dyn Guest>, config: &Value) -> Result<Self, Problem> {
        let config = config.to_string();
        let raw = guest.describe(&config).result.map_err(|failure| match failure {
            Failure::Invalid(why) | Failure::Retry(why) => {
                Problem::new(Reason::InvalidConfig, format!("the plugin refuses its config: {why}"))
            }
            Failure::Trap(why) => Problem::new(Reason::InvalidComponent, format!("describe failed: the plugin {why}")),
        })?;
        let description = Description::check(raw)
            .map_err(|why| Problem::new(Reason::InvalidDescription, format!("the plugin is refused: {why}")))?;
        Ok(Self { guest, config, description })
    }

    pub fn render(
        &self,
        parent: &Object,
        live: &[Live],
        rules: &Rules,
        transcript: &mut Transcript,
    ) -> Result<Output, Problem> {
        let checked = self.call("render", Guest::render, parent, live, rules, transcript).and_then(|raw| {
            Output::check(raw, &parent.name, &self.description, rules).map_err(|why| refused("render", &why))
        });
        for child in
            checked.iter().flat_map(|output| &output.children).filter(|child| child.address.kind.is(&Kind::SECRET))
        {
            transcript.redactor.learn(&child.object);
        }
        transcript.scrubbed(checked)
    }

    pub fn assess(
        &self,
        parent: &Object,
        live: &[Live],
        rules: &Rules,
        transcript: &mut Transcript,
    ) -> Result<Assessment, Problem> {
        let checked = self
            .call("assess", Guest::assess, parent, live, rules, transcript)
            .and_then(|raw| Assessment::check(raw).map_err(|why| refused("assess", &why)));
        let mut assessment = transcript.scrubbed(checked)?;
        let redactor = &transcript.redactor;
        redactor.scrub(&mut assessment.verdict.message);
        assessment.children.iter_mut().for_each(|(_, verdict)| redactor.scrub(&mut verdict.message));
        assessment.conditions.iter_mut().for_each(|condition| redactor.scrub(&mut condition.message));
        assessment.fields.values_mut().for_each(|field| redactor.scrub_value(field));
        Ok(assessment)
    }

    fn call<T>(
        &self,
        name: &str,
        export: impl FnOnce(&(dyn Guest + 'static), &Input) -> Call<T>,
        parent: &Object,
        live: &[Live],
        rules: &Rules,
        transcript: &mut Transcript,
    ) -> Result<T, Problem> {
        let mut children: Vec<(&str, &str)> = Vec::new();
        let mut owned: Vec<_> = live.iter().filter(|live| live.object.is_controlled_by(parent)).collect();
        // When a child is renamed, two objects share its key for a moment. The one written last is the new one.
        owned.sort_by_key(|live| (live.key(), live.object.deleting, std::cmp::Reverse(live.object.version())));
        for live in owned {
            if live.kind.is(&Kind::SECRET) {
                transcript.redactor.learn(&live.object.value());
            }
            if let Some(key) = live.key().filter(|key| children.last().is_none_or(|(last, _)| last != key)) {
                children.push((key, live.object.text()));
            }
        }
        let context = json!({ "plugin": rules.plugin }).to_string();
        let call =
            export(&*self.guest, &Input { parent: parent.text(), config: &self.config, children, context: &context });
        transcript.logs.extend(call.logs);
        call.result.map_err(|failure| match failure {
            Failure::Invalid(why) => Problem::new(Reason::InvalidSpec, why),
            Failure::Retry(why) => Problem::new(Reason::PluginError, why),
            Failure::Trap(why) => Problem::new(Reason::PluginTrapped, format!("{name} failed: the plugin {why}")),
        })
    }
}

fn refused(name: &str, why: &str) -> Problem {
    Problem::new(Reason::InvalidOutput, format!("the output of {name} is refused: {why}"))
}

impl Transcript {
    fn scrubbed<T>(&mut self, mut result: Result<T, Problem>) -> Result<T, Problem> {
        self.logs.iter_mut().for_each(|line| self.redactor.scrub(&mut line.message));
        if let Err(problem) = &mut result {
            self.redactor.scrub(&mut problem.message);
        }
        result
    }
}
