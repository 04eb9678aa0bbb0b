//! Decides whether what the spec asks for may be rolled out. Until it may, the revision before it goes on.

use std::{sync::Arc, time::Duration};

use operon_core::{
    crd::{self, Crd},
    digest::Digest,
    evolution::{self, Direction},
    kind::Kind,
    ledger::{Code, Event, Revision},
    names,
    object::Object,
    plugin::Spec,
    problem::{Problem, Reason},
};

use super::{
    Supervisor, access, installed_crd,
    job::{Job, Retry},
    load::{self, Candidate},
    preflight::{self, Findings},
    sources,
};
use crate::api::Selection;

/// An approval that comes later than this has the preflight run again, since the fleet will have changed.
const FRESH: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Admission {
    /// The spec that is being worked on.
    pending: Option<(Spec, Job<Candidate>)>,
    checks: Retry,
    /// The CRD to install, and the preflight, once the checks have passed.
    preflight: Option<(Crd, Job<Findings>)>,
}

impl Supervisor {
    /// The revision that the spec asks for, once its source has been resolved.
    pub(super) fn wanted(&self, spec: &Spec) -> Option<String> {
        let code = self.records.ledger.code_of(&spec.source)?;
        Some(Revision::id(&code.digest, &Digest::of(load::config_text(spec))))
    }

    /// `Ok` once the spec's revision serves or is being rolled out.
    pub(super) async fn admit(&mut self, plugin: &Object, spec: &Spec) -> Result<(), Problem> {
        let (ledger, wanted) = (&self.records.ledger, self.wanted(spec));
        if let Some(refusal) = wanted.as_ref().and_then(|wanted| ledger.refusal(wanted)) {
            self.admission = Admission::default();
            let advice = access::command(&self.host, "rollout retry", &self.name);
            return Err(Problem { message: format!("{}. To try it again, run: {advice}", refusal.message), ..refusal });
        }
        let taken =
            [ledger.serving(), ledger.target()].into_iter().flatten().find(|taken| Some(&taken.id) == wanted.as_ref());
        let is_current = taken.is_some_and(|taken| {
            // Going through admission again fetches what the revision lacks: its bytes, or a signature.
            let is_lacking = self
                .lineup
                .program(&taken.id)
                .is_err_and(|problem| matches!(problem.reason, Reason::SourceUnavailable | Reason::Untrusted));
            let has_its_signature =
                sources::signature(&spec.source).is_none_or(|proof| taken.code.proofs.contains(&proof));
            taken.code.source == spec.source.to_string() && has_its_signature && !is_lacking
        });
        if wanted.is_some() && wanted == ledger.serving {
            self.records.update(|ledger| ledger.abandon(&crate::now())).await?;
        }
        if is_current {
            self.admission = Admission::default();
            return self.records.update(|ledger| ledger.candidate = None).await;
        }
        let known = self.records.ledger.code_of(&spec.source);
        self.try_candidate(plugin, spec, known).await
    }

    async fn try_candidate(&mut self, plugin: &Object, spec: &Spec, known: Option<Code>) -> Result<(), Problem> {
        if self.admission.pending.as_ref().is_some_and(|(pending, _)| pending != spec) {
            self.admission = Admission::default();
        }
        let (_, job) = self.admission.pending.get_or_insert_with(|| {
            let wanted = spec.clone();
            (spec.clone(), Job::start(&self.host, move |host| load::candidate(host, wanted.clone(), known.clone())))
        });
        let candidate = job.outcome(&format!("Loading {}", spec.source))?;
        if !self.admission.checks.is_due() {
            return self.admission.checks.last();
        }
        match self.take_on(plugin, spec, candidate).await {
            // Waiting sends no request, and so needs no backoff.
            Err(problem) if matches!(problem.reason, Reason::Starting | Reason::AwaitingApproval) => Err(problem),
            outcome => self.admission.checks.record(outcome),
        }
    }

