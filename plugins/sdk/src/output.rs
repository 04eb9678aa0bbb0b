//! What `render` returns.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::bindings::operon::plugin::types as wit;

/// One child, under a key that names it across calls.
#[derive(Debug, Clone, PartialEq)]
pub struct Child {
    key: String,
    content: Result<Value, String>,
    leave: Vec<String>,
    recreate: bool,
}

impl Child {
    /// The host fills in the namespace, the owner reference and its own labels, and drops nulls.
    pub fn new(key: &str, object: Value) -> Self {
        Self { key: key.into(), content: Ok(object), leave: Vec::new(), recreate: false }
    }

    /// A child that can't be rendered yet. Whatever exists under its key stays as it is.
    pub fn not_yet(key: &str, why: &str) -> Self {
        Self { content: Err(why.into()), ..Self::new(key, Value::Null) }
    }

    /// Leaves the field at this JSON pointer to others: once the child exists, its live value stays.
    pub fn leave(mut self, pointer: &str) -> Self {
        self.leave.push(pointer.into());
        self
    }

    /// Lets the host delete the child and create it again when a change touches an immutable field.
    pub fn allow_recreation(mut self) -> Self {
        self.recreate = true;
        self
    }

    pub fn object(&self) -> Option<&Value> {
        self.content.as_ref().ok()
    }

    pub fn left_to_others(&self) -> &[String] {
        &self.leave
    }

    fn into_wit(self) -> wit::Child {
        wit::Child {
            key: self.key,
            content: self.content.map_or_else(wit::Content::NotYet, |object| wit::Content::Object(object.to_string())),
            after: Vec::new(),
            leave: self.leave,
            keep_when_omitted: false,
            keep_after_parent: false,
            recreate: self.recreate,
            options: None,
        }
    }
}

/// Everything that a parent should have.
#[derive(Debug, Clone, PartialEq)]
pub struct Output {
    children: Vec<Child>,
    childless: bool,
    catalog: BTreeMap<String, String>,
}

impl Output {
    /// The host refuses an empty list, which is more often a bug than a wish: see [`Output::childless`].
    pub fn new(children: impl IntoIterator<Item = Child>) -> Self {
        Self { children: children.into_iter().collect(), childless: false, catalog: BTreeMap::new() }
    }

    /// Says outright that the parent has no children, which deletes any that it had.
    pub fn childless() -> Self {
        Self { childless: true, ..Self::new([]) }
    }

    /// Sets the parent's main entry in the catalog.
    pub fn with_entry(self, value: impl Into<String>) -> Self {
        self.with_named_entry("", value)
    }

    pub fn with_named_entry(mut self, name: &str, value: impl Into<String>) -> Self {
        self.catalog.insert(name.into(), value.into());
        self
    }

    pub fn child(&self, key: &str) -> Option<&Child> {
        self.children.iter().find(|child| child.key == key)
    }

    /// The main entry in the catalog.
    pub fn entry(&self) -> Option<&str> {
        self.catalog.get("").map(String::as_str)
    }

    pub(crate) fn into_wit(self) -> wit::Output {
        wit::Output {
            children: self.children.into_iter().map(Child::into_wit).collect(),
            childless: self.childless,
            catalog: self.catalog.into_iter().map(|(name, value)| wit::CatalogEntry { name, value }).collect(),
            options: None,
        }
    }
}
