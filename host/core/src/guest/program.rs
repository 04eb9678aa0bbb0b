//! A plugin's code with its config. Every caller reaches a plugin through this, so all get the same checks.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use cpu_time::ThreadTime;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{
    digest::Digest,
    fault::Fault,
    guest::{
        assessment::Assessment,
        attachment,
        contract::{self, Call, Failure, Guest, Input, LogLine},
        delegation::Delegation,
        description::Description,
        needs::{Asked, Needs},
        observed::Observed,
        output::{Child, Output},
        recent::Recent,
        redact::Redactor,
        rules::Rules,
    },
    k8s::{
        facts, far,
        kind::{Kind, Name},
        names,
        object::Object,
        rejection::DELEGATE,
    },
    problem::{Problem, Reason},
};

const STATUS_COUNTS: &str = "an earlier one said `ignoresStatusBut`, and yet the render changes with a status that it \
                             was to ignore. A host would go on using the earlier output";

#[derive(Clone)]
pub struct Program {
    pub(super) guest: Arc<dyn Guest>,
    pub(super) config: String,
    pub description: Description,
    /// The parts of its config that are stored apart from it.
    pub stored: Vec<Digest>,
    recent: Arc<Recent>,
}

/// What calls leave behind besides their results.
#[derive(Debug, Default)]
pub struct Transcript {
    pub logs: Vec<LogLine>,
    /// Knows the Secrets that the calls saw or made.
    pub redactor: Redactor,
    /// If an earlier output stood for the call: the CPU time that making that took.
    pub spared: Option<Duration>,
}

/// What one call is about.
#[derive(Clone, Copy)]
pub struct CallInput<'a> {
    pub parent: &'a Object,
    pub observed: &'a Observed,
    pub rules: &'a Rules,
}

/// What `finalize` said, checked. A ready verdict lets the parent go.
#[derive(Debug, Clone)]
pub struct Cleanup {
    pub output: Output,
    pub assessment: Assessment,
    /// The keys of the children to delete now.
    pub remove: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OutputOptions {
    needs: Asked,
    remove: Vec<String>,
    settled: bool,
    #[serde(rename = "ignoresStatusBut")]
    ignores_status_but: Option<Vec<String>>,
}

impl OutputOptions {
    fn of_render(output: &contract::Output) -> Result<Self, String> {
        contract::read_options(output.options.as_deref(), &["needs", "settled", "ignoresStatusBut"])
    }
}

/// Why code and a config don't make a program.
#[derive(Debug, Clone, thiserror::Error)]
pub enum LoadError {
    #[error("the plugin refuses its config: {0}")]
    Config(Fault),
    #[error("describe failed: the plugin {0}")]
    Trap(String),
    #[error("the plugin is refused: {0}")]
    Description(String),
}

impl From<LoadError> for Problem {
    fn from(error: LoadError) -> Self {
        let reason = match error {
            LoadError::Config(_) => Reason::InvalidConfig,
            LoadError::Trap(_) => Reason::InvalidComponent,
            LoadError::Description(_) => Reason::InvalidDescription,
        };
        Self::new(reason, error)
    }
}

impl Program {
    pub fn new(guest: Arc<dyn Guest>, config: &Value) -> Result<Self, LoadError> {
        let config = config.to_string();
        let raw = guest.describe(&config).result.map_err(|failure| match failure {
            Failure::Invalid(why) | Failure::Retry(why) => LoadError::Config(Fault::said_by_plugin(&why)),
            Failure::Trap(why) => LoadError::Trap(why),
        })?;
        Ok(Self {
            description: Description::check(raw).map_err(LoadError::Description)?,
            guest: guest.prepared(&config).unwrap_or(guest),
            config,
            stored: Vec::new(),
            recent: Arc::default(),
        })
    }

    /// The same program, with each call passing through something else on its way.
    pub fn through(self, wrap: impl FnOnce(Arc<dyn Guest>) -> Arc<dyn Guest>) -> Self {
        Self { guest: wrap(self.guest), ..self }
    }

    /// As the plugin is given it.
    pub fn config(&self) -> &str {
        &self.config
    }

    pub fn needs(&self, input: CallInput, transcript: &mut Transcript) -> Result<Needs, Problem> {
        if !self.description.has_needs() {
            return Ok(Needs::default());
        }
        let checked = self.call("needs", Guest::needs, input, transcript).and_then(|raw| {
            Needs::check(raw, &input.parent.name, &self.description, input.rules).map_err(|why| refused("needs", &why))
        });
        transcript.scrubbed(checked)
    }

