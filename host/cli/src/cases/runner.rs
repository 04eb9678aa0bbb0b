//! Runs cases, with each component compiled once and described once for each config.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    fs,
    path::PathBuf,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail};
use operon_core::{limits::Limits, problem::Problem};
use operon_kit::{
    case::{self, Step},
    replay::{Outcome, Replay, Subject},
};
use serde_json::Value;

use super::Case;
use crate::{
    files::{self, Config, Document},
    plugin_args::Component,
    print,
    registry::RegistryArgs,
};

pub struct Runner<'a> {
    pub update: bool,
    pub checks_kinds: bool,
    /// In place of whatever a case names.
    chosen: Option<Rc<Component>>,
    config: Config,
    registry: &'a RegistryArgs,
    components: HashMap<String, Rc<Component>>,
    subjects: HashMap<(*const Component, String), Rc<Subject>>,
    snapshots: HashSet<PathBuf>,
}

pub struct Verdict {
    pub file: String,
    pub name: String,
    pub took: Duration,
    /// None if it passed.
    pub faults: Vec<String>,
}

impl Verdict {
    pub fn title(&self) -> String {
        format!("{}: {}", self.file, self.name).trim_end_matches(": ").into()
    }
}

impl<'a> Runner<'a> {
    pub fn new(component: Option<Component>, config: Config, registry: &'a RegistryArgs) -> Self {
        let (components, subjects, snapshots) = Default::default();
        Self {
            update: false,
            checks_kinds: true,
            chosen: component.map(Rc::new),
            config,
            registry,
            components,
            subjects,
            snapshots,
        }
    }

    pub fn notes(&self) -> BTreeSet<String> {
        self.subjects.values().flat_map(|subject| subject.admission.notes()).collect()
    }

    pub async fn run(&mut self, case: &Case) -> Verdict {
        let started = Instant::now();
        let faults = self.faults(case).await.unwrap_or_else(|error| vec![format!("{error:#}")]);
        Verdict { file: files::label(&case.file), name: case.name.clone(), took: started.elapsed(), faults }
    }

    /// Those of the first step that has any.
    async fn faults(&mut self, case: &Case) -> Result<Vec<String>> {
        let document = case.document.as_ref().map_err(|error| anyhow!("{error}"))?;
        let steps = case::read(&document.value).map_err(|why| anyhow!(document.explain("", &why)))?;
        let (component, mut replay) = (self.component(case).await?, None::<Replay>);
        for (at, mut step) in steps.into_iter().enumerate() {
            let own = if at == 0 {
                document.clone()
            } else {
                document.part(&format!("steps[{}]", at - 1), document.value["steps"][at - 1].clone())
            };
            let config = match &step.config {
                Some(Value::String(path)) => {
                    Some(Config::read(&case.beside(path)).with_context(|| own.place("config"))?)
                }
                Some(settings) => Some(Config::of(own.part("config", settings.clone()))?),
                None => (at == 0).then(|| self.config.clone()),
            };
            let outcome = match (config.map(|config| self.subject(&component, &config)).transpose(), &mut replay) {
                (Err(problem), _) => Outcome { error: Some(problem), ..Outcome::default() },
                (Ok(subject), replay) => {
                    let kind = subject.as_ref().map(|subject| subject.program.description.crd.kind.name.to_string());
                    match (subject, &mut *replay) {
                        (Some(subject), Some(replay)) => replay.swap(subject),
                        (Some(subject), None) => *replay = Some(Replay::new(subject, &step)),
                        (None, _) => {}
                    }
                    let replay =
                        replay.as_mut().with_context(|| format!("{}: no config has been accepted", own.place("")))?;
                    replay.checks_kinds = self.checks_kinds;
                    read_parent(case, &mut step, kind.as_deref()).with_context(|| own.place("parent"))?;
                    replay.step(&step).map_err(|why| anyhow!(own.explain("", &why)))?
                }
            };
            let faults = self.check(case, at, &step, &outcome)?;
            if !faults.is_empty() {
                let title = if at == 0 {
                    String::new()
                } else {
                    format!("step {}: ", step.name.unwrap_or_else(|| at.to_string()))
                };
                let expect = own.part("expect", Value::Null);
                let logs = outcome.transcript.logs.iter().map(|line| format!("log: {}", line.message));
                return Ok(faults
                    .iter()
                    .map(|fault| expect.explain(&title, fault))
                    .chain(logs.collect::<BTreeSet<_>>())
                    .collect());
            }
        }
        Ok(Vec::new())
    }

