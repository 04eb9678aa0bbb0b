use std::sync::Arc;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;
use crate::fixtures::{check_output, config_map, parent, parent_kind};

const MANAGER: &str = "widgets-operator";

/// The objects around one parent. The cluster tests hold this model of an apply against the real server.
#[derive(Debug, Clone, Default)]
struct World {
    live: Vec<Live>,
    receipts: BTreeMap<String, String>,
    writes: u64,
}

fn field_set(value: &Value) -> Value {
    json::members(value).map(|(name, inner)| (format!("f:{name}"), field_set(inner))).collect()
}

impl World {
    fn store(&mut self, kind: &Kind, mut object: Value, manager: &str, owned: Value) -> Arc<Object> {
        self.writes += 1;
        object["metadata"]["uid"] = format!("uid-{}", object["metadata"]["name"]).into();
        object["metadata"]["resourceVersion"] = (self.writes + 1).to_string().into();
        object["metadata"]["managedFields"] = json!([{ "manager": manager, "operation": "Apply", "fieldsV1": owned }]);
        let stored = Live { kind: kind.clone(), object: Arc::new(Object::parse(kind, &object.to_string()).unwrap()) };
        self.live.retain(|live| !live.is_at(&stored.address()));
        self.live.push(stored.clone());
        stored.object
    }

    /// Changes a stored object as another manager would: the field stops being ours.
    fn edit(&mut self, at: usize, pointer: &str, value: Value) {
        let Live { kind, object } = self.live[at].clone();
        let (mut edited, mut ours) = (object.value(), fields::applied_by(&object, MANAGER));
        let path = json::pointer(pointer).unwrap();
        json::set(&mut edited, &path, value);
        json::remove(&mut ours, fields::set_pointer(&path).as_str());
        self.store(&kind, edited, MANAGER, ours);
    }

    fn with_plan<T>(&self, output: &Output, look: impl FnOnce(Plan) -> T) -> T {
        let situation = Situation {
            parent: &parent("shop"),
            parent_kind: &parent_kind(),
            live: &self.live,
            receipts: &self.receipts,
            manager: MANAGER,
            can_block_deletion: true,
        };
        look(plan(output, situation))
    }

    fn carry_out(&mut self, output: &Output) {
        self.clone().with_plan(output, |plan| {
            for PlannedChild { child, action } in &plan.steps {
                let (Action::Create(write) | Action::Update(write, _)) = action else { continue };
                let mut applied = write.body.clone();
                for unowned in ["/metadata/uid", "/metadata/resourceVersion"] {
                    json::remove(&mut applied, unowned);
                }
                let stored = self.store(&child.address.kind, applied.clone(), MANAGER, field_set(&applied));
                self.receipts.insert(child.key.clone(), receipt(child, write, &stored, MANAGER));
            }
            self.live.retain(|live| !plan.prune.iter().any(|gone| live.is_at(&gone.address())));
        });
    }

    fn update_body(&self, output: &Output) -> Option<Value> {
        self.with_plan(output, |plan| match &plan.steps[0].action {
            Action::Update(write, _) => Some(write.body.clone()),
            _ => None,
        })
    }
}

fn output_of(data: Value) -> Output {
    let mut object = config_map("a");
    object["data"] = data;
    check_output("shop", &[object]).unwrap()
}

fn converged(output: &Output) -> World {
    let mut world = World::default();
    world.carry_out(output);
    world
}

#[test]
fn a_receipt_that_was_never_updated_does_not_hide_a_later_write() {
    let (first, second) = (output_of(json!({ "k": "1" })), output_of(json!({ "k": "2" })));
    let mut world = converged(&first);
    let before_the_crash = world.receipts.clone();
    world.carry_out(&second);
    world.receipts = before_the_crash;
    assert_eq!(world.update_body(&first).unwrap()["data"]["k"], "1");
}

#[test]
fn only_a_change_to_our_own_fields_is_drift() {
    let output = output_of(json!({ "k": "ours" }));
    let mut world = converged(&output);
    world.edit(0, "/data/extra", "theirs".into());
    assert_eq!(world.update_body(&output), None);
    world.edit(0, "/data/k", "theirs".into());
    assert_eq!(world.update_body(&output).unwrap()["data"], json!({ "k": "ours" }));
}

#[test]
fn a_field_left_to_others_keeps_its_live_value_and_causes_no_write_when_taken() {
    let mut world = converged(&output_of(json!({ "count": "12" })));
    let mut output = output_of(json!({ "count": "1" }));
    output.children[0].leave = vec![json::pointer("/data/count").unwrap()];
    assert_eq!(world.update_body(&output).unwrap()["data"]["count"], "12");
    world.carry_out(&output);
    world.edit(0, "/data/count", "30".into());
    assert_eq!(world.update_body(&output), None);
    assert_eq!(converged(&output).live[0].object.value()["data"]["count"], "1");
}

