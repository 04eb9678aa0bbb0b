//! Turns each write that the API server refuses into the right next step.
//!
//! The server has dozens of wordings for a field that can't change, and a CEL rule has its author's. So the cause is
//! found by asking. If a create of the same content is refused too, the content is wrong. If not, and an update to
//! exactly that content is refused, only a new object can have it. Otherwise the fault is in what it was merged with.

use std::time::Duration;

use serde_json::Value;

use super::{Effects, End, Reconcile, Stop, plan::Write, runs};
use crate::{
    guest::output::Child,
    json,
    k8s::{
        allocated,
        data::holds_data,
        fields,
        kind::{Kind, Name},
        leftovers::Leftovers,
        object::{Live, Object},
        quota,
        rejection::{ApiError, ApiResult, Meaning},
        request::{DryRun, Request, without_preconditions},
    },
    problem::{Problem, Reason},
};

/// How long a quota takes to count an object as gone.
const QUOTA_DELAY: Duration = Duration::from_secs(2);

/// What gets a refused write through.
enum Remedy<'a> {
    Recreate(&'a Object),
    /// A merge patch that makes the defaults which are in the way ours to remove.
    Claim(&'a Object, Value),
    /// A child that has left the output must go first.
    Displace(Live),
    Wait(Problem),
}

impl<E: Effects> Reconcile<'_, E> {
    /// Dry-runs a write. A refusal that has a remedy is no failure.
    pub(super) async fn try_out(&mut self, child: &Child, write: &Write, before: Option<&Object>) -> Result<(), Stop> {
        let tried = match write.check_effect() {
            Ok(()) => self.effects.dry_run(DryRun::Apply { kind: &child.address.kind, body: &write.body }).await,
            ignored => ignored,
        };
        match tried {
            // What it is stored in, or refers to, may be one of the changes before it.
            Err(error) if !error.is_not_found() => self.remedy(child, write, before, &error).await.map(drop),
            _ => Ok(()),
        }
    }

    /// Acts on a refusal. Returns what the child has to wait for, unless the attempt ends or starts over.
    pub(super) async fn overcome(
        &mut self,
        child: &Child,
        write: &Write,
        before: Option<&Object>,
        error: ApiError,
    ) -> Result<Problem, Stop> {
        let (address, kind) = (&child.address, &child.address.kind);
        // A claim may have been stored ahead of the apply that was refused.
        let current = before.and(self.seen_at(address));
        match self.remedy(child, write, current.as_deref(), &error).await? {
            Remedy::Wait(problem) => return Ok(problem),
            Remedy::Recreate(old) => {
                let old = Live { kind: kind.clone(), object: old.clone().into() };
                self.delete(&old, "Recreating", "a field that can't change has to").await?;
            }
            Remedy::Claim(seen, patch) => {
                match self.effects.write(Request::Patch { kind, seen, patch: &patch }).await {
                    Err(error) if error.meaning() != Meaning::Stale => {
                        return Err(self.stop(&error, error.problem(&format!("write {address}"))));
                    }
                    _ => {}
                }
            }
            Remedy::Displace(old) => {
                self.delete(&old, "Pruned", &format!("it left the plugin's output, and is in the way of {address}"))
                    .await?;
                self.dropped.retain(|other| !other.is_at(&old.address()));
                if !quota::is_full(&error) {
                    return Err(self.look_again(&old.address()).await);
                }
                self.history.again_in(QUOTA_DELAY);
                let message = format!("{address} waits for the room that {} had in a quota", old.address());
                return Ok(Problem::new(Reason::ChildPending, message));
            }
        }
        Err(self.look_again(address).await)
    }

    async fn remedy<'o>(
        &mut self,
        child: &Child,
        write: &Write,
        before: Option<&'o Object>,
        error: &ApiError,
    ) -> Result<Remedy<'o>, Stop> {
        let address = &child.address;
        match (error.meaning(), before) {
            (Meaning::Stale, _) => return Err(self.look_again(address).await),
            // The next plan does without `blockOwnerDeletion`.
            (Meaning::OwnerKindUnknown, _) => return Err(Stop::LookAgain),
            (Meaning::Immutable, Some(before)) => return self.replacement(child, write, before, error).await,
            _ => {}
        }
        if let Some(remedy) = self.displacement(child, write, before, error).await {
            return Ok(remedy);
        }
        if let Some(before) = before.filter(|_| may_be_immutable(error))
            && self.try_anew(child, write, &[before]).await.is_ok()
        {
            if self.is_unreachable(child, write, before, error).await {
                return self.replacement(child, write, before, error).await;
            }
            let leftovers =
                Leftovers { live: before, body: &write.body, manager: self.settings.manager, leave: &child.leave };
            // A dry run meets the outdated defaults too, which the write itself would have claimed beforehand.
            let named = error.causes().iter().find_map(|cause| leftovers.around(&cause.field));
            let found = named.or_else(|| leftovers.outdated());
            if let Some(set) = found.filter(|_| self.rivals(before, error).is_none()) {
                return Ok(Remedy::Claim(before, leftovers.claim(&set)));
            }
        }
        self.is_unadmitted |= error.is_admissions();
        let rivals = before.and_then(|before| self.rivals(before, error)).unwrap_or_default();
        let problem = match error.meaning() {
            Meaning::Invalid | Meaning::Immutable => {
                Problem::new(Reason::ChildRejected, format!("{address} was rejected: {error}{rivals}"))
            }
            _ => error.problem(&format!("write {address}")),
        };
        Err(self.stop(error, problem))
    }

    /// Dry-runs a create of the child, as it would go once these objects had gone.
    async fn try_anew(&mut self, child: &Child, write: &Write, gone: &[&Object]) -> ApiResult<()> {
        let mut body = without_preconditions(&write.body);
        gone.iter().for_each(|holder| allocated::release(&mut body, &holder.value()));
        match self.effects.dry_run(DryRun::Create { kind: &child.address.kind, body: &body }).await {
            // The name is checked last, so "already exists" means that all else passed.
            Err(ApiError::Rejected(rejection)) if rejection.reason == "AlreadyExists" => Ok(()),
            answer => answer,
        }
    }

    /// Whether the same fields are refused when nothing of the stored object is merged into the content.
    async fn is_unreachable(&mut self, child: &Child, write: &Write, before: &Object, error: &ApiError) -> bool {
        let mut body = write.body.clone();
        for (name, _) in json::members(&before.value()).filter(|(name, _)| write.body.get(name).is_none()) {
            body[name] = Value::Null;
        }
        let again = self.effects.dry_run(DryRun::Replace { kind: &child.address.kind, body: &body }).await;
        again.is_err_and(|again| {
            again.causes().iter().any(|one| error.causes().iter().any(|cause| cause.field == one.field))
        })
    }

    /// The child is deleted only once a dry run shows that its replacement would be accepted.
    async fn replacement<'o>(
        &mut self,
        child: &Child,
        write: &Write,
        before: &'o Object,
        error: &ApiError,
    ) -> Result<Remedy<'o>, Stop> {
        // A Job stands for one run of its content, so new content is always a new Job.
        let (address, is_job) = (&child.address, child.address.kind.is(&Kind::JOB));
        let why = match (child.recreate || is_job, self.crossing.protects(address)) {
            (false, _) => format!("can't be changed in place, and the plugin doesn't allow recreating it: {error}"),
            (true, true) => {
                format!(
                    "holds data and can't be changed in place, and nobody approved recreating it. To have it made anew, delete it. {error}"
                )
            }
            (true, false) => match self
                .try_anew(child, write, &[before])
                .await
                .or_else(|error| if quota::counts_out(&error) { Ok(()) } else { Err(error) })
            {
                Ok(()) if !child.recreate && self.settings.keeps_order && runs::is_at_work(before) => {
                    let message =
                        format!("{address} is still running with its earlier content, and is replaced when it ends");
                    return Ok(Remedy::Wait(Problem::new(Reason::ChildPending, message)));
                }
                Ok(()) => return Ok(Remedy::Recreate(before)),
                Err(error) => {
                    self.is_unadmitted |= error.is_admissions();
                    let message = format!("{address} needs recreating, but its replacement is refused: {error}");
                    return Err(self.stop(&error, Problem::new(Reason::ImmutableField, message)));
                }
            },
        };
        Err(self.stop(error, Problem::new(Reason::ImmutableField, format!("{address} {why}"))))
    }

    /// Finds the old child, if any, that is all that stands in this one's way.
    async fn displacement(
        &mut self,
        child: &Child,
        write: &Write,
        before: Option<&Object>,
        error: &ApiError,
    ) -> Option<Remedy<'static>> {
        let is_leaving =
            |live: &Live| live.object.deleting && live.object.is_child_of(&self.parent, self.settings.parent_kind);
        let mut old: Vec<_> = self.live().into_iter().filter(is_leaving).chain(self.dropped.clone()).collect();
        old.retain(|old| old.kind.is(&child.address.kind) && is_in_the_way(&old.object, &write.body, error));
        // Room in a quota is no reason to lose data before its replacement exists.
        old.retain(|old| !quota::is_full(error) || !holds_data(old, self.settings.manager));
        let first = old.iter().min_by_key(|old| (!old.object.deleting, old.key() != Some(&child.key)))?.clone();
        if !error.is_admissions() {
            let gone: Vec<_> = old.iter().map(|old| &*old.object).chain(before).collect();
            self.try_anew(child, write, &gone).await.ok()?;
        }
        if !first.object.deleting {
            return Some(Remedy::Displace(first));
        }
        let message = format!("{} waits for {}, which is being deleted", child.address, first.address());
        Some(Remedy::Wait(Problem::new(Reason::ChildTerminating, message)))
    }

    /// An apply is merged with what others have set, so the fault may be theirs.
    fn rivals(&self, before: &Object, error: &ApiError) -> Option<String> {
        error.causes().iter().find_map(|cause| {
            let field = cause.field.split('[').next()?;
            let managers = Vec::from_iter(fields::others_under(before, self.settings.manager, field));
            (!managers.is_empty()).then(|| format!(". {field} was also changed by {}", managers.join(", ")))
        })
    }
}

