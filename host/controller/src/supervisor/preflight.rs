//! Tries a revision against the whole fleet before it writes anything.

use std::{sync::Arc, time::Instant};

use operon_core::{
    guest::crd::Crd,
    k8s::names,
    problem::Problem,
    reconcile::LoadedRevision,
    rollout::{preview::Preview, summary::Summary},
};

use crate::fleet::{Fleet, Survey};

/// Parents are surveyed in parts of this size. A candidate that fails this many isn't run on the rest, since each
/// failure may take a whole `limits.callTime`.
const ENOUGH: usize = 32;

#[derive(Clone)]
pub struct Findings {
    pub breakage: Option<String>,
    pub irreversible: Vec<String>,
    pub made: Instant,
}

/// `crd` is the one that would be installed.
pub async fn run(fleet: Arc<Fleet>, candidate: Arc<LoadedRevision>, crd: Crd) -> Result<Findings, Problem> {
    let survey = Arc::new(Survey { candidate, crd: Some(crd), trials: Some(Default::default()) });
    let mut parents = fleet.parents.all();
    // A held parent won't be moved, which is how one that is in the way is set aside.
    parents.retain(|parent| !parent.deleting && !parent.is_set(names::HOLD));
    parents.sort_by(|a, b| a.name.cmp(&b.name));
    let (mut summary, mut broken, mut tried) = (Summary::default(), 0, 0);
    for part in parents.chunks(ENOUGH) {
        let take = |preview: Preview| {
            broken += usize::from(preview.works_today && preview.failure.is_some());
            summary.add(preview);
        };
        fleet.survey(&survey, part, take).await?;
        tried += part.len();
        if broken >= ENOUGH {
            break;
        }
    }
    for example in summary.examples() {
        *example = fleet.confirm(&survey, example.clone()).await?;
    }
    let note =
        if tried < parents.len() { format!(". Only {tried} of {} were tried", parents.len()) } else { String::new() };
    Ok(Findings {
        breakage: summary.breakage().map(|breakage| breakage + &note),
        irreversible: summary.irreversible(),
        made: Instant::now(),
    })
}