    async fn take_on(&mut self, plugin: &Object, spec: &Spec, candidate: Candidate) -> Result<(), Problem> {
        let Candidate { revision, program } = candidate.clone();
        self.records.update(|ledger| ledger.propose(revision.clone(), program.description.crd.kind.clone())).await?;
        let ledger = &self.records.ledger;
        if let Some(refusal) = ledger.refusal(&revision.id) {
            return Err(refusal);
        }
        let is_new = ledger.serving.is_some()
            && ![ledger.serving(), ledger.target()].into_iter().flatten().any(|taken| taken.id == revision.id);
        let crd = match (is_new, ledger.crd.clone()) {
            (true, _) => self.pass_preflight(plugin, spec, &candidate).await?,
            (false, Some(installed)) => installed,
            (false, None) => self.check(&candidate).await?,
        };
        let live = installed_crd::read(&self.host, &crd).await?;
        live.iter().try_for_each(|live| crd::check_claim(live, &self.name))?;
        installed_crd::install(&self.host, &self.name, &crd, live.as_ref()).await?;
        self.records.update(|ledger| ledger.admit(revision.clone(), crd, &crate::now())).await?;
        self.lineup.offer(&revision.id, spec.limits, program);
        self.admission = Admission::default();
        self.host.events.normal(
            &Kind::PLUGIN,
            plugin,
            "Admitted",
            &format!("Revision {} from {}", revision.id, revision.code.source),
        );
        Ok(())
    }

    /// Returns the CRD to install.
    async fn pass_preflight(&mut self, plugin: &Object, spec: &Spec, candidate: &Candidate) -> Result<Crd, Problem> {
        let id = &candidate.revision.id;
        if self.admission.preflight.is_none() {
            let fleet = self.lineup.settled_fleet()?;
            let crd = self.check(candidate).await?;
            let (candidate, rules) = (candidate.clone(), self.lineup.rules(Some(spec)));
            self.admission.preflight = Some((
                crd,
                Job::start(&self.host, move |_| preflight::run(fleet.clone(), candidate.clone(), rules.clone())),
            ));
        }
        let checking = format!("Checking revision {id} against every parent");
        let Some((crd, job)) = &self.admission.preflight else { return Err(Problem::new(Reason::Starting, checking)) };
        let (crd, mut findings) = (crd.clone(), job.outcome(&checking)?);
        if let Some(breakage) = findings.breakage {
            let message = format!("Revision {id} is rejected: {breakage}");
            self.records
                .update(|ledger| ledger.note(id, Event::Refused(Reason::PreflightFailed), &message, &crate::now()))
                .await?;
            return Err(Problem::new(Reason::Starting, checking));
        }
        let has_parents = self.lineup.fleet().is_some_and(|fleet| fleet.counts().1 > 0);
        let defaulted = self
            .records
            .ledger
            .crd
            .iter()
            .filter(|_| has_parents)
            .flat_map(|installed| evolution::differences(installed, &crd).defaulted);
        findings.irreversible.extend(defaulted.map(|field| format!("set the default of {field}")));
        if findings.irreversible.is_empty() || spec.rollout.allow_irreversible {
            return Ok(crd);
        }
        if plugin.annotation(names::APPROVE) != Some(id) {
            self.approval = Some(id.clone());
            let (what, command) =
                (findings.irreversible.join("; "), access::command(&self.host, "rollout approve", &self.name));
            return Err(Problem::new(
                Reason::AwaitingApproval,
                format!("Revision {id} does what a rollback can't undo: {what}. To go on, run: {command}"),
            ));
        }
        if findings.made.elapsed() > FRESH {
            self.admission.preflight = None;
            return Err(Problem::new(Reason::Starting, checking));
        }
        Ok(crd)
    }

    /// The checks that need no render. Returns the CRD to install.
    async fn check(&self, Candidate { revision, program }: &Candidate) -> Result<Crd, Problem> {
        let (ledger, described) = (&self.records.ledger, &program.description.crd);
        let live = installed_crd::read(&self.host, described).await?;
        live.iter().try_for_each(|live| crd::check_claim(live, &self.name))?;
        // The CRD, and its objects, can be older than the Plugin.
        let installed = ledger.crd.clone().map(Ok).or(live.as_ref().map(Crd::of_live)).transpose()?;
        installed.iter().try_for_each(|installed| evolution::check_kind(described, installed))?;
        access::check_kinds(&self.host, &revision.reach()).await?;
        access::check_rights(&self.host, &self.name, &described.kind, &revision.reach()).await?;
        let Some(installed) = installed else { return Ok(described.clone()) };

        let serving = ledger.serving.as_ref().and_then(|serving| self.lineup.program(serving).ok());
        let direction = Direction::of(described, ledger, serving.as_deref());
        let parents = match self.lineup.fleet() {
            Some(fleet) => fleet.parents.all(),
            None => {
                let listed = self.host.api_of(&self.name).list(&installed.kind, &Selection::default()).await;
                listed.map_err(|error| error.problem("list the stored objects"))?.into_iter().map(Arc::new).collect()
            }
        };
        let next = evolution::next_crd(described, &installed, direction, &parents)?;
        installed_crd::try_install(&self.host, &self.name, &next, live.as_ref()).await.map(|()| next)
    }
}
