//! Runs a candidate against a fleet, with the user's own credentials. Nothing is written.

use std::{
    collections::HashMap,
    io::{IsTerminal, stderr},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use operon_controller::{api, preview, related};
use operon_core::{
    diff::{self, Candidate, Preview, Summary},
    evolution::{self, Direction},
    json,
    ledger::Ledger,
    names,
    object::Object,
    plan::{self, Action, Live, Situation},
    problem::Problem,
    program::Program,
    rejection::Meaning,
    status::Record,
};

use crate::{
    diff_report::{Report, field_line, plainly},
    grants,
    served::Served,
};

/// `only` names one parent. `from` is the revision to compare with, in place of each parent's own.
pub async fn run(served: &Served<'_>, program: &Program, only: Option<&str>, from: Option<&Program>) -> Result<Report> {
    let (cluster, name, ledger) = (served.cluster, &served.name, &served.ledger);
    let (programs, kind, started) = (served.programs().await?, &program.description.crd.kind, Instant::now());
    let (mut parents, children) = (served.parents(kind).await?, served.children("").await?);
    parents.retain(|parent| !parent.deleting);
    let (all_parents, listed, mut summary) = (parents.clone(), started.elapsed(), Summary::default());
    if let Some(wanted) = only {
        parents.retain(|parent| [wanted.into(), format!("default/{wanted}")].contains(&parent.name.to_string()));
        if parents.is_empty() {
            bail!("there is no {} {wanted}", kind.name);
        }
    }
    let own = |parent: &Object| programs.get(&served.revision_of(&parent.name)?.id);
    let mut paused = Vec::new();
    for (parent, program) in parents
        .iter()
        .filter(|parent| served.is_paused || parent.is_paused())
        .filter_map(|parent| Some((parent, own(parent)?)))
    {
        let lines = on_resuming(served, program, parent, &children.of(parent, kind))
            .await
            .unwrap_or_else(|error| vec![format!("! {error:#}")]);
        paused.extend((!lines.is_empty()).then(|| (parent.name.clone(), lines)));
    }
    summary.held = parents.extract_if(.., |parent| only.is_none() && parent.is_set(names::HOLD)).count();
    let (lookup, rules) = (related::blocking_lookup(cluster.api.clone()), &served.rules);
    let preview = |parent: &Object| {
        Preview::of(
            parent,
            &children.of(parent, kind),
            from.or_else(|| own(parent)),
            Candidate { program, rules, lookup: &lookup },
        )
    };
    tokio::task::block_in_place(|| preview_all(&parents, &preview, &mut summary))?;
    if let Err(error) = preview::dry_run(&served.api(), &mut summary).await {
        eprintln!("note: without dry runs, rejections and recreations aren't found: {error}");
    }
    eprintln!(
        "Listed {} parents in {:.1?}, and compared them in {:.1?}",
        all_parents.len(),
        listed,
        started.elapsed() - listed
    );

    let wanted = grants::wanted(cluster, name, kind, &program.description.reach(), ledger);
    let mut rbac = match grants::differences(cluster, name, &wanted).await {
        Err(error) if error.downcast_ref().is_some_and(|error: &api::Error| error.meaning() == Meaning::Forbidden) => {
            eprintln!("note: changes to the RBAC aren't shown: {error:#}");
            Vec::new()
        }
        rbac => rbac?,
    };
    rbac.retain(|line| !line.starts_with(' '));
    let crd = crd_changes(program, ledger, &programs, &all_parents);
    Ok(Report { kind: kind.clone(), summary, crd, rbac, paused, in_full: only.is_some() })
}

/// The API server says what each apply would change, so what others have only added isn't among it.
async fn on_resuming(served: &Served<'_>, program: &Program, parent: &Object, live: &[Live]) -> Result<Vec<String>> {
    let ((output, redactor), api) = (served.render(program, parent, live)?, served.api());
    let (receipts, parent_kind) = (Record::of(&parent.part("status")).receipts, &program.description.crd.kind);
    let situation =
        Situation { parent, parent_kind, live, receipts: &receipts, manager: api.manager(), can_block_deletion: false };
    let (plan, mut lines) = (plan::plan(&output, situation), Vec::new());
    for plan::Step { child, action } in plan.steps {
        let subject = format!("{} {}", child.address.kind.name, child.address.name.name);
        match action {
            Action::Create(_) => lines.push(format!("+ {subject} is created")),
            Action::Update(mut write, before) => {
                json::remove(&mut write.body, &["metadata".into(), "resourceVersion".into()]);
                let after =
                    api.try_apply(&child.address.kind, &write.body).await.map_err(|error| error.scrubbed(&redactor))?;
                let changes = diff::between(&redactor, &child.address.kind, before, &after);
                lines.extend(changes.iter().map(|change| field_line(&subject, change, &plainly)));
            }
            Action::Unchanged | Action::Blocked(_) => {}
        }
    }
    lines.extend(plan.prune.iter().map(|live| format!("- {} {} is pruned", live.kind.name, live.object.name.name)));
    Ok(lines)
}

/// Previews on every core, and adds the results in order, so that the examples are the same in each run.
fn preview_all(
    parents: &[Arc<Object>],
    preview: &(impl Fn(&Object) -> Result<Preview, Problem> + Sync),
    summary: &mut Summary,
) -> Result<()> {
    let (next, (sender, receiver)) = (AtomicUsize::new(0), mpsc::sync_channel(256));
    std::thread::scope(|scope| {
        for sender in vec![sender; std::thread::available_parallelism().map_or(1, usize::from).min(16)] {
            let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            scope.spawn(move || {
                places.map_while(|at| Some((at, preview(parents.get(at)?)))).try_for_each(|done| sender.send(done).ok())
            });
        }
        let (mut early, mut added, mut last_told) = (HashMap::new(), 0, Instant::now());
        let (interval, ending) =
            if stderr().is_terminal() { (Duration::from_millis(300), "\r") } else { (Duration::from_secs(2), "\n") };
        for (at, done) in receiver {
            early.insert(at, done);
            while let Some(preview) = early.remove(&added) {
                summary.add(preview?);
                added += 1;
            }
            if last_told.elapsed() > interval {
                eprint!("Compared {added} of {}{ending}", parents.len());
                last_told = Instant::now();
            }
        }
        Ok(())
    })
}

fn crd_changes(
    candidate: &Program,
    ledger: &Ledger,
    programs: &HashMap<String, Program>,
    parents: &[Arc<Object>],
) -> Vec<String> {
    let described = &candidate.description.crd;
    let Some(installed) = &ledger.crd else { return vec![format!("+ {}", described.kind.resource())] };
    let serving = ledger.serving.as_ref().and_then(|serving| programs.get(serving));
    let direction = Direction::of(described, ledger, serving);
    match evolution::next_crd(described, installed, direction, parents) {
        Err(refusal) => vec![format!("! {refusal}")],
        Ok(next) if next == *installed => Vec::new(),
        Ok(next) => {
            let found = evolution::differences(installed, &next);
            let defaulted =
                found.defaulted.iter().map(|field| format!("! the default of {field}, which a rollback can't undo"));
            let lines: Vec<_> = found.added.iter().map(|field| format!("+ {field}")).chain(defaulted).collect();
            if lines.is_empty() { vec!["~ descriptions, validation, columns or status fields".into()] } else { lines }
        }
    }
}
