//! Label selectors, in the syntax of `kubectl get --selector`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::k8s::names;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector {
    text: String,
    terms: Vec<Term>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Term {
    key: String,
    /// `None` for any value.
    values: Option<Vec<String>>,
    negated: bool,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut in_set = false;
        let parts = text.split(|character| {
            in_set = (in_set || character == '(') && character != ')';
            character == ',' && !in_set
        });
        let term = |part: &str| Term::parse(part.trim()).ok_or_else(|| format!("`{text}` isn't a label selector"));
        let terms = if text.trim().is_empty() { Vec::new() } else { parts.map(term).collect::<Result<_, _>>()? };
        Ok(Self { text: text.into(), terms })
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Names the objects of one resource that it selects, for a message.
    pub fn among(&self, resource: &str) -> String {
        if self.terms.is_empty() {
            format!("the {resource}")
        } else {
            format!("the {resource} labelled `{}`", self.text)
        }
    }

    pub fn matches(&self, labels: &Value) -> bool {
        self.terms.iter().all(|Term { key, values, negated }| {
            let is_listed = |value: &str| values.as_ref().is_none_or(|values| values.iter().any(|one| one == value));
            labels[key].as_str().is_some_and(is_listed) != *negated
        })
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text)
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.text
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let (key, values, negated) = if let Some((head, set)) = text.split_once('(') {
            let (key, operator) = head.trim().split_once(' ')?;
            let negated = ["in", "notin"].iter().position(|known| *known == operator.trim())? == 1;
            (key, Some(set.strip_suffix(')')?.split(',').collect()), negated)
        } else if let Some((key, value)) = text.split_once('=') {
            match key.strip_suffix('!') {
                Some(key) => (key, Some(vec![value]), true),
                None => (key, Some(vec![value.strip_prefix('=').unwrap_or(value)]), false),
            }
        } else {
            (text.strip_prefix('!').unwrap_or(text), None, text.starts_with('!'))
        };
        let values: Option<Vec<_>> = values.map(|values| values.iter().map(|value| value.trim().to_owned()).collect());
        (names::is_label_key(key.trim()) && values.iter().flatten().all(|value| names::is_label_value(value)))
            .then(|| Self { key: key.trim().into(), values, negated })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_selects_as_in_kubernetes() {
        let labels = serde_json::json!({ "tier": "web", "example.com/team": "" });
        let selects = |text: &str| Selector::parse(text).unwrap().matches(&labels);
        for text in ["", "tier", "tier=web", "tier == web", "zone!=a", "tier in (db, web),!zone", "example.com/team="] {
            assert!(selects(text), "{text}");
        }
        for text in ["zone", "!tier", "tier!=web", "tier notin (web)", "tier=web,zone in (a)"] {
            assert!(!selects(text), "{text}");
        }
        for text in ["=", "a=b=c", "a,", "a in b", "a on (b)", "a in (b", "a&watch=true"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_message_names_no_labels_for_a_selector_of_everything() {
        let among = |text: &str| Selector::parse(text).unwrap().among("namespaces");
        assert_eq!(among("tier=web"), "the namespaces labelled `tier=web`");
        assert_eq!(among(""), "the namespaces");
    }
}