    fn check(&mut self, case: &Case, at: usize, step: &Step, outcome: &Outcome) -> Result<Vec<String>> {
        let expect = step.expect.clone().unwrap_or_default();
        let mut faults = outcome.faults(&expect);
        if !expect.snapshot || outcome.error.is_some() {
            return Ok(faults);
        }
        let path = case.snapshot(at);
        if !self.snapshots.insert(path.clone()) {
            bail!("{} is another case's snapshot too: give them different names", path.display());
        }
        let stored = path.exists().then(|| {
            files::documents(&path).map(|mut all| all.pop().map(|document| document.value).unwrap_or_default())
        });
        let differences = match stored {
            Some(Ok(stored)) => outcome.snapshot_faults(&stored),
            Some(Err(error)) => vec![format!("snapshot: {error:#}")],
            None => vec![format!("snapshot: there is no {}", path.display())],
        };
        if self.update && !differences.is_empty() {
            let written = path
                .parent()
                .map_or(Ok(()), fs::create_dir_all)
                .and_then(|()| fs::write(&path, print::to_yaml(&outcome.children()).map_err(std::io::Error::other)?));
            written.with_context(|| format!("can't write {}", path.display()))?;
            eprintln!("wrote {}", path.display());
        } else if !differences.is_empty() {
            faults.extend(
                differences.into_iter().chain(["snapshot: if that is as it should be, run with --update".into()]),
            );
        }
        Ok(faults)
    }

    async fn component(&mut self, case: &Case) -> Result<Rc<Component>> {
        let plugin = match (&self.chosen, case.plugin()) {
            (Some(chosen), _) => return Ok(chosen.clone()),
            (None, Some(file)) if file.ends_with(".wasm") && !file.starts_with("oci://") => {
                case.beside(file).display().to_string()
            }
            (None, Some(plugin)) => plugin.into(),
            (None, None) => bail!("no plugin is named: run this in a project, or as `operon test PLUGIN CASES`"),
        };
        if let Some(known) = self.components.get(&plugin) {
            return Ok(known.clone());
        }
        let component = Rc::new(Component::load(&plugin, self.registry, Limits::default()).await?);
        self.components.insert(plugin, component.clone());
        Ok(component)
    }

    fn subject(&mut self, component: &Rc<Component>, config: &Config) -> Result<Rc<Subject>, Problem> {
        let key = (Rc::as_ptr(component), Value::Object(config.settings.clone()).to_string());
        if let Some(known) = self.subjects.get(&key) {
            return Ok(known.clone());
        }
        let subject = Rc::new(Subject::new(component.configure(config)?));
        self.subjects.insert(key, subject.clone());
        Ok(subject)
    }
}

/// Puts the object in place of a path. `kind` picks it from a file that has others too.
fn read_parent(case: &Case, step: &mut Step, kind: Option<&str>) -> Result<()> {
    let Some(Value::String(path)) = &step.parent else { return Ok(()) };
    let is_wanted = |object: &Value| kind.is_none_or(|kind| object["kind"] == kind);
    let found: Vec<Document> = files::objects(&[case.beside(path)], is_wanted, kind.unwrap_or("parent"))?;
    anyhow::ensure!(found.len() == 1, "{path} has {} parents, and a case has one", found.len());
    step.parent = found.into_iter().next().map(|parent| parent.value);
    Ok(())
}
