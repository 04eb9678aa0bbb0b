//! Decides whether what the spec asks for may serve. Until it may, the revision before it goes on.

use operon_core::{
    crd::{self, Crd},
    digest::Digest,
    evolution,
    kind::Kind,
    ledger::{Code, Revision},
    object::Object,
    plugin::Spec,
    problem::{Problem, Reason},
};

use super::{
    Supervisor, access, installed_crd,
    job::{Job, Retry},
    load::{self, Candidate},
    sources,
};

#[derive(Default)]
pub struct Admission {
    /// The spec that is being worked on.
    pending: Option<(Spec, Job<Candidate>)>,
    checks: Retry,
}

impl Supervisor {
    pub(super) async fn admit(&mut self, plugin: &Object, spec: &Spec) -> Result<(), Problem> {
        let ledger = &self.records.ledger;
        let known = ledger.code_of(&spec.source);
        let wanted = known.as_ref().map(|code| Revision::id(&code.digest, &Digest::of(load::config_text(spec))));
        let is_serving = ledger.serving().is_some_and(|serving| {
            Some(&serving.id) == wanted.as_ref() && serving.code.source == spec.source.to_string()
        });
        // Going through admission again fetches what the serving revision lacks: its bytes, or a signature.
        let is_lacking = self
            .lineup
            .program()
            .is_err_and(|problem| matches!(problem.reason, Reason::SourceUnavailable | Reason::Untrusted));
        let has_new_signature = sources::signature(&spec.source)
            .is_some_and(|proof| ledger.serving().is_some_and(|serving| !serving.code.proofs.contains(&proof)));
        if is_serving && !is_lacking && !has_new_signature {
            self.admission = Admission::default();
            return self.records.update(|ledger| ledger.candidate = None).await;
        }
        let outcome = self.try_candidate(plugin, spec, known).await;
        outcome.map_err(|mut problem| {
            if let Some(serving) = self.records.ledger.serving.as_ref().filter(|_| self.lineup.program().is_ok()) {
                problem.message =
                    format!("{}. Revision {serving} goes on serving", problem.message.trim_end_matches('.'));
            }
            problem
        })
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
        let outcome = self.take_on(plugin, spec, candidate).await;
        self.admission.checks.record(outcome)
    }

    async fn take_on(
        &mut self,
        plugin: &Object,
        spec: &Spec,
        Candidate { revision, program }: Candidate,
    ) -> Result<(), Problem> {
        let described = &program.description.crd;
        self.records.update(|ledger| ledger.propose(revision.clone(), described.kind.clone())).await?;
        let live = installed_crd::read(&self.host, described).await?;
        if let Some(live) = &live {
            crd::check_claim(live, &self.name)?;
        }
        let crd = self.next_crd(&revision, described, live.as_ref())?;
        access::check_kinds(&self.host, &revision.kinds).await?;
        access::check_rights(&self.host, &self.name, &crd.kind, &revision.kinds).await?;

        installed_crd::install(&self.host, &self.name, &crd, live.as_ref()).await?;
        let message = format!("Revision {} from {} serves {}", revision.id, revision.code.source, crd.kind.resource());
        self.records.update(|ledger| ledger.serve(revision.clone(), crd)).await?;
        self.lineup.offer(&revision.id, spec.limits, program);
        self.host.events.normal(&Kind::PLUGIN, plugin, "Serving", &message);
        Ok(())
    }

    fn next_crd(&self, revision: &Revision, described: &Crd, live: Option<&Object>) -> Result<Crd, Problem> {
        let ledger = &self.records.ledger;
        let Some(installed) = &ledger.crd else {
            // The CRD, and its objects, can be older than the Plugin.
            return evolution::next_crd(described, None, live.map(Crd::of_live).transpose()?.as_ref(), false);
        };
        let going_back = ledger.revisions.iter().any(|kept| kept.crd == revision.crd);
        let fleet = self.lineup.fleet();
        // Where the serving revision can't be loaded, all that is installed counts as declared.
        let serving = fleet.as_ref().and_then(|fleet| fleet.serving());
        let declared = serving.as_ref().map_or(installed, |serving| &serving.program.description.crd);
        let next = evolution::next_crd(described, Some(declared), Some(installed), going_back)?;
        if next != *installed && live.is_some() {
            let listed = fleet.filter(|fleet| fleet.parents.is_synced());
            let fleet = listed.ok_or_else(|| {
                Problem::new(Reason::Starting, "Listing the stored objects, to check them against the new CRD")
            })?;
            evolution::check_stored(&next, installed, fleet.parents.all().iter().map(AsRef::as_ref))?;
        }
        Ok(next)
    }
}