    pub fn render(&self, input: CallInput, transcript: &mut Transcript) -> Result<Output, Problem> {
        let (mut spared, mut is_claim_false) = (None, false);
        let render_or_recall = |guest: &(dyn Guest + 'static), raw: &Input| {
            let key = self.recent.key(raw);
            let mut earlier = key.and_then(|key| self.recent.recall(key, raw));
            if let Some((output, cpu)) = earlier.take_if(|_| !input.rules.doubts_claims) {
                spared = Some(cpu);
                return Call { result: Ok(output), logs: Vec::new() };
            }
            let started = ThreadTime::now();
            let call = guest.render(raw);
            if let Some((earlier, _)) = earlier {
                is_claim_false = match &call.result {
                    Ok(output) => !output.has_content_of(&earlier),
                    Err(failure) => !matches!(failure, Failure::Trap(_)),
                };
            } else if let Ok(output) = &call.result
                && let Ok(OutputOptions { ignores_status_but: Some(fields), .. }) = OutputOptions::of_render(output)
            {
                self.recent.keep(key, raw, fields, output, started.elapsed());
            }
            call
        };
        let raw = self.call("render", render_or_recall, input, transcript);
        transcript.spared = spared;
        let raw = if is_claim_false { Err(refused("render", STATUS_COUNTS)) } else { raw };
        let checked = raw.and_then(|raw| {
            let OutputOptions { needs, settled, ignores_status_but, .. } =
                OutputOptions::of_render(&raw).map_err(|why| refused("render", &why))?;
            let raw = contract::Output { options: None, ..raw };
            let ignores_status = ignores_status_but.is_some_and(|fields| fields.is_empty());
            Ok(Output {
                is_settled: settled,
                ignores_status,
                ..self.check_output("render", raw, needs, input, transcript)?
            })
        });
        transcript.scrubbed(checked)
    }

    pub fn assess(&self, input: CallInput, transcript: &mut Transcript) -> Result<Assessment, Problem> {
        self.judge(input, transcript, |input, transcript| {
            let raw = self.call("assess", Guest::assess, input, transcript)?;
            Assessment::check(raw).map_err(|why| refused("assess", &why))
        })
    }

