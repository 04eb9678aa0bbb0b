//! Decides whether what the spec asks for may be rolled out. Until it may, the revision before it goes on.

use std::{sync::Arc, time::Duration};

use operon_client::api::Filter;
use operon_core::{
    digest::Digest,
    guest::crd::{self, Crd},
    k8s::{kind::Kind, names, object::Object},
    once_done,
    problem::{Problem, Reason},
    progress::{Phase, Progress},
    reconcile::LoadedRevision,
    revision::{
        evolution::{self, Direction},
        id::RevisionId,
        ledger::{Code, Event},
        plugin::Spec,
    },
};

use super::{
    Standing, Supervisor,
    background::{BackgroundTask, Retry},
    installed_crd,
    load::{self, Candidate},
    preflight::{self, Findings},
    sources,
};
use crate::runtime::now;

/// An approval that comes later than this has the preflight run again, since the fleet will have changed.
const FRESH: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Vetting {
    /// The spec that is being worked on.
    pending: Option<(Spec, BackgroundTask<Candidate>)>,
    checks: Retry,
    /// The CRD to install, and the preflight, once the checks have passed.
    preflight: Option<(Crd, BackgroundTask<Findings>)>,
}

impl Supervisor {
    /// The revision that the spec asks for, once its source has been resolved.
    pub(super) fn wanted(&self, spec: &Spec) -> Option<RevisionId> {
        let code = self.store.ledger.code_of(&spec.source)?;
        Some(RevisionId::of(&code.digest, &Digest::of(load::config_text(spec))))
    }

    /// Done once the spec's revision serves or is being rolled out.
    pub(super) async fn admit(&mut self, plugin: &Object, spec: &Spec) -> Standing {
        let (ledger, wanted) = (&self.store.ledger, self.wanted(spec));
        if let Some(refusal) = wanted.as_ref().and_then(|wanted| ledger.refusal(wanted)) {
            self.vetting = Vetting::default();
            let advice = self.shared.access.command("rollout retry", &self.name);
            return Err(Problem { message: format!("{}. To try it again, run: {advice}", refusal.message), ..refusal });
        }
        let taken =
            [ledger.serving(), ledger.target()].into_iter().flatten().find(|taken| Some(&taken.id) == wanted.as_ref());
        let is_current = taken.is_some_and(|taken| {
            // Going through vetting again fetches what the revision lacks: its bytes, or a signature.
            let is_lacking = self
                .runner
                .program(&taken.id)
                .is_err_and(|problem| matches!(problem.reason, Reason::SourceUnavailable | Reason::Untrusted));
            let has_its_signature =
                sources::signature(&spec.source).is_none_or(|proof| taken.code.proofs.contains(&proof));
            taken.code.source == spec.source.to_string() && has_its_signature && !is_lacking
        });
        if wanted.is_some() && wanted == ledger.serving {
            self.store.update(|ledger| ledger.abandon(&now())).await?;
        }
        if is_current {
            self.vetting = Vetting::default();
            return self.store.update(|ledger| ledger.candidate = None).await.map(Progress::Done);
        }
        let known = self.store.ledger.code_of(&spec.source);
        self.try_candidate(plugin, spec, known).await
    }

    async fn try_candidate(&mut self, plugin: &Object, spec: &Spec, known: Option<Code>) -> Standing {
        if self.vetting.pending.as_ref().is_some_and(|(pending, _)| pending != spec) {
            self.vetting = Vetting::default();
        }
        let (_, task) = self.vetting.pending.get_or_insert_with(|| {
            let (loader, wanted) = (self.shared.loader.clone(), spec.clone());
            let attempt = move || loader.clone().candidate(wanted.clone(), known.clone());
            (spec.clone(), BackgroundTask::start(&self.shared.watches.changed, attempt))
        });
        let candidate = once_done!(task.outcome(&format!("Loading {}", spec.source))?);
        if !self.vetting.checks.is_due() {
            return self.vetting.checks.last().map(Progress::Done);
        }
        match self.take_on(plugin, spec, candidate).await {
            // Waiting sends no request, and so needs no backoff.
            waiting @ Ok(Progress::Pending(_)) => waiting,
            outcome => self.vetting.checks.record(outcome.map(drop)).map(Progress::Done),
        }
    }

