//! Writes a parent's status, and announces what is new in it.

use serde_json::Value;

use super::{
    Effects, End, Noted, Reconcile, Stop,
    status::{self, Report},
};
use crate::{
    json::text,
    k8s::{
        conditions::{self, Health, Verdict},
        names,
        rejection::Meaning,
        request::Request,
    },
    problem::{Problem, Reason},
};

impl<E: Effects> Reconcile<'_, E> {
    /// If the CRD or a policy refuses the plugin's part of the status, that is reported in its place.
    pub(super) async fn report(&mut self, mut report: Report, status: &Value) -> Result<(), Stop> {
        let (generation, now) = (self.parent.generation, self.time());
        report.record.costly = self.effects.is_costly(report.record.costly);
        let mut outcome = self.write_status(report.merge(status, generation, &now)).await;
        let mut refusal = None;
        if let Err(Stop::With(End::Failed(problem))) = &outcome
            && matches!(problem.reason, Reason::InvalidOutput | Reason::Forbidden)
        {
            report = Report { verdict: problem.clone().into(), assessment: None, ..report };
            refusal = Some(problem.clone());
            outcome = self.write_status(report.merge(status, generation, &now)).await;
        }
        // The status can't say that it is stuck.
        if let Err(Stop::With(End::Failed(problem))) = &outcome
            && !std::mem::replace(&mut self.history.is_status_stuck, true)
        {
            self.warn(problem.reason.as_str(), &problem.message);
        }
        outcome?;
        self.history.is_status_stuck = false;
        self.announce(&report, status);
        Ok(refusal.map_or(Ok(()), Err)?)
    }

    pub(super) async fn report_pause(&mut self, status: &Value) -> Result<(), Stop> {
        let why = Problem::new(
            Reason::Paused,
            format!("Nothing is reconciled while the annotation {} is true", names::PAUSED),
        );
        self.write_status(status::paused(status, &why, self.parent.generation, &self.time())).await
    }

    pub(super) fn time(&self) -> String {
        format!("{:.0}", self.effects.now())
    }

    async fn write_status(&mut self, status: Option<Value>) -> Result<(), Stop> {
        let Some(status) = status else { return Ok(()) };
        let (kind, seen) = (self.settings.parent_kind, self.parent.clone());
        self.write_parent(Request::Status { kind, seen: &seen, status: &status }, |error| match error.meaning() {
            // A policy or a webhook chooses its own code, and by default one that says "invalid".
            _ if error.is_admissions() => Problem { reason: Reason::Forbidden, ..error.problem("write the status") },
            Meaning::Invalid => {
                Problem::new(Reason::InvalidOutput, format!("the status from assess doesn't fit the CRD: {error}"))
            }
            _ => error.problem("write the status"),
        })
        .await
    }

    /// Events mark what has changed since the stored status, so a restart repeats none.
    fn announce(&mut self, report: &Report, before: &Value) {
        let Verdict { health, reason, message } = &report.verdict;
        let was = conditions::find(before, conditions::READY).unwrap_or(&Value::Null);
        match health {
            _ if was["reason"] == **reason && (was["status"] == "True") == (*health == Health::Ready) => {}
            Health::Ready => self.tell(reason, message),
            Health::Progressing if reason != Reason::PluginError.as_str() && reason != Reason::ApiError.as_str() => {}
            _ => self.warn(reason, message),
        }
        if let Some(Noted { cause, .. }) = report.record.cause.as_ref().filter(|noted| noted.cause.is_failure())
            && before["operon"]["cause"]["reason"] != cause.reason
        {
            self.warn(&cause.reason, &cause.message);
        }
        let said = conditions::find(before, conditions::DRIFTED).map(|condition| text(&condition["message"]));
        if let Some(drift) = report.drift.as_ref().filter(|drift| said != Some(&drift.message)) {
            self.warn(drift.reason.as_str(), &drift.message);
        }
    }
}
