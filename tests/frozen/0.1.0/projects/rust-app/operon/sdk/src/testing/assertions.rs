//! What a call returned, with assertions whose failures name the field.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Child, Health, Verdict, bindings::operon::plugin::types as wit};

/// Asserts that `actual` has all that `expected` does. A null stands for absence. Items of a list that have a `name`
/// are looked for by it; any other list must match item for item.
#[track_caller]
pub fn assert_has(actual: &Value, expected: Value) {
    let mut faults = Vec::new();
    compare("", actual, &expected, &mut faults);
    assert!(faults.is_empty(), "\n{}\nin {actual:#}", faults.join("\n"));
}

fn compare(path: &str, actual: &Value, expected: &Value, faults: &mut Vec<String>) {
    match (actual, expected) {
        (Value::Object(_), Value::Object(expected)) => {
            for (name, inner) in expected {
                compare(format!("{path}.{name}").trim_start_matches('.'), &actual[name], inner, faults);
            }
        }
        (Value::Array(actual), Value::Array(expected))
            if !expected.is_empty() && expected.iter().all(|item| item["name"].is_string()) =>
        {
            for item in expected {
                let found = actual.iter().find(|found| found["name"] == item["name"]).unwrap_or(&Value::Null);
                compare(&format!("{path}[{}]", item["name"].as_str().unwrap_or_default()), found, item, faults);
            }
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            for (at, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                compare(&format!("{path}[{at}]"), actual, expected, faults);
            }
        }
        _ if actual == expected => {}
        _ => faults.push(format!("{path}: expected {expected}, and found {actual}")),
    }
}

#[derive(Debug)]
pub struct Rendered {
    children: Vec<RenderedChild>,
    catalog: BTreeMap<String, String>,
}

#[derive(Debug)]
pub struct RenderedChild {
    /// Its key and policies, as the host gets them.
    pub raw: wit::Child,
    object: Value,
}

impl Rendered {
    pub(super) fn new(children: Vec<Child>, catalog: BTreeMap<String, String>) -> Self {
        let child = |Child(raw): Child| {
            let mut object = match &raw.content {
                wit::Content::Object(text) => serde_json::from_str(text).unwrap_or_default(),
                wit::Content::NotYet(_) => Value::Null,
            };
            drop_nulls(&mut object);
            RenderedChild { raw, object }
        };
        Self { children: children.into_iter().map(child).collect(), catalog }
    }

    pub fn keys(&self) -> Vec<&str> {
        self.children.iter().map(|child| child.raw.key.as_str()).collect()
    }

    #[track_caller]
    pub fn child(&self, key: &str) -> &RenderedChild {
        match self.children.iter().find(|child| child.raw.key == key) {
            Some(child) => child,
            None => panic!("there is no child `{key}`, only {:?}", self.keys()),
        }
    }

    /// The parent's main entry in the catalog.
    pub fn entry(&self) -> Option<&str> {
        self.catalog.get("").map(String::as_str)
    }
}

impl RenderedChild {
    /// Without nulls, which the host drops.
    #[track_caller]
    pub fn object(&self) -> &Value {
        assert!(self.object.is_object(), "the child `{}` is {:?}", self.raw.key, self.raw.content);
        &self.object
    }

    /// See [`assert_has`].
    #[track_caller]
    pub fn assert_has(&self, expected: Value) -> &Self {
        assert_has(self.object(), expected);
        self
    }
}

#[derive(Debug)]
pub struct Assessed {
    pub verdict: Verdict,
    pub idle: bool,
    pub status: Value,
    conditions: Vec<wit::Condition>,
}

impl Assessed {
    pub(super) fn new(raw: wit::Assessment) -> Self {
        let status = raw.status.and_then(|status| serde_json::from_str(&status).ok()).unwrap_or_default();
        Self { verdict: raw.parent, idle: raw.idle, status, conditions: raw.conditions }
    }

    #[track_caller]
    pub fn assert_ready(&self) -> &Self {
        assert!(self.verdict.health == Health::Ready, "expected it to be ready, and got {:?}", self.verdict);
        self
    }

    #[track_caller]
    pub fn assert_progressing(&self, reason: &str) -> &Self {
        self.assert_verdict(Health::Progressing, reason)
    }

    #[track_caller]
    pub fn assert_failed(&self, reason: &str) -> &Self {
        self.assert_verdict(Health::Failed, reason)
    }

    /// See [`assert_has`].
    #[track_caller]
    pub fn assert_status(&self, expected: Value) -> &Self {
        assert_has(&self.status, expected);
        self
    }

    /// A `status` of `None` is Unknown.
    #[track_caller]
    pub fn assert_condition(&self, name: &str, status: Option<bool>, reason: &str) -> &Self {
        let is_it = |found: &wit::Condition| found.name == name && found.status == status && found.reason == reason;
        assert!(self.conditions.iter().any(is_it), "expected {name} {status:?} {reason} among {:?}", self.conditions);
        self
    }

    #[track_caller]
    fn assert_verdict(&self, health: Health, reason: &str) -> &Self {
        let verdict = &self.verdict;
        assert!(
            verdict.health == health && verdict.reason == reason,
            "expected {health:?} {reason}, and got {verdict:?}"
        );
        self
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_difference_is_named_by_its_path() {
        let actual = json!({ "env": [{ "name": "A", "value": "1" }, { "name": "B" }], "args": ["x"], "more": 1 });
        let mut faults = Vec::new();
        compare("", &actual, &json!({ "env": [{ "name": "B" }], "args": ["x"], "absent": null }), &mut faults);
        assert_eq!(faults, [""; 0]);
        compare("", &actual, &json!({ "env": [{ "name": "A", "value": "2" }], "args": [], "more": null }), &mut faults);
        assert_eq!(
            faults,
            [
                r#"args: expected [], and found ["x"]"#,
                r#"env[A].value: expected "2", and found "1""#,
                "more: expected null, and found 1",
            ]
        );
    }
}
