//! A fleet's diff, for a terminal, a program or a pull request.

use anyhow::Result;
use operon_core::{
    k8s::kind::{Kind, Name},
    problem::{one_line, truncate},
    rollout::{
        changes::{FieldChange, Verb},
        preview::Preview,
        summary::{ChangeGroup, Summary},
    },
};
use serde_json::{Value, json};

use super::lines::{Format, child_json, child_lines, field_line, fields_json, plainly};

/// What the host's preflight would make of a candidate.
#[derive(Default)]
pub struct Hazards {
    /// It would be refused.
    pub is_failing: bool,
    /// It would need approval for what a rollback can't undo.
    pub is_irreversible: bool,
}

pub struct Report {
    /// The kubeconfig's, where there are several.
    pub context: Option<String>,
    pub hazards: Hazards,
    pub kind: Kind,
    pub summary: Summary,
    /// Lines that start with `+`, `-`, `~` or `!`.
    pub crd: Vec<String>,
    /// What its hooks have against the stored parents.
    pub admission: Vec<String>,
    pub rbac: Vec<String>,
    /// For each paused parent, what resuming it would change.
    pub paused: Vec<(Name, Vec<String>)>,
    /// What couldn't be looked at, and why.
    pub unchecked: Vec<String>,
    /// About the rollout's policy.
    pub warnings: Vec<String>,
    /// Of one parent: nothing is shortened or generalised.
    pub in_full: bool,
}

impl Report {
    pub fn has_changes(&self) -> bool {
        !(self.summary.groups().is_empty()
            && self.crd.is_empty()
            && self.admission.is_empty()
            && self.rbac.is_empty()
            && self.paused.is_empty())
    }

    pub fn render(&self, format: Format, colour: bool) -> Result<String> {
        match format {
            Format::Json => Ok(format!("{:#}", self.json())),
            _ => Ok(format.page(&self.headline(), &self.sections()?, colour)),
        }
    }

    /// How many parents: are changed, fail, restart pods, and have a child created, pruned or recreated.
    fn counts(&self) -> [usize; 6] {
        let working =
            |test: &dyn Fn(&Preview) -> bool| self.summary.count(|preview| preview.failure.is_none() && test(preview));
        let with = |verb| working(&|preview| preview.children.iter().any(|child| child.verb == verb));
        let failing = self.summary.count(|preview| preview.failure.is_some());
        [working(&|_| true), failing, working(&restarts), with(Verb::Create), with(Verb::Prune), with(Verb::Recreate)]
    }