#[test]
fn a_child_that_is_not_rendered_yet_is_not_pruned() {
    let world = converged(&output_of(json!({})));
    let waiting = Output { pending: [("k0".into(), "later".into())].into(), ..Output::default() };
    assert!(world.with_plan(&waiting, |plan| plan.writes_nothing()));
    assert_eq!(world.with_plan(&Output::default(), |plan| plan.prune.len()), 1);
}

#[test]
fn a_secrets_receipt_says_nothing_of_its_content_yet_a_change_is_applied() {
    let secret = |password: &str| {
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "s" }, "stringData": { "p": password } });
        check_output("shop", &[secret]).unwrap()
    };
    let world = converged(&secret("one"));
    assert_eq!(world.receipts, converged(&secret("two")).receipts);
    assert!(world.update_body(&secret("one")).is_none() && world.update_body(&secret("two")).is_some());
}

#[derive(Debug, Clone)]
enum Change {
    Render(BTreeMap<u8, u8>),
    /// Someone makes an object with our labels: with no owner, with another, or with ours but not by our apply.
    Plant(u8, Option<&'static str>),
    Edit(prop::sample::Index),
    Delete(prop::sample::Index),
    LoseStatus,
}

fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        3 => prop::collection::btree_map(0..6u8, 0..3u8, 1..5).prop_map(Change::Render),
        2 => (0..6u8, prop::sample::select(vec![None, Some("another-uid")])).prop_map(|(name, owner)| Change::Plant(name, owner)),
        1 => (6..8u8).prop_map(|name| Change::Plant(name, Some("parent-uid"))),
        2 => any::<prop::sample::Index>().prop_map(Change::Edit),
        1 => any::<prop::sample::Index>().prop_map(Change::Delete),
        1 => Just(Change::LoseStatus),
    ]
}

fn apply_change(change: Change, world: &mut World, output: &mut Output) {
    match change {
        Change::Render(children) => {
            let object = |(name, value): (&u8, &u8)| {
                let mut object = config_map(&format!("c{name}"));
                object["data"]["k"] = value.to_string().into();
                object
            };
            *output = check_output("shop", &children.iter().map(object).collect::<Vec<_>>()).unwrap();
        }
        Change::Plant(name, owner) => {
            let mut object =
                check_output("shop", &[config_map(&format!("c{name}"))]).unwrap().children[0].object.clone();
            let owners = owner.map(|uid| json!({ "kind": "Widget", "name": "w", "uid": uid, "controller": true }));
            object["metadata"]["ownerReferences"] = owners.into_iter().collect();
            object["data"]["planted"] = "yes".into();
            // With no owner, one that names this parent would be its own child, back from a backup.
            if owner.is_none() {
                object["metadata"]["annotations"][names::PARENT] = "widgets.example.com/shop/other".into();
            }
            let manager = if owner == Some("parent-uid") { "someone" } else { MANAGER };
            world.store(&Kind::CONFIG_MAP, object.clone(), manager, field_set(&object));
        }
        Change::Edit(at) if !world.live.is_empty() => {
            let at = at.index(world.live.len());
            if !is_planted(&world.live[at]) {
                world.edit(at, "/data/k", "drift".into());
            }
        }
        Change::Delete(at) if !world.live.is_empty() => drop(world.live.remove(at.index(world.live.len()))),
        Change::LoseStatus => world.receipts.clear(),
        Change::Edit(_) | Change::Delete(_) => {}
    }
}

fn is_planted(live: &Live) -> bool {
    live.object.value()["data"]["planted"] == "yes"
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 128, ..Config::default() })]

    #[test]
    fn planning_again_after_a_plan_gives_nothing_to_do(changes in prop::collection::vec(change(), 1..12)) {
        let (mut world, mut output) = (World::default(), output_of(json!({})));
        for change in changes {
            apply_change(change, &mut world, &mut output);
            world.carry_out(&output);
            prop_assert!(world.with_plan(&output, |plan| plan.writes_nothing()));
            for child in &output.children {
                let live = world.live.iter().find(|live| live.is_at(&child.address)).unwrap();
                prop_assert!(is_planted(live) || live.object.value()["data"] == child.object["data"]);
            }
            let is_wanted = |live: &Live| output.children.iter().any(|child| live.is_at(&child.address));
            prop_assert!(world.live.iter().all(|live| is_planted(live) || is_wanted(live)));
        }
    }

    #[test]
    fn no_plan_touches_what_the_parent_does_not_own(changes in prop::collection::vec(change(), 1..12)) {
        let (mut world, mut output) = (World::default(), output_of(json!({})));
        let planted = |world: &World| -> Vec<String> {
            world.live.iter().filter(|live| is_planted(live)).map(|live| live.object.text().into()).collect()
        };
        for change in changes {
            apply_change(change, &mut world, &mut output);
            let before = planted(&world);
            world.carry_out(&output);
            prop_assert_eq!(planted(&world), before);
        }
    }
}