/// Admission's rules are someone's policy, and a claim that is too small is one that holds more than is asked for.
/// Deleting the object is no answer to either.
fn may_be_immutable(error: &ApiError) -> bool {
    let is_shrink = error.causes().iter().any(|cause| cause.field == "spec.resources.requests.storage");
    error.meaning() == Meaning::Invalid && !error.causes().is_empty() && !error.is_admissions() && !is_shrink
}

/// Whether the refusal of `body` may be down to another object of its kind: that holds its node port or its address,
/// fills its quota, or is named by a webhook.
pub fn is_in_the_way(other: &Object, body: &Value, error: &ApiError) -> bool {
    let message = error.to_string();
    if !error.is_admissions() {
        return message.contains("already allocated") && allocated::collide(body, &other.value());
    }
    let is_edge = |character: char| !character.is_ascii_alphanumeric() && character != '-';
    let (name, said) = (&other.name.name, message.split_once("denied").map_or("", |(_, why)| why));
    let is_named = said.match_indices(name).any(|(at, _)| {
        said[..at].ends_with(['/', '"', '\'', '`'])
            && said[at + name.len()..].chars().next().is_none_or(is_edge)
            && !said[at + name.len()..].starts_with('/')
    });
    other.name != Name::of(body) && (quota::is_full(error) || is_named)
}

/// One child's failure is an obstacle, and the others go on. Any other stop ends the attempt.
pub(super) fn failure(stop: Stop) -> Result<Problem, Stop> {
    match stop {
        Stop::With(End::Failed(problem)) => Ok(problem),
        other => Err(other),
    }
}
