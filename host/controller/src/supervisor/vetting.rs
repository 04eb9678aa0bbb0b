//! Decides whether what the spec asks for may be rolled out. Until it may, the revision before it goes on.

use std::sync::Arc;

use operon_client::api::Filter;
use operon_core::{
    digest::Digest,
    guest::crd::{self, Crd},
    k8s::{kind::Kind, names, object::Object},
    once_done,
    problem::{Problem, Reason},
    progress::{Phase, Progress},
    revision::{
        evolution::{self, Direction},
        id::RevisionId,
        ledger::{Code, Event, Ledger},
        placement::Permit,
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

#[derive(Default)]
pub struct Vetting {
    /// The spec that is being worked on.
    pending: Option<(Spec, BackgroundTask<Candidate>)>,
    checks: Retry,
    /// The CRD to install, and the preflight, once the checks have passed.
    preflight: Option<(Crd, BackgroundTask<Findings>)>,
    /// The permit of the findings that a person approved, while the preflight runs once more.
    shown: Option<Option<Permit>>,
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
            let stay = |ledger: &mut Ledger| {
                ledger.abandon(&now());
                ledger.in_doubt = None;
            };
            self.store.update(stay).await?;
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
        if let Some(refusal) = self.store.ledger.refusal(&revision.id) {
            return Err(refusal);
        }
        if self.store.ledger.serving.is_none() && self.recover(plugin, spec, &candidate).await? {
            return Ok(Progress::pending(Phase::Starting, "Loading the revisions that the parents run"));
        }
        let ledger = &self.store.ledger;
        let (crd, permit) = match (ledger.serving.is_some() && !ledger.has_taken(&revision.id), ledger.crd.clone()) {
            (true, installed) => {
                let (crd, permit) = once_done!(self.pass_preflight(plugin, spec, &candidate).await?);
                (installed.map_or(crd.clone(), |installed| evolution::with_defaults_of(&installed, &crd)), permit)
            }
            (false, Some(installed)) => (installed, None),
            (false, None) => (self.check(&candidate).await?, None),
        };
        let live = installed_crd::read(&self.shared.api, &crd).await?;
        live.iter().try_for_each(|live| crd::check_claim(live, &self.name))?;
        installed_crd::install(&self.shared.api, &self.name, &crd, live.as_ref()).await?;
        self.store.update(|ledger| ledger.admit(revision.clone(), crd, permit, &now())).await?;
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

    /// Returns the CRD to install, and what the revision may delete.
    async fn pass_preflight(
        &mut self,
        plugin: &Object,
        spec: &Spec,
        candidate: &Candidate,
    ) -> Result<Progress<(Crd, Option<Permit>)>, Problem> {
        let id = &candidate.revision.id;
        if self.vetting.preflight.is_none() {
            // The subjects that only the candidate selects are watched from here on.
            self.runner.arrange(&self.store.ledger, Some(spec)).await;
            let fleet = once_done!(self.runner.settled_fleet());
            let loaded = once_done!(self.runner.revision(id, candidate.program.clone(), Some(spec)));
            let crd = self.check(candidate).await?;
            let next = crd.clone();
            let is_new_crd = self.store.ledger.crd.as_ref() != Some(&crd);
            let attempt = move || {
                let mut parents = fleet.parents_under(&loaded);
                parents.retain(|parent| is_new_crd || !parent.is_set(names::HOLD));
                preflight::run(fleet.clone(), loaded.clone(), next.clone(), parents)
            };
            self.vetting.preflight = Some((crd, BackgroundTask::start(&self.shared.watches.changed, attempt)));
        }
        let checking = format!("Checking revision {id} against every parent");
        let Some((crd, task)) = &self.vetting.preflight else {
            return Ok(Progress::pending(Phase::Starting, checking));
        };
        let (crd, findings) = (crd.clone(), once_done!(task.outcome(&checking)?));
        if let Some(breakage) = &findings.breakage {
            let message = format!("Revision {id} is rejected: {breakage}");
            self.store
                .update(|ledger| ledger.note(id, Event::Refused(Reason::PreflightFailed), &message, &now()))
                .await?;
            return Ok(Progress::pending(Phase::Starting, checking));
        }
        let permit = findings.permit(id, spec.rollout.allow_irreversible);
        let Some(why) = self.need_for_approval(id, spec, &crd, &findings) else {
            return Ok(Progress::Done((crd, permit)));
        };
        let token = self.store.ledger.approval_token(id);
        if plugin.annotation(names::APPROVE) != Some(&token) {
            return Ok(self.await_approval(token, &why));
        }
        // What is approved is what was shown. Should a fresh look find more data at stake, that is kept.
        if findings.is_stale() {
            self.vetting.shown.get_or_insert(permit);
            self.vetting.preflight = None;
            return Ok(Progress::pending(Phase::Starting, checking));
        }
        Ok(Progress::Done((crd, self.vetting.shown.clone().unwrap_or(permit))))
    }

    fn need_for_approval(&self, id: &RevisionId, spec: &Spec, crd: &Crd, findings: &Findings) -> Option<String> {
        let (ledger, mut reasons) = (&self.store.ledger, Vec::new());
        if let Some(serving) = ledger.serving.as_ref().filter(|_| {
            ledger.in_doubt.as_ref() == Some(id) && (findings.changed > 0 || ledger.placement.count(id) > 0)
        }) {
            let state = match ledger.serving() {
                Some(_) => "which goes on serving",
                None => {
                    "which isn't stored any more, so its parents aren't reconciled until its source and config are in the spec"
                }
            };
            reasons.push(format!(
                "The ledger was lost, so revision {id} may be one that was refused. It changes {} of the parents. \
                 The last good one seems to be {serving}, {state}",
                findings.changed
            ));
        }
        let has_parents = self.runner.fleet().is_some_and(|fleet| fleet.counts().1 > 0);
        let defaulted = ledger
            .crd
            .iter()
            .filter(|_| has_parents)
            .flat_map(|installed| evolution::differences(installed, crd).defaulted);
        let mut irreversible = findings.removals.clone();
        irreversible.extend(
            defaulted.map(|field| format!("set the default of {field}")).chain(findings.default_effect.clone()),
        );
        if !irreversible.is_empty() && !spec.rollout.allow_irreversible {
            reasons.push(format!("Revision {id} does what a rollback can't undo: {}", irreversible.join("; ")));
        }
        (!reasons.is_empty()).then(|| reasons.join(". "))
    }

    /// The checks that need no render. Returns the CRD to install.
    async fn check(&self, Candidate { revision, program }: &Candidate) -> Result<Crd, Problem> {
        let (ledger, described) = (&self.store.ledger, &program.description.crd);
        let live = installed_crd::read(&self.shared.api, described).await?;
        live.iter().try_for_each(|live| crd::check_claim(live, &self.name))?;
        // The CRD, and its objects, can be older than the Plugin.
        let installed = ledger.crd.clone().map(Ok).or(live.as_ref().map(Crd::of_live)).transpose()?;
        installed.iter().try_for_each(|installed| evolution::check_kind(described, installed))?;
        ledger.check_labels(&program.description)?;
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