    pub fn finalize(&self, input: CallInput, transcript: &mut Transcript) -> Result<Cleanup, Problem> {
        let mut output = None;
        let assessment = self.judge(input, transcript, |input, transcript| {
            let contract::Cleanup { mut children, verdict, status, requeue_after_seconds, options } =
                self.call("finalize", Guest::finalize, input, transcript)?;
            // The garbage collector would delete a child of a parent that is going.
            children.iter_mut().for_each(|child| child.keep_until_finalized = true);
            let OutputOptions { needs, remove, .. } = contract::read_options(options.as_deref(), &["needs", "remove"])
                .map_err(|why| refused("finalize", &why))?;
            if let Some(both) = children.iter().find(|child| remove.contains(&child.key)) {
                return Err(refused("finalize", &format!("it both makes and removes the child `{}`", both.key)));
            }
            let raw = contract::Output { children, childless: true, catalog: Vec::new(), options: None };
            output.get_or_insert((self.check_output("finalize", raw, needs, input, transcript)?, remove));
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
        let (output, remove) = output.unwrap_or_default();
        Ok(Cleanup { output, remove, assessment: Assessment { conditions: None, ..assessment } })
    }

    fn check_output(
        &self,
        call: &str,
        raw: contract::Output,
        asked: Asked,
        input: CallInput,
        transcript: &mut Transcript,
    ) -> Result<Output, Problem> {
        let needs = Needs::check(asked.into(), &input.parent.name, &self.description, input.rules)
            .map_err(|why| refused(call, &why))?;
        if !needs.is_empty() {
            return Ok(Output { needs, ..Output::default() });
        }
        let mut output = Output::check(raw, &input.parent.name, &self.description, input.rules)
            .map_err(|why| refused(call, &why))?;
        for child in output.children.iter().filter(|child| child.address.kind.is(&Kind::SECRET)) {
            transcript.redactor.learn(&child.object);
        }
        if let Some(lineage) = input.observed.subject.as_ref().and_then(|subject| attachment::lineage(&subject.object))
        {
            let marks = output.children.iter_mut().map(|child| &mut child.object["metadata"]["annotations"]);
            marks.for_each(|marks| marks[names::LINEAGE] = lineage.as_str().into());
        }
        output.pending.values_mut().for_each(|why| transcript.redactor.scrub(why));
        if !input.rules.is_printing {
            self.check_rights(&output, &input.parent.name)?;
        }
        Ok(output)
    }

    /// A plugin that declares nothing is left to the API server's own check, as far as its roles are within a parent's
    /// own scope: an admin may have given its account rights by hand.
    fn check_rights(&self, output: &Output, parent: &Name) -> Result<(), Problem> {
        let (Description { delegates, attach, crd, .. }, nothing) = (&self.description, Delegation::default());
        let is_held = |child: &&Child| {
            delegates.is_some() || attach.is_some() || !far::is_near(parent, &crd.kind, &child.address.name)
        };
        output.children.iter().filter(is_held).try_for_each(|child| {
            let Some(excess) = delegates.as_ref().unwrap_or(&nothing).excess(child, output) else { return Ok(()) };
            let message =
                format!("{} would hand on {excess}, which the plugin doesn't declare. {DELEGATE}", child.address);
            Err(Problem::new(Reason::MissingRbac, message))
        })
    }

    /// Gets an assessment, and takes every secret value out of it.
    fn judge(
        &self,
        input: CallInput,
        transcript: &mut Transcript,
        mut ask: impl FnMut(CallInput, &mut Transcript) -> Result<Assessment, Problem>,
    ) -> Result<Assessment, Problem> {
        let checked = ask(input, transcript);
        let said = transcript.scrubbed(checked)?;
        let mut assessment = said.clone().scrubbed(&transcript.redactor);
        if assessment == said {
            return self.in_version_of(input.parent, assessment);
        }
        // A Secret may hold any word, such as a port or a host's name. What comes out the same without the Secrets
        // didn't come from them, and masking it would break a selector or an address.
        let (blind, mut own) = (input.observed.blinded(), Transcript::default());
        if let Ok(again) = ask(CallInput { observed: &blind, ..input }, &mut own) {
            assessment.restore(&said, &again, &transcript.redactor.credentials());
        }
        self.in_version_of(input.parent, assessment)
    }

    pub(super) fn context(&self, Rules { plugin, cluster, is_printing, .. }: &Rules) -> String {
        let reach = self.description.reach();
        let kinds: BTreeSet<_> = reach.kinds().filter(|kind| cluster.serves(kind)).map(facts::label).collect();
        let mut context = json!({ "plugin": plugin, "cluster": { "version": cluster.version, "kinds": kinds } });
        if let Some(apis) = cluster.apis.as_ref().filter(|_| reach.discovers) {
            context["cluster"]["apis"] = json!(apis);
        }
        let scopes = |kinds: &mut dyn Iterator<Item = &Kind>| {
            Map::from_iter(
                kinds.map(|kind| (facts::label(kind), if kind.namespaced { "Namespaced" } else { "Cluster" }.into())),
            )
        };
        context["writes"] = scopes(&mut self.description.writes.iter().map(|child| &child.kind)).into();
        context["reads"] = scopes(&mut self.description.reads.iter()).into();
        for (name, holds) in [("generatesSecrets", self.description.generates_secrets), ("printing", *is_printing)] {
            if holds {
                context[name] = true.into();
            }
        }
        context.to_string()
    }

    pub(super) fn call<T>(
        &self,
        name: &str,
        export: impl FnOnce(&(dyn Guest + 'static), &Input) -> Call<T>,
        CallInput { parent, observed, rules }: CallInput,
        transcript: &mut Transcript,
    ) -> Result<T, Problem> {
        let children = observed.children(parent, &self.description.crd.kind);
        let related = observed.related.iter();
        let shown = children.iter().map(|(_, live)| *live).chain(related.clone().flat_map(|(_, found)| found));
        if shown.map(|live| live.object.size()).sum::<usize>() > rules.max_input {
            return Err(rules.too_much_input(&format!("what {name} would be given, with the children,")));
        }
        let started = ThreadTime::now();
        observed.teach(&mut transcript.redactor);
        let converted = self.in_own_version(parent)?;
        let given = observed.subject.as_ref().map_or(converted.as_ref().unwrap_or(parent), |subject| &subject.object);
        let parent_text = self.description.with_defaults(given).map_or_else(|| given.text(), Into::into);
        let children = Vec::from_iter(children.into_iter().map(|(key, live)| (key, live.object.text())));
        let related = Vec::from_iter(
            related.map(|(key, found)| (key, Vec::from_iter(found.iter().map(|live| live.object.text())))),
        );
        let raw = Input {
            parent: &parent_text,
            config: &self.config,
            children: children.iter().map(|(key, text)| (*key, &**text)).collect(),
            related: related
                .iter()
                .map(|(key, found)| (key.as_str(), found.iter().map(|text| &**text).collect()))
                .collect(),
            secrets: observed.secrets.iter().map(|(name, value)| (&**name, &**value)).collect(),
            context: &self.context(rules),
            spent: started.elapsed(),
        };
        let call = export(&*self.guest, &raw);
        transcript.logs.extend(call.logs);
        call.result.map_err(|failure| failure.problem(name))
    }
}

/// `name` is that of the call.
pub(crate) fn refused(name: &str, why: &str) -> Problem {
    Problem::new(Reason::InvalidOutput, format!("the output of {name} is refused: {why}"))
}

impl Transcript {
    pub(super) fn scrubbed<T>(&mut self, mut result: Result<T, Problem>) -> Result<T, Problem> {
        self.logs.iter_mut().for_each(|line| self.redactor.scrub(&mut line.message));
        if let Err(problem) = &mut result {
            self.redactor.scrub(&mut problem.message);
        }
        result
    }
}
