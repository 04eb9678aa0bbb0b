use crate::{guest::description::Description, revision::trust::Proof};

use super::*;
use crate::fixtures;

fn serve(ledger: &mut Ledger, config: &str, kinds: &[Kind]) {
    let description = Description::check(fixtures::raw_description(true, kinds)).unwrap();
    let code = Code {
        digest: Digest::of("code"),
        source: "builtin:widgets".into(),
        manifest: None,
        proofs: vec![Proof::Builtin],
    };
    let revision = Revision::new(code, Digest::of(config), &description);
    let id = revision.id.clone();
    ledger.change(|ledger| ledger.admit(revision, description.crd, None, "now"));
    ledger.change(|ledger| ledger.placement.rollout.take().into_iter().for_each(|_| ledger.complete(&id, "now")));
}

#[test]
fn a_dropped_kind_stays_watched_and_granted_after_its_revision_is_forgotten() {
    let mut ledger = Ledger::default();
    serve(&mut ledger, "first", &[Kind::CONFIG_MAP, Kind::SECRET]);
    for config in 0..KEPT {
        serve(&mut ledger, &config.to_string(), &[Kind::CONFIG_MAP]);
    }
    assert_eq!(ledger.watched_kinds(), [Kind::CONFIG_MAP, Kind::SECRET]);
    assert!(ledger.granted_reach().writes.contains(&Kind::SECRET));
    assert!(!ledger.blobs().any(|blob| *blob == Digest::of("first")));
}

#[test]
fn an_undone_revision_stays_refused_through_many_others_until_it_is_retried() {
    let mut ledger = Ledger::default();
    serve(&mut ledger, "first", &[]);
    let first = ledger.serving.clone().unwrap();
    assert!(ledger.undo(&first, &[], "now").is_err());
    serve(&mut ledger, "second", &[]);
    let second = ledger.serving.clone().unwrap();
    ledger.undo(&second, &[], "now").unwrap();
    assert_eq!(ledger.serving, Some(first));
    (0..100).for_each(|config| serve(&mut ledger, &config.to_string(), &[]));
    assert_eq!((ledger.refusal(&second).unwrap().reason, ledger.history.len()), (Reason::Undone, REMEMBERED));
    ledger.note(&second, Event::Retried, "", "now");
    assert_eq!(ledger.refusal(&second), None);
}

#[test]
fn a_ledger_survives_its_config_map_and_a_later_format_is_refused() {
    let mut ledger = Ledger::default();
    serve(&mut ledger, "{}", &[Kind::SECRET]);
    let mut stored = ledger.config_map("operon-system", "widgets");
    let read = |stored: &Value| Ledger::read(&Object::parse(&Kind::CONFIG_MAP, &stored.to_string()).unwrap());
    assert_eq!(read(&stored), Ok(ledger));
    stored["data"]["format"] = "2".into();
    assert!(read(&stored).unwrap_err().contains("format"));
}
