//! A plugin for teams who write no code: its config holds a schema, and Jinja templates of the children.

mod admission;
mod children;
mod cleanup;
mod cluster;
mod conditions;
mod config;
mod coverage;
mod describe;
mod engine;
pub mod exports;
mod filters;
mod kinds;
mod needs;
mod nulls;
mod plural;
mod prepared;
mod scalar;
mod scope;
mod source;
mod statuses;
mod unlisted;
mod versions;
mod written;
mod yaml;

use operon_sdk::{
    Assessment, Cleanup, Description, Error, Health, Input, Mutation, Needs, Output, Plugin, Request, Review, Value,
};
use serde_json::Map;

use crate::{
    config::Config,
    engine::{Engine, Fault, Scope},
    scope::start,
};

pub struct Template;

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refusal(why) => Self::Invalid(why),
            // The template's fault, so it mustn't read as the parent's.
            Fault::Mistake(why) => Self::Retry(why),
        }
    }
}

impl Plugin for Template {
    type Spec = Value;
    type Status = Map<String, Value>;
    type Config = Config;

    fn read_config(text: &str) -> Result<Config, Error> {
        prepared::take_config().map_or_else(|| operon_sdk::read_json(text), Ok)
    }

    fn describe(config: &Config) -> Result<Description, Error> {
        let engine = Engine::new(config)?;
        let mut warnings = Vec::from_iter(engine.check_templates()?.into_iter().map(Value::from));
        config.expressions().iter().try_for_each(|(place, expression)| engine.check(place, expression))?;
        admission::check(engine, config)?;
        conditions::check(engine, config)?;
        let description = describe::describe(config).map_err(Error::Invalid)?;
        if warnings.is_empty() {
            return Ok(description);
        }
        warnings.extend(config.options.get("warnings").and_then(Value::as_array).into_iter().flatten().cloned());
        Ok(description.option("warnings", warnings))
    }

    fn render(input: &Input<Self>) -> Result<Output, Error> {
        let (engine, scope) = start(input)?;
        let children = children::render(engine, &scope, "children", input)?;
        let output = if children.is_empty() { Output::childless() } else { Output::new(children) };
        let output = output.settled(!input.config.derived().may_render_from_live_objects);
        let entry = input
            .config
            .catalog
            .as_ref()
            .map(|expression| engine.evaluate("catalog", expression, &scope))
            .transpose()?;
        let output = if statuses::were_read() { output } else { output.ignoring_status_but(&[]) };
        Ok(entry.as_ref().and_then(yaml::as_text).into_iter().fold(output, Output::with_entry))
    }

    fn assess(input: &Input<Self>) -> Result<Assessment<Self::Status>, Error> {
        let ((engine, scope), config) = (start(input)?, &input.config);
        let verdicts = input
            .children
            .iter()
            .map(|(key, child)| Ok((key.clone(), children::judge(engine, &scope, config, key, child)?)));
        let mut assessment =
            Assessment::<Self::Status>::of_verdicts(&input.children, verdicts.collect::<Result<_, Fault>>()?);
        if let Some(reason) = config.ready_reason.as_ref().filter(|_| assessment.verdict.health == Health::Ready) {
            assessment.verdict.reason = reason.clone();
        }
        assessment.status = status(engine, &scope, config)?;
        // Only through this variable can an expression see the parent's status.
        Ok(conditions::add(assessment, engine, &scope, config)?.settled(!scope.contains_key("parent")))
    }

    fn needs(input: &Input<Self>) -> Result<Needs, Error> {
        Ok(needs::ask(Engine::new(&input.config)?, &scope::before_needs(input), &input.config)?)
    }

    fn finalize(input: &Input<Self>) -> Result<Cleanup<Self::Status>, Error> {
        let ((engine, scope), config) = (start(input)?, &input.config);
        let (children, verdicts) = cleanup::plan(engine, &scope, input)?;
        let worst = Assessment::<Self::Status>::of_verdicts(&input.children, verdicts);
        // A status expression may look into a child that the garbage collector has taken, which mustn't hold a deletion.
        Ok(Cleanup {
            status: status(engine, &scope, config).unwrap_or_default(),
            ..Cleanup::new(worst.verdict, children)
        })
    }

    fn validate(input: &Input<Self>, request: &Request) -> Result<Review, Error> {
        Ok(admission::validate(input, request)?)
    }

    fn mutate(parent: Value, config: &Config, request: &Request) -> Result<Mutation, Error> {
        Ok(admission::mutate(parent, config, request)?)
    }

    fn convert(object: Value, api_version: &str, config: &Config) -> Result<Value, Error> {
        Ok(versions::convert(object, api_version, config)?)
    }
}

fn status(engine: &Engine, scope: &Scope, config: &Config) -> Result<Map<String, Value>, Fault> {
    let fields = config.status.iter();
    fields
        .map(|(name, field)| Ok((name.clone(), engine.evaluate(&format!("status.{name}"), &field.value, scope)?)))
        .collect()
}

#[cfg(test)]
mod tests;