    pub fn headline(&self) -> String {
        let ([changed, failing, restarting, creating, pruning, recreating], summary) = (self.counts(), &self.summary);
        let total = self.amount(summary.unchanged + changed + failing + summary.held);
        let context = String::from_iter(self.context.iter().map(|context| format!("In {}, ", one_line(context))));
        let mut line = format!(
            "{context}{total}: {} unchanged, {} changed, {} failing",
            number(summary.unchanged),
            number(changed),
            number(failing)
        );
        line.extend((summary.held > 0).then(|| format!(", {} held", number(summary.held))));
        line.extend((!self.unchecked.is_empty()).then_some(", but not everything was checked"));
        let effects = [
            (restarting, "restart pods"),
            (creating, "gain children"),
            (pruning, "have children pruned"),
            (recreating, "have children recreated"),
        ];
        let effects: Vec<_> = effects
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} would {what}", number(*count)))
            .collect();
        line.extend((changed > 0).then(|| {
            format!("\n{}", if effects.is_empty() { "No pod would restart".into() } else { effects.join(", ") })
        }));
        line
    }

    fn amount(&self, count: usize) -> String {
        format!(
            "{} {}",
            number(count),
            if count == 1 { self.kind.name.to_lowercase() } else { self.kind.plural.to_string() }
        )
    }

    pub fn sections(&self) -> Result<Vec<(String, Vec<String>)>> {
        let mut sections = Vec::new();
        for group in self.summary.groups() {
            let example = &group.example;
            let who = if group.parents.len() == 1 {
                example.parent.to_string()
            } else {
                format!("{}, such as {}", self.amount(group.parents.len()), example.parent)
            };
            let remarks = [
                (example.failure.is_some() && group.working > 0, "would fail"),
                (example.failure.is_some() && group.working == 0, "failing already"),
                (example.failure.is_none() && restarts(example), "pods restart"),
                (group.values_differ, "the values differ"),
            ];
            let remarks: String =
                remarks.iter().filter(|(holds, _)| *holds).map(|(_, remark)| format!(" ({remark})")).collect();
            sections.push((who + &remarks, self.lines(group)?.iter().map(|line| one_line(line)).collect()));
        }
        let paused = |(parent, lines): &(Name, Vec<String>)| {
            (
                format!("{parent} is paused, and resuming it would change"),
                lines.iter().map(|line| one_line(line)).collect(),
            )
        };
        sections.extend(self.paused.iter().map(paused));
        let others = [("CRD", &self.crd), ("Admission", &self.admission), ("RBAC", &self.rbac)]
            .into_iter()
            .filter(|(_, lines)| !lines.is_empty());
        sections.extend(others.map(|(title, lines)| (title.into(), lines.iter().map(|line| one_line(line)).collect())));
        let notes = [("Not checked", &self.unchecked), ("Warnings", &self.warnings)];
        for (title, notes) in notes.into_iter().filter(|(_, notes)| !notes.is_empty()) {
            sections.push((title.into(), notes.iter().map(|note| format!("! {}", one_line(note))).collect()));
        }
        Ok(sections)
    }

    fn lines(&self, group: &ChangeGroup) -> Result<Vec<String>> {
        let example = &group.example;
        let shown = |text: &str| if group.parents.len() == 1 { text.to_owned() } else { example.generalise(text) };
        let value = |value: &Value| {
            let text = shown(&plainly(value));
            if self.in_full { text } else { truncate(&text, 120) }
        };
        let field = |subject: &str, change: &FieldChange| field_line(subject, change, &value);
        let mut lines = Vec::from_iter(example.failure.iter().map(|failure| format!("! {failure}")));
        lines.extend(
            example.doubt.iter().map(|doubt| {
                format!("? it may fail, depending on what a cluster adds to the written children: {doubt}")
            }),
        );
        lines.extend(example.incompleteness().map(|why| format!("? {why}")));
        lines.extend(
            example.awaited.iter().map(|why| format!("? it stays on its revision for now: the new one {}", shown(why))),
        );
        for child in &example.children {
            lines.extend(child_lines(child, &shown(&child.address.name.name), &value, self.in_full)?);
        }
        lines.extend(
            example
                .catalog
                .iter()
                .map(|change| field("catalog", &FieldChange { path: shown(&change.path), ..change.clone() })),
        );
        Ok(lines)
    }

    fn json(&self) -> Value {
        let group = |group: &ChangeGroup| {
            let children = group.example.children.iter().map(child_json);
            json!({
                "parents": group.parents.iter().map(ToString::to_string).collect::<Value>(),
                "workingToday": group.working,
                "example": group.example.parent.to_string(),
                "valuesDiffer": group.values_differ,
                "failure": group.example.failure,
                "doubt": group.example.doubt,
                "incomplete": group.example.incompleteness(),
                "awaited": group.example.awaited,
                "children": children.collect::<Value>(),
                "catalog": fields_json(&group.example.catalog),
            })
        };
        let [changed, failing, restarting, creating, pruning, recreating] = self.counts();
        json!({
            "counts": {
                "unchanged": self.summary.unchanged,
                "changed": changed,
                "failing": failing,
                "held": self.summary.held,
                "restarting": restarting,
                "creating": creating,
                "pruning": pruning,
                "recreating": recreating,
            },
            "context": self.context,
            "failing": self.hazards.is_failing,
            "irreversible": self.hazards.is_irreversible,
            "groups": self.summary.groups().into_iter().map(group).collect::<Value>(),
            "crd": self.crd,
            "admission": self.admission,
            "rbac": self.rbac,
            "unchecked": self.unchecked,
            "warnings": self.warnings,
            "paused": self.paused.iter().map(|(parent, lines)| json!({ "parent": parent.to_string(), "changes": lines })).collect::<Value>(),
        })
    }
}

fn restarts(preview: &Preview) -> bool {
    preview.children.iter().any(|child| child.restarts)
}

/// With commas between the thousands.
fn number(count: usize) -> String {
    if count < 1000 { count.to_string() } else { format!("{},{:03}", number(count / 1000), count % 1000) }
}
