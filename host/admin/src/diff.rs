//! Runs a candidate against a fleet, with the user's own credentials. Nothing is written.

pub mod lines;
pub mod report;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    time::Instant,
};

use anyhow::{Result, bail};
use indicatif::{ProgressBar, ProgressStyle};
use lines::{field_line, plainly};
use operon_client::{
    api::{self, Filter},
    parents::newcomers,
    upstream::{DryRuns, Reads},
    versions::owner_versions,
};
use operon_core::{
    admission::{Reviewer, stored::Objections},
    guest::crd::{Crd, check_claim, stored_versions},
    k8s::{
        kind::{Kind, Name},
        object::{Live, Object},
        rejection::Meaning,
    },
    problem::Problem,
    reconcile::LoadedRevision,
    revision::evolution::{self, Change, Situation},
    rollout::{
        changes,
        preview::{Preview, Previewer, Trials},
        summary::Summary,
    },
    simulation::{Forecaster, Written},
};
use operon_kit::admission::Admission;
use report::{Hazards, Report};
use serde_json::Value;
use tokio::task::block_in_place;

use crate::{installed::InstalledPlugin, rights};

/// `only` names one parent. `from` is the revision to compare with, in place of each parent's own.
pub async fn run(
    plugin: &InstalledPlugin<'_>,
    candidate: &Arc<LoadedRevision>,
    only: Option<&str>,
    from: Option<&Arc<LoadedRevision>>,
) -> Result<Report> {
    let (cluster, name, ledger, description) =
        (plugin.cluster, &plugin.name, &plugin.ledger, &candidate.program.description);
    ledger.check_labels(description)?;
    let (loaded, kind, started) = (plugin.all_loaded().await?, &description.crd.kind, Instant::now());
    let name_of_crd = Name::cluster(&plugin.kind().unwrap_or(kind).resource());
    let live = cluster.get(&Kind::CRD, &name_of_crd).await.unwrap_or_default();
    // The CRD, and its objects, can be older than the Plugin.
    let installed = ledger.crd.clone().map(Ok).or_else(|| live.as_ref().map(Crd::of_live)).transpose()?;
    let stored = installed.as_ref().map(|installed| &installed.kind).filter(|stored| stored.is(kind));
    let (mut parents, children) = (plugin.parents(stored.unwrap_or(kind)).await?, plugin.children("").await?);
    let (mut crd_lines, mut crd) = (vec![format!("+ {}", kind.resource())], description.crd.clone());
    let mut hazards = Hazards::default();
    if let Some(installed) = &installed {
        let mut situation = Situation {
            programs: loaded.iter().map(|(id, revision)| (id.clone(), revision.program.clone())).collect(),
            parents: parents.clone(),
            sees_all: cluster.watched.is_empty(),
            owner_versions: owner_versions(
                children.all().filter(|_| installed.versions().len() > 1).cloned(),
                &installed.kind,
            ),
            ..Situation::new(ledger, installed.clone(), operon_kit::admission::validator)
        };
        live.iter().for_each(|live| situation.stored_versions = stored_versions(live));
        (crd_lines, crd) = block_in_place(|| crd_changes(&situation, candidate, &mut hazards));
        let conflict = live.and_then(|live| check_claim(&live, name).err());
        hazards.is_failing |= conflict.is_some();
        crd_lines.extend(conflict.map(|conflict| format!("! {conflict}")));
        // A candidate that is refused for its version can't be given any parent.
        if !installed.has_version(crd.kind.version()) {
            parents.clear();
        }
        parents = block_in_place(|| situation.as_stored_under(&crd, parents))?;
    }
    let mut subjects = Vec::new();
    if let Some(attach) = &description.attach {
        let selected = cluster.list(&attach.kind, &Filter::labelled("", attach.selector.as_str())).await?;
        let selected: Vec<_> = selected.into_iter().map(Arc::new).collect();
        parents.extend(newcomers(candidate, &parents, &selected));
        parents.sort_by(|a, b| a.name.cmp(&b.name));
        subjects.extend(selected.into_iter().map(|object| Live { kind: attach.kind.clone(), object }));
    }
    parents.retain(|parent| !parent.deleting);
    let (all_parents, listed, mut summary) = (parents.clone(), started.elapsed(), Summary::default());
    if let Some(wanted) = only {
        parents.retain(|parent| [wanted.into(), format!("default/{wanted}")].contains(&parent.name.to_string()));
        if parents.is_empty() {
            bail!("there is no {} {wanted}", kind.name);
        }
    }
    let (reads, own) = (Reads::new(plugin.api()).knowing(subjects), |parent: &Object| {
        loaded.get(&plugin.revision_of(&parent.name)?.id)
    });
    let on_resuming = |parent: &Arc<Object>| {
        let lines = block_in_place(|| Some(on_resuming(own(parent)?, &reads, parent, &children.of(parent, kind))))?;
        (!lines.is_empty()).then(|| (parent.name.clone(), lines))
    };
    let paused =
        parents.iter().filter(|parent| plugin.is_paused || parent.is_paused()).filter_map(on_resuming).collect();
    let holds = plugin.spec.as_ref().map(|spec| spec.rollout.holds(jiff::Timestamp::now())).unwrap_or_default();
    let held: Vec<_> = parents.extract_if(.., |parent| only.is_none() && holds.cover(parent)).collect();

    let survey = Survey { candidate, crd, reads: &reads, trials: Trials::default() };
    let preview = |previewer: Previewer, parent: &Arc<Object>| {
        previewer.preview(parent, &children.of(parent, kind), from.or_else(|| own(parent)))
    };
    block_in_place(|| survey.preview_all(&parents, &preview, &mut |preview| summary.add(preview)))?;
    block_in_place(|| survey.preview_all(&held, &preview, &mut |preview| summary.add_held(&preview)))?;
    let (mut unchecked, mut objections) = (Vec::new(), Objections::default());
    if description.has_hooks() && plugin.spec.as_ref().is_some_and(|spec| spec.admission.enabled) {
        let examine = |parent: &Arc<Object>| {
            let reviewer = Reviewer { revision: candidate, upstream: &reads, children: &children.of(parent, kind) };
            objections.examine(reviewer, from.or_else(|| own(parent)), parent)
        };
        if let Err(error) = block_in_place(|| parents.iter().try_for_each(examine)) {
            unchecked.push(format!("its admission isn't held against the parents: {error}"));
        }
    }
    let admission =
        [objections.breakage(), objections.caution()].into_iter().flatten().map(|line| format!("! {line}")).collect();
    let confirm =
        |previewer: Previewer| summary.groups_mut().iter_mut().try_for_each(|group| group.confirm(&previewer));
    if let Err(error) = block_in_place(|| survey.with_previewer(confirm)) {
        unchecked.push(format!("without dry runs, rejections and recreations aren't found: {error}"));
    }
    eprintln!(
        "Listed {} parents in {:.1?}, and compared them in {:.1?}",
        all_parents.len(),
        listed,
        started.elapsed() - listed
    );

    let wanted = rights::wanted(cluster, name, kind, &description.reach(), &candidate.rules.grants, ledger);
    let mut rbac = match rights::differences(cluster, name, &wanted).await {
        Err(error) if error.downcast_ref().is_some_and(|error: &api::Error| error.meaning() == Meaning::Forbidden) => {
            unchecked.push(format!("changes to the RBAC aren't shown: {error:#}"));
            Vec::new()
        }
        rbac => rbac?,
    };
    rbac.retain(|right| right.before != right.after);
    crd_lines.extend(summary.default_effect().map(|effect| format!("! it would {effect}")));
    let rbac = rbac.iter().map(ToString::to_string).collect();
    let warnings = plugin
        .spec
        .iter()
        .flat_map(|spec| spec.rollout.idle_selectors(all_parents.iter().map(AsRef::as_ref)))
        .collect();
    unchecked.iter().for_each(|note| eprintln!("note: {note}"));
    hazards.is_failing |= summary.breakage().or(objections.breakage()).is_some();
    hazards.is_irreversible |= !summary.removals().is_empty() || summary.default_effect().is_some();
    Ok(Report {
        hazards,
        context: None,
        kind: kind.clone(),
        summary,
        crd: crd_lines,
        admission,
        rbac,
        paused,
        unchecked,
        warnings,
        in_full: only.is_some(),
    })
}

