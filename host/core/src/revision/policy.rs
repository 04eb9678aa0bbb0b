//! A Plugin's `spec.rollout`. Doc comments on the fields are what `kubectl explain` shows.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    fmt,
    time::Duration,
};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{k8s::object::Object, revision::placement::Purpose, units::Span};

/// How a new revision reaches the parents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Policy {
    /// How many parents have been moved by the end of each wave: counts or percentages. `approve` between two waves
    /// stops there for approval. By default 1, then one of each group of the diff, then 10%, 50% and 100%.
    #[schemars(length(min = 1, max = 50))]
    pub steps: Option<Vec<RolloutStep>>,
    /// How long a wave must stay Ready.
    pub bake: Span,
    /// How long a parent has to become Ready after it is moved.
    pub deadline: Span,
    /// How many parents may be changing at once, in a rollback too.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_in_flight: u32,
    /// How many of the moved parents may fail: a count or a percentage.
    pub tolerance: Amount,
    /// Groups of parents, which go through all the steps one after another. Those that match none go last.
    #[schemars(length(max = 50))]
    pub order: Vec<ParentGroup>,
    /// What a failed wave leads to.
    pub on_failure: OnFailure,
    /// Move every parent at once, with no gate and no rollback.
    pub all_at_once: Option<bool>,
    /// Don't wait for approval of what a rollback can't undo.
    pub allow_irreversible: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            steps: None,
            bake: Span(Duration::from_secs(30)),
            deadline: Span(Duration::from_secs(600)),
            max_in_flight: 20,
            tolerance: Amount::Count(0),
            order: Vec::new(),
            on_failure: OnFailure::Rollback,
            all_at_once: None,
            allow_irreversible: false,
        }
    }
}

impl Policy {
    /// The last wave always takes everything.
    pub fn all_steps(&self) -> Vec<RolloutStep> {
        let everything = RolloutStep::Wave(Amount::Percent(100));
        let usual = || [Amount::Count(1), Amount::Percent(10), Amount::Percent(50)].map(RolloutStep::Wave).into();
        let mut steps = self.steps.clone().unwrap_or_else(usual);
        if !steps.contains(&everything) {
            steps.push(everything);
        }
        steps
    }

    /// The steps as a rollout takes them. The default ones have a sample after the first.
    pub fn stages(&self) -> Vec<Stage> {
        let stage = |step| if let RolloutStep::Wave(amount) = step { Stage::Wave(amount) } else { Stage::Approval };
        let mut stages: Vec<_> = self.all_steps().into_iter().map(stage).collect();
        if self.steps.is_none() {
            stages.insert(1, Stage::Sample);
        }
        stages
    }

    /// A revision that serves has been through the order and the stops. Going back to one is also in a hurry.
    pub fn serving(&self, purpose: Purpose) -> Self {
        let unordered = Self { order: Vec::new(), on_failure: OnFailure::Rollback, ..self.clone() };
        match purpose {
            Purpose::Advance => self.clone(),
            Purpose::CatchUp => Self { steps: None, ..unordered },
            Purpose::Undo => Self { steps: Some(Vec::new()), bake: Span(Duration::ZERO), ..unordered },
        }
    }

    /// A warning for each selector of the order that takes none of these parents.
    pub fn idle_selectors<'a>(&self, parents: impl IntoIterator<Item = &'a Object>) -> Vec<String> {
        let taken: BTreeSet<_> =
            parents.into_iter().map(|parent| self.group_of(&parent.part("metadata")["labels"])).collect();
        let idle = self.order.iter().enumerate().filter(|(at, _)| !taken.is_empty() && !taken.contains(at));
        idle.map(|(at, group)| format!("spec.rollout.order[{at}] ({group}) matches no parent")).collect()
    }

    /// The place in the order of a parent with these labels.
    pub fn group_of(&self, labels: &Value) -> usize {
        self.order.iter().position(|group| group.matches(labels)).unwrap_or(self.order.len())
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Stage {
    /// Moves parents until the group has this many on the target, and bakes them.
    Wave(Amount),
    /// Moves one parent for each way of changing that hasn't been tried.
    Sample,
    Approval,
}

/// As a step is written.
impl From<Stage> for Value {
    fn from(stage: Stage) -> Self {
        match stage {
            Stage::Wave(amount) => amount.into(),
            Stage::Sample => "one of each change".into(),
            Stage::Approval => RolloutStep::Approve.into(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum OnFailure {
    Rollback,
    Pause,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Amount {
    Count(usize),
    Percent(usize),
}

impl Amount {
    pub fn at_least(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (total * percent).div_ceil(100),
        }
    }

    pub fn at_most(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => total * percent / 100,
        }
    }
}

impl TryFrom<Value> for Amount {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let percent =
            value.as_str().and_then(|text| text.strip_suffix('%')?.parse().ok()).filter(|percent| *percent <= 100);
        let amount = percent.map(Self::Percent).or(value.as_u64().map(|count| Self::Count(count as usize)));
        amount.ok_or_else(|| format!("{value} is neither a count nor a percentage"))
    }
}

impl From<Amount> for Value {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Count(count) => count.into(),
            Amount::Percent(percent) => format!("{percent}%").into(),
        }
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "x-kubernetes-int-or-string": true, "minimum": 0, "pattern": "^(100|[1-9]?[0-9])%$" })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum RolloutStep {
    Wave(Amount),
    Approve,
}

impl TryFrom<Value> for RolloutStep {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if value == "approve" { Ok(Self::Approve) } else { value.try_into().map(Self::Wave) }
    }
}

impl From<RolloutStep> for Value {
    fn from(step: RolloutStep) -> Self {
        match step {
            RolloutStep::Wave(amount) => amount.into(),
            RolloutStep::Approve => json!("approve"),
        }
    }
}

impl JsonSchema for RolloutStep {
    fn schema_name() -> Cow<'static, str> {
        "Step".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "x-kubernetes-int-or-string": true, "minimum": 1, "pattern": "^((100|[1-9][0-9]?)%|approve)$" })
    }
}

/// A label selector of parents.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ParentGroup {
    pub match_labels: BTreeMap<String, String>,
    pub match_expressions: Vec<Requirement>,
    /// Stop for approval before this group.
    pub approve: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default)]
    pub values: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl ParentGroup {
    fn matches(&self, labels: &Value) -> bool {
        let meets = |Requirement { key, operator, values }: &Requirement| match operator {
            Operator::In | Operator::NotIn => {
                values.iter().any(|value| labels[key] == *value) == (*operator == Operator::In)
            }
            Operator::Exists | Operator::DoesNotExist => labels.get(key).is_some() == (*operator == Operator::Exists),
        };
        self.match_labels.iter().all(|(key, value)| labels[key] == *value) && self.match_expressions.iter().all(meets)
    }
}

/// As kubectl's `--selector` takes it.
impl fmt::Display for ParentGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let expressions = self.match_expressions.iter().map(|Requirement { key, operator, values }| match operator {
            Operator::In => format!("{key} in ({})", values.join(",")),
            Operator::NotIn => format!("{key} notin ({})", values.join(",")),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{key}"),
        });
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        f.write_str(&labels.chain(expressions).collect::<Vec<_>>().join(","))
    }
}
