//! A plugin's code with its config. Every caller reaches a plugin through this, so all get the same checks.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    contract::{self, Call, Failure, Guest, Input, LogLine},
    description::Description,
    kind::Kind,
    needs::Needs,
    object::Object,
    observed::{Lookup, Observed},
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

/// What one call is about.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub parent: &'a Object,
    pub observed: &'a Observed,
    pub rules: &'a Rules,
}

/// What `finalize` said, checked. A ready verdict lets the parent go.
#[derive(Debug, Clone)]
pub struct Cleanup {
    pub output: Output,
    pub assessment: Assessment,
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

    pub fn needs(&self, scene: Scene, transcript: &mut Transcript) -> Result<Needs, Problem> {
        if !self.description.has_needs() {
            return Ok(Needs::default());
        }
        let checked = self.call("needs", Guest::needs, scene, transcript).and_then(|raw| {
            Needs::check(raw, &scene.parent.name, &self.description, scene.rules).map_err(|why| refused("needs", &why))
        });
        transcript.scrubbed(checked)
    }

    /// Asks what the plugin needs, and meets that without writing anything.
    pub fn observe(
        &self,
        (parent, live): (&Object, &[Live]),
        rules: &Rules,
        lookup: Lookup,
        transcript: &mut Transcript,
    ) -> Result<Observed, Problem> {
        let needs = self.needs(Scene { parent, observed: &Observed::default(), rules }, transcript)?;
        Observed::gather(live, &needs, rules, lookup)
    }

    pub fn render(&self, scene: Scene, transcript: &mut Transcript) -> Result<Output, Problem> {
        let raw = self.call("render", Guest::render, scene, transcript);
        let checked = raw.and_then(|raw| self.check_output("render", raw, scene, transcript));
        transcript.scrubbed(checked)
    }

    pub fn assess(&self, scene: Scene, transcript: &mut Transcript) -> Result<Assessment, Problem> {
        self.judge(scene, transcript, |scene, transcript| {
            let raw = self.call("assess", Guest::assess, scene, transcript)?;
            Assessment::check(raw).map_err(|why| refused("assess", &why))
        })
    }

    pub fn finalize(&self, scene: Scene, transcript: &mut Transcript) -> Result<Cleanup, Problem> {
        let mut output = None;
        let assessment = self.judge(scene, transcript, |scene, transcript| {
            let contract::Cleanup { mut children, verdict, status, requeue_after_seconds, options } =
                self.call("finalize", Guest::finalize, scene, transcript)?;
            // The garbage collector would delete a child of a parent that is going.
            children.iter_mut().for_each(|child| child.keep_until_finalized = true);
            let raw = contract::Output { children, childless: true, catalog: Vec::new(), options };
            output.get_or_insert(self.check_output("finalize", raw, scene, transcript)?);
            let (children, conditions) = Default::default();
            let raw = contract::Assessment {
                parent: verdict,
                children,
                idle: false,
                conditions,
                status,
                requeue_after_seconds,
                options: None,
            };
            Assessment::check(raw).map_err(|why| refused("finalize", &why))
        })?;
        Ok(Cleanup { output: output.unwrap_or_default(), assessment: Assessment { conditions: None, ..assessment } })
    }

    fn check_output(
        &self,
        call: &str,
        raw: contract::Output,
        scene: Scene,
        transcript: &mut Transcript,
    ) -> Result<Output, Problem> {
        let mut output = Output::check(raw, &scene.parent.name, &self.description, scene.rules)
            .map_err(|why| refused(call, &why))?;
        for child in output.children.iter().filter(|child| child.address.kind.is(&Kind::SECRET)) {
            transcript.redactor.learn(&child.object);
        }
        output.pending.values_mut().for_each(|why| transcript.redactor.scrub(why));
        Ok(output)
    }

    /// Gets an assessment, and takes every secret value out of it.
    fn judge(
        &self,
        scene: Scene,
        transcript: &mut Transcript,
        mut ask: impl FnMut(Scene, &mut Transcript) -> Result<Assessment, Problem>,
    ) -> Result<Assessment, Problem> {
        let checked = ask(scene, transcript);
        let mut assessment = transcript.scrubbed(checked)?;
        let (redactor, said) = (&transcript.redactor, assessment.fields.clone());
        redactor.scrub(&mut assessment.verdict.message);
        assessment.children.iter_mut().for_each(|(_, verdict)| redactor.scrub(&mut verdict.message));
        assessment.conditions.iter_mut().flatten().for_each(|condition| redactor.scrub(&mut condition.message));
        assessment.fields.values_mut().for_each(|field| redactor.scrub_value(field));

        // Someone else's Secret may hold any word, such as the app's name. A field that comes out the same without
        // the Secret didn't come from it, and masking it would break a selector or an address.
        let is_secret = |live: &Live| live.kind.is(&Kind::SECRET);
        if assessment.fields != said && scene.observed.related.iter().flat_map(|(_, found)| found).any(is_secret) {
            let (mut blind, mut own) = (scene.observed.clone(), Transcript::default());
            blind.related.iter_mut().for_each(|(_, found)| found.retain(|live| !is_secret(live)));
            for (name, mut field) in
                ask(Scene { observed: &blind, ..scene }, &mut own).map(|blind| blind.fields).unwrap_or_default()
            {
                if said.get(&name) == Some(&field) {
                    own.redactor.scrub_value(&mut field);
                    assessment.fields.insert(name, field);
                }
            }
        }
        Ok(assessment)
    }

    fn call<T>(
        &self,
        name: &str,
        export: impl FnOnce(&(dyn Guest + 'static), &Input) -> Call<T>,
        Scene { parent, observed, rules }: Scene,
        transcript: &mut Transcript,
    ) -> Result<T, Problem> {
        observed.teach(&mut transcript.redactor);
        let children = observed.children(parent, &self.description.crd.kind);
        let related = observed.related.iter();
        let input = Input {
            parent: parent.text(),
            config: &self.config,
            children: children.into_iter().map(|(key, live)| (key, live.object.text())).collect(),
            related: related
                .map(|(key, found)| (&**key, found.iter().map(|live| live.object.text()).collect()))
                .collect(),
            secrets: observed.secrets.iter().map(|(name, value)| (&**name, &**value)).collect(),
            context: &json!({ "plugin": rules.plugin }).to_string(),
        };
        let call = export(&*self.guest, &input);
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