/// The API server says what each apply would change, so what others have only added isn't among it.
fn on_resuming(revision: &Arc<LoadedRevision>, reads: &Reads, parent: &Arc<Object>, live: &[Live]) -> Vec<String> {
    let server = DryRuns(reads);
    let forecaster = Forecaster::new(revision, &server, None);
    let forecast = match forecaster.run(&forecaster.start(parent, live)) {
        Ok(forecast) => forecast,
        Err(trouble) => return vec![format!("! {trouble}")],
    };
    let mut lines = Vec::new();
    for Written { address, before, after, .. } in &forecast.trace.writes {
        let subject = format!("{} {}", address.kind.name, address.name.name);
        match (before, after) {
            (None, _) => lines.push(format!("+ {subject} is created")),
            (_, None) => lines.push(format!("- {subject} is pruned")),
            (Some(before), Some(after)) => {
                let changes = changes::between(&forecast.trace.redactor, &address.kind, before, after);
                lines.extend(changes.iter().map(|change| field_line(&subject, change, &plainly)));
            }
        }
    }
    lines.extend(forecast.failure.map(|failure| format!("! {failure}")));
    lines
}

struct Survey<'a> {
    candidate: &'a Arc<LoadedRevision>,
    /// As it would be installed.
    crd: Crd,
    reads: &'a Reads,
    trials: Trials,
}

