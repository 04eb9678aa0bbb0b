//! A plugin for teams who write no code: its config holds a schema, and Jinja templates of the children.

mod children;
mod cleanup;
mod cluster;
mod config;
mod describe;
mod engine;
mod needs;
mod plural;
mod scalar;
mod yaml;

use operon_sdk::{Assessment, Cleanup, Description, Error, Health, Input, Needs, Output, Plugin, Value, json};
use serde_json::Map;

use crate::{
    config::Config,
    engine::{Engine, Fault, Scope, from_json},
};

pub struct Template;

operon_sdk::export!(Template);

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

    fn describe(config: &Config) -> Result<Description, Error> {
        let engine = Engine::new(config)?;
        let check = |place: &str, fields: &[(&str, &Option<String>)]| {
            let mut set = fields.iter().filter_map(|(field, expression)| Some((field, expression.as_ref()?)));
            set.try_for_each(|(field, expression)| engine.check(&format!("{place}.{field}"), expression))
        };
        for (place, _, child) in config.entries() {
            check(&place, &[("when", &child.when), ("each", &child.each), ("waitUntil", &child.wait_until)])?;
            check(&place, &[("ready", &child.ready), ("failed", &child.failed), ("patches", &child.patches)])?;
        }
        for (key, read) in &config.reads {
            let fields = [
                ("when", &read.when),
                ("name", &read.name),
                ("selector", &read.selector),
                ("namespace", &read.namespace),
            ];
            check(&format!("reads.{key}"), &fields)?;
        }
        config.status.iter().try_for_each(|(name, field)| engine.check(&format!("status.{name}"), &field.value))?;
        config.catalog.iter().try_for_each(|expression| engine.check("catalog", expression))?;
        describe::describe(config).map_err(Error::Invalid)
    }

    fn render(input: &Input<Self>) -> Result<Output, Error> {
        let (engine, scope) = start(input)?;
        let children = children::render(&engine, &scope, "children", input)?;
        let output = if children.is_empty() { Output::childless() } else { Output::new(children) };
        let entry = input
            .config
            .catalog
            .as_ref()
            .map(|expression| engine.evaluate("catalog", expression, &scope))
            .transpose()?;
        Ok(entry.as_ref().and_then(yaml::as_text).into_iter().fold(output, Output::with_entry))
    }

    fn assess(input: &Input<Self>) -> Result<Assessment<Self::Status>, Error> {
        let ((engine, scope), config) = (start(input)?, &input.config);
        let verdicts = input
            .children
            .iter()
            .map(|(key, child)| Ok((key.clone(), children::judge(&engine, &scope, config, key, child)?)));
        let mut assessment =
            Assessment::<Self::Status>::of_verdicts(&input.children, verdicts.collect::<Result<_, Fault>>()?);
        if let Some(reason) = config.ready_reason.as_ref().filter(|_| assessment.verdict.health == Health::Ready) {
            assessment.verdict.reason = reason.clone();
        }
        assessment.status = status(&engine, &scope, config)?;
        Ok(assessment)
    }

    fn needs(input: &Input<Self>) -> Result<Needs, Error> {
        Ok(needs::ask(&Engine::new(&input.config)?, &scope(input), &input.config)?)
    }

    fn finalize(input: &Input<Self>) -> Result<Cleanup<Self::Status>, Error> {
        let ((engine, scope), config) = (start(input)?, &input.config);
        let (children, verdicts) = cleanup::plan(&engine, &scope, input)?;
        let worst = Assessment::<Self::Status>::of_verdicts(&input.children, verdicts);
        // A status expression may look into a child that the garbage collector has taken, which mustn't hold a deletion.
        Ok(Cleanup {
            status: status(&engine, &scope, config).unwrap_or_default(),
            ..Cleanup::new(worst.verdict, children)
        })
    }
}

/// What is known before `needs`.
fn scope(input: &Input<Template>) -> Scope {
    let parent = &input.metadata;
    let metadata = json!({ "name": parent.name, "namespace": parent.namespace, "labels": parent.labels, "annotations": parent.annotations });
    let variables = [
        ("metadata", from_json(&metadata)),
        ("spec", from_json(&input.spec)),
        ("values", from_json(&input.config.values)),
        ("manager", input.manager().into()),
    ];
    let whole = input.config.api.attach.as_ref().and_then(|_| Some(("parent", from_json(&input.parent().ok()?))));
    variables
        .into_iter()
        .chain(whole)
        .chain(cluster::variable(input))
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
}

fn start(input: &Input<Template>) -> Result<(Engine<'_>, Scope), Fault> {
    let (engine, mut scope) = (Engine::new(&input.config)?, scope(input));
    scope.insert("children".into(), from_json(&input.children));
    needs::add_answers(input, &mut scope);
    engine.run_prelude(&mut scope)?;
    Ok((engine, scope))
}

fn status(engine: &Engine, scope: &Scope, config: &Config) -> Result<Map<String, Value>, Fault> {
    let fields = config.status.iter();
    fields
        .map(|(name, field)| Ok((name.clone(), engine.evaluate(&format!("status.{name}"), &field.value, scope)?)))
        .collect()
}

#[cfg(test)]
mod tests;
