//! A plugin for teams who write no code: its config holds a schema, and Jinja templates of the children.

mod config;
mod describe;
mod engine;
mod yaml;

use operon_sdk::{
    Assessment, Child, Description, Error, Health, Input, Output, Plugin, Value, Verdict, json, readiness,
};
use serde_json::Map;

use crate::{
    config::{ChildConfig, Config},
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
        for (key, child) in &config.children {
            for (field, expression) in
                [("when", &child.when), ("each", &child.each), ("ready", &child.ready), ("failed", &child.failed)]
            {
                expression
                    .iter()
                    .try_for_each(|expression| engine.check(&format!("children.{key}.{field}"), expression))?;
            }
        }
        config.status.iter().try_for_each(|(name, field)| engine.check(&format!("status.{name}"), &field.value))?;
        config.catalog.iter().try_for_each(|expression| engine.check("catalog", expression))?;
        describe::describe(config).map_err(Error::Invalid)
    }

    fn render(input: &Input<Self>) -> Result<Output, Error> {
        let (engine, scope) = start(input)?;
        let mut children = Vec::new();
        for (key, child) in &input.config.children {
            children.extend(render_children(&engine, &scope, key, child)?);
        }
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
        let verdicts =
            input.children.iter().map(|(key, child)| Ok((key.clone(), judge(&engine, &scope, config, key, child)?)));
        let mut assessment =
            Assessment::<Self::Status>::of_verdicts(&input.children, verdicts.collect::<Result<_, Fault>>()?);
        if let Some(reason) = config.ready_reason.as_ref().filter(|_| assessment.verdict.health == Health::Ready) {
            assessment.verdict.reason = reason.clone();
        }
        for (name, field) in &config.status {
            assessment.status.insert(name.clone(), engine.evaluate(&format!("status.{name}"), &field.value, &scope)?);
        }
        Ok(assessment)
    }
}

fn start(input: &Input<Template>) -> Result<(Engine<'_>, Scope), Fault> {
    let parent = &input.metadata;
    let metadata = json!({ "name": parent.name, "namespace": parent.namespace, "labels": parent.labels, "annotations": parent.annotations });
    let variables = [
        ("metadata", from_json(&metadata)),
        ("spec", from_json(&input.spec)),
        ("values", from_json(&input.config.values)),
        ("children", from_json(&input.children)),
        ("manager", input.manager().into()),
    ];
    let (engine, mut scope) =
        (Engine::new(&input.config)?, variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect());
    engine.run_prelude(&mut scope)?;
    Ok((engine, scope))
}

fn render_children(engine: &Engine, scope: &Scope, key: &str, config: &ChildConfig) -> Result<Vec<Child>, Fault> {
    let name = engine::child_template(key);
    if !config.when.as_ref().map_or(Ok(true), |when| engine.is_true(&format!("{name}.when"), when, scope))? {
        return Ok(Vec::new());
    }
    let items =
        match config.each.as_ref().map(|each| engine.evaluate(&format!("{name}.each"), each, scope)).transpose()? {
            None => vec![None],
            Some(Value::Array(items)) => items.into_iter().map(Some).collect(),
            Some(_) => return Err(Fault::Mistake(format!("{name}.each: it must give a list"))),
        };
    let mut children = Vec::new();
    for item in items {
        let mut scope = scope.clone();
        scope.extend(item.iter().map(|item| ("item".into(), from_json(item))));
        let object = engine.render(&name, &scope)?;
        // Leaving a child out deletes it, so that has to be said with `when`.
        if !object.is_object() {
            return Err(Fault::Mistake(format!(
                "{name}: it must render an object; to leave the child out, use `when`"
            )));
        }
        let identity = ["namespace", "name"]
            .iter()
            .filter_map(|field| object["metadata"][field].as_str())
            .filter(|_| item.is_some());
        let key = identity.fold(key.to_owned(), |key, part| format!("{key}.{}", part.replace(':', "_")));
        let left: Vec<_> =
            config.leave.iter().filter(|pointer| object.pointer(pointer).is_none_or(Value::is_null)).collect();
        let child = left.into_iter().fold(Child::new(&key, object), |child, pointer| child.leave(pointer));
        children.push(if config.recreate { child.allow_recreation() } else { child });
    }
    Ok(children)
}

fn judge(engine: &Engine, scope: &Scope, config: &Config, key: &str, child: &Value) -> Result<Verdict, Fault> {
    let key = key.split('.').next().unwrap_or(key);
    let Some(rules) = config.children.get(key) else { return Ok(readiness::of(child)) };
    let mut scope = scope.clone();
    scope.insert("child".into(), from_json(child));
    let test =
        |field: &str, expression: &String| engine.is_true(&format!("children.{key}.{field}"), expression, &scope);
    Ok(match (&rules.failed, &rules.ready) {
        (Some(failed), _) if test("failed", failed)? => Verdict::failed("ChildFailed", failed.trim()),
        (_, Some(ready)) if test("ready", ready)? => Verdict::ready("Ready", ready.trim()),
        (_, Some(ready)) => Verdict::progressing("WaitingForChild", format!("Waiting until {}", ready.trim())),
        (_, None) => readiness::of(child),
    })
}

#[cfg(test)]
mod tests;