impl Survey<'_> {
    /// A previewer is good for one thread.
    fn with_previewer<T>(&self, work: impl FnOnce(Previewer) -> T) -> T {
        let admission = Admission::new(&self.crd);
        let check = |status: &Value| admission.status_faults(status);
        let candidate = Forecaster::new(self.candidate, self.reads, Some(&check));
        work(Previewer { candidate, server: &DryRuns(self.reads), trials: Some(&self.trials) })
    }

    /// Previews on every core, and adds the results in order, so that the examples are the same in each run.
    fn preview_all(
        &self,
        parents: &[Arc<Object>],
        preview: &(impl Fn(Previewer, &Arc<Object>) -> Result<Preview, Problem> + Sync),
        take: &mut dyn FnMut(Preview),
    ) -> Result<()> {
        // Handing over each result alone would cost a large fleet a change of threads for each parent.
        let batches = Vec::from_iter(parents.chunks((parents.len() / 256).clamp(1, 16)));
        let (next, (sender, receiver)) = (AtomicUsize::new(0), mpsc::sync_channel(16));
        let bar = ProgressBar::new(parents.len() as u64)
            .with_style(ProgressStyle::with_template("Compared {pos} of {len} {wide_bar}")?);
        std::thread::scope(|scope| {
            for sender in vec![sender; std::thread::available_parallelism().map_or(1, usize::from).min(16)] {
                let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                let numbered = places.map_while(|at| Some((at, *batches.get(at)?)));
                let work = move |previewer: Previewer| {
                    let previews = |batch: &[_]| batch.iter().map(|parent| preview(previewer, parent)).collect();
                    numbered.map(|(at, batch)| (at, previews(batch))).try_for_each(|done| sender.send(done).ok())
                };
                let thread = std::thread::Builder::new().stack_size(operon_sandbox::THREAD_STACK);
                thread.spawn_scoped(scope, move || self.with_previewer(work))?;
            }
            let (mut early, mut added) = (HashMap::<_, Result<Vec<_>, _>>::new(), 0);
            for (at, done) in receiver {
                bar.inc(batches[at].len() as u64);
                early.insert(at, done);
                while let Some(previews) = early.remove(&added) {
                    previews?.into_iter().for_each(&mut *take);
                    added += 1;
                }
            }
            Ok(())
        })
    }
}

/// The lines for the report, and the CRD as it would be installed.
fn crd_changes(situation: &Situation, candidate: &LoadedRevision, hazards: &mut Hazards) -> (Vec<String>, Crd) {
    let (described, installed) = (&candidate.program.description.crd, &situation.installed);
    let Change { crd: next, irreversible, cautions, .. } = match situation.admit(&candidate.id, &candidate.program) {
        Ok(change) => change,
        Err(refusal) => {
            hazards.is_failing = true;
            let wide = evolution::widened(described, installed.versions());
            let version =
                if wide.has_version(installed.kind.version()) { &installed.kind } else { &described.kind }.version();
            return (vec![format!("! {refusal}")], wide.stored_as(version));
        }
    };
    let (found, mut lines) = (evolution::differences(installed, &next), Vec::new());
    hazards.is_irreversible =
        !irreversible.is_empty() || (!found.defaulted.is_empty() && !situation.parents.is_empty());
    for (sign, one, other) in [('+', &next, installed), ('-', installed, &next)] {
        let only = one
            .version_names()
            .filter(|name| one.version(name)["served"] == true && other.version(name)["served"] != true);
        lines.extend(only.map(|name| format!("{sign} the version {name}")));
    }
    let own = described.kind.version();
    lines.extend(
        (own != installed.kind.version()).then(|| format!("~ objects are stored as {own} once it has rolled out")),
    );
    lines.extend(found.added.iter().map(|field| format!("+ {field}")));
    lines.extend(found.defaulted.iter().map(|field| format!("! the default of {field}, which a rollback can't undo")));
    lines.extend(irreversible.iter().map(|what| format!("! it would {what}, which a rollback can't undo")));
    lines.extend(cautions.iter().map(|caution| format!("! {caution}")));
    if lines.is_empty() && next != *installed {
        lines.push("~ descriptions, validation, columns or status fields".into());
    }
    (lines, next)
}