    async fn take_on(&mut self, plugin: &Object, spec: &Spec, candidate: Candidate) -> Standing {
        let Candidate { revision, program } = candidate.clone();
        self.store.update(|ledger| ledger.propose(revision.clone(), program.description.crd.kind.clone())).await?;
        let ledger = &self.store.ledger;
        if let Some(refusal) = ledger.refusal(&revision.id) {
            return Err(refusal);
        }
        let is_new = ledger.serving.is_some()
            && ![ledger.serving(), ledger.target()].into_iter().flatten().any(|taken| taken.id == revision.id);
        let crd = match (is_new, ledger.crd.clone()) {
            (true, _) => once_done!(self.pass_preflight(plugin, spec, &candidate).await?),
            (false, Some(installed)) => installed,
            (false, None) => self.check(&candidate).await?,
        };
        let live = installed_crd::read(&self.shared.api, &crd).await?;
        live.iter().try_for_each(|live| crd::check_claim(live, &self.name))?;
        installed_crd::install(&self.shared.api, &self.name, &crd, live.as_ref()).await?;
        self.store.update(|ledger| ledger.admit(revision.clone(), crd, &now())).await?;
        self.runner.offer(&revision.id, spec.limits, program);
        self.vetting = Vetting::default();
        self.shared.events.normal(
            &Kind::PLUGIN,
            plugin,
            "Admitted",
            &format!("Revision {} from {}", revision.id, revision.code.source),
        );
        Ok(Progress::Done(()))
    }

    /// Returns the CRD to install.
    async fn pass_preflight(
        &mut self,
        plugin: &Object,
        spec: &Spec,
        candidate: &Candidate,
    ) -> Result<Progress<Crd>, Problem> {
        let id = &candidate.revision.id;
        if self.vetting.preflight.is_none() {
            let fleet = once_done!(self.runner.settled_fleet());
            let crd = self.check(candidate).await?;
            let (program, rules) = (candidate.program.clone(), self.runner.rules(Some(spec)));
            let (candidate, next) = (Arc::new(LoadedRevision { id: id.clone(), program, rules }), crd.clone());
            let attempt = move || preflight::run(fleet.clone(), candidate.clone(), next.clone());
            self.vetting.preflight = Some((crd, BackgroundTask::start(&self.shared.watches.changed, attempt)));
        }
        let checking = format!("Checking revision {id} against every parent");
        let Some((crd, task)) = &self.vetting.preflight else {
            return Ok(Progress::pending(Phase::Starting, checking));
        };
        let (crd, mut findings) = (crd.clone(), once_done!(task.outcome(&checking)?));
        if let Some(breakage) = findings.breakage {
            let message = format!("Revision {id} is rejected: {breakage}");
            self.store
                .update(|ledger| ledger.note(id, Event::Refused(Reason::PreflightFailed), &message, &now()))
                .await?;
            return Ok(Progress::pending(Phase::Starting, checking));
        }
        let has_parents = self.runner.fleet().is_some_and(|fleet| fleet.counts().1 > 0);
        let defaulted = self
            .store
            .ledger
            .crd
            .iter()
            .filter(|_| has_parents)
            .flat_map(|installed| evolution::differences(installed, &crd).defaulted);
        findings.irreversible.extend(defaulted.map(|field| format!("set the default of {field}")));
        if findings.irreversible.is_empty() || spec.rollout.allow_irreversible {
            return Ok(Progress::Done(crd));
        }
        if plugin.annotation(names::APPROVE) != Some(id.as_str()) {
            self.approval = Some(id.to_string());
            let (what, command) =
                (findings.irreversible.join("; "), self.shared.access.command("rollout approve", &self.name));
            return Ok(Progress::pending(
                Phase::AwaitingApproval,
                format!("Revision {id} does what a rollback can't undo: {what}. To go on, run: {command}"),
            ));
        }
        if findings.made.elapsed() > FRESH {
            self.vetting.preflight = None;
            return Ok(Progress::pending(Phase::Starting, checking));
        }
        Ok(Progress::Done(crd))
    }

    /// The checks that need no render. Returns the CRD to install.
    async fn check(&self, Candidate { revision, program }: &Candidate) -> Result<Crd, Problem> {
        let (ledger, described) = (&self.store.ledger, &program.description.crd);
        let live = installed_crd::read(&self.shared.api, described).await?;
        live.iter().try_for_each(|live| crd::check_claim(live, &self.name))?;
        // The CRD, and its objects, can be older than the Plugin.
        let installed = ledger.crd.clone().map(Ok).or(live.as_ref().map(Crd::of_live)).transpose()?;
        installed.iter().try_for_each(|installed| evolution::check_kind(described, installed))?;
        self.shared.access.check_kinds(&revision.reach()).await?;
        self.shared.access.check_rights(&self.name, &described.kind, &revision.reach()).await?;
        let Some(installed) = installed else { return Ok(described.clone()) };

        let serving = ledger.serving.as_ref().and_then(|serving| self.runner.loaded(serving));
        let direction = Direction::of(described, ledger, serving.as_deref());
        let parents = match self.runner.fleet() {
            Some(fleet) => fleet.parents.all(),
            None => {
                let listed =
                    self.shared.access.accounts.of_plugin(&self.name).list(&installed.kind, &Filter::default()).await;
                listed.map_err(|error| error.problem("list the stored objects"))?.into_iter().map(Arc::new).collect()
            }
        };
        let next = evolution::next_crd(described, &installed, direction, &parents)?;
        installed_crd::try_install(&self.shared.api, &self.name, &next, live.as_ref()).await.map(|()| next)
    }
}
