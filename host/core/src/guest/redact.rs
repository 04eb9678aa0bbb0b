//! Keeps the values of Secrets out of messages.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{
    json,
    k8s::{kind::Name, rejection::ApiError},
};

/// Anything shorter would mask ordinary words and numbers, and show by its absence what it was.
const SHORTEST: usize = 4;

/// A key with one of these in it holds a credential.
const CREDENTIALS: [&str; 7] = ["pass", "pwd", "token", "secret", "key", "credential", "auth"];

#[derive(Debug, Clone, Default)]
pub struct Redactor {
    /// Longest first, so that a value inside another can't leave the rest of it showing.
    values: Vec<String>,
    /// Those of the values that the plugin's own Secrets call credentials.
    credentials: Vec<String>,
    /// What no Secret makes secret.
    public: Vec<String>,
}

impl Redactor {
    /// One that never masks this object's name or namespace, which every message about it shows anyway.
    pub fn about(name: &Name) -> Self {
        Self { public: vec![name.name.clone(), name.namespace.clone()], ..Self::default() }
    }

    /// Learns the values of one of the plugin's own Secrets.
    pub fn learn(&mut self, secret: &Value) {
        self.learn_anothers(secret);
        for (key, value) in json::members(&secret["data"]) {
            let (key, plain) = (key.to_ascii_lowercase(), decoded(value));
            if CREDENTIALS.iter().any(|word| key.contains(word)) && !self.credentials.contains(&plain) {
                self.credentials.push(plain);
            }
        }
    }

    /// Learns a Secret's values: encoded, plain, and as they look inside a quoted string.
    pub fn learn_anothers(&mut self, secret: &Value) {
        for (_, encoded) in json::members(&secret["data"]) {
            let plain = decoded(encoded);
            self.learn_plain(&plain);
            self.add(json::text(encoded), plain.len());
        }
    }

    /// Knows only the credentials. A plugin may have those from its config or the parent, and not from the Secret.
    pub fn credentials(&self) -> Self {
        let mut only = Self { public: self.public.clone(), ..Self::default() };
        self.credentials.iter().for_each(|plain| only.learn_plain(plain));
        only
    }

    pub fn learn_plain(&mut self, plain: &str) {
        let quoted = Value::from(plain).to_string();
        for form in [plain, &quoted[1..quoted.len() - 1], &BASE64_STANDARD.encode(plain)] {
            self.add(form, plain.len());
        }
    }

    /// Learns all that another knows.
    pub fn absorb(&mut self, other: &Self) {
        other.values.iter().for_each(|form| self.add(form, SHORTEST));
    }

    fn add(&mut self, form: &str, plain_length: usize) {
        if plain_length >= SHORTEST && !self.values.iter().chain(&self.public).any(|known| known == form) {
            self.values.insert(self.values.partition_point(|known| known.len() >= form.len()), form.into());
        }
    }

    pub fn scrub(&self, text: &mut String) {
        for value in &self.values {
            if text.contains(value) {
                *text = text.replace(value, "***");
            }
        }
    }

    /// The error without the values of Secrets, which a webhook may have quoted.
    pub fn scrubbed(&self, mut error: ApiError) -> ApiError {
        if let ApiError::Rejected(rejection) = &mut error {
            self.scrub(&mut rejection.message);
        }
        error
    }

    /// Scrubs a tree that a plugin made of the values, for showing it: its keys too, and base64 that holds one among
    /// other text, as a login does.
    pub fn mask(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                let words = text.split(|one: char| !one.is_ascii_alphanumeric() && !"+/=".contains(one));
                let holds_one = |word: &&str| {
                    let decoded = BASE64_STANDARD.decode(word).unwrap_or_default();
                    self.values.iter().any(|value| String::from_utf8_lossy(&decoded).contains(value))
                };
                *text = words.filter(holds_one).fold(text.clone(), |text, word| text.replace(word, "***"));
                self.scrub(text);
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask(item)),
            Value::Object(members) => {
                let masked = |(mut name, mut member): (String, Value)| {
                    self.scrub(&mut name);
                    self.mask(&mut member);
                    (name, member)
                };
                *members = std::mem::take(members).into_iter().map(masked).collect();
            }
            _ => {}
        }
    }

    /// Scrubs every string in a tree.
    pub fn scrub_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.scrub(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.scrub_value(item)),
            Value::Object(members) => members.values_mut().for_each(|member| self.scrub_value(member)),
            _ => {}
        }
    }
}

fn decoded(value: &Value) -> String {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(json::text(value)).unwrap_or_default()).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_masked_as_a_key_and_inside_a_login() {
        let mut redactor = Redactor::default();
        redactor.learn_plain("hunter2");
        let mut shown = serde_json::json!({ "hunter2": format!("Basic {}", BASE64_STANDARD.encode("u:hunter2")) });
        redactor.mask(&mut shown);
        assert_eq!(shown, serde_json::json!({ "***": "Basic ***" }));
    }

    #[test]
    fn a_value_is_masked_plain_encoded_and_quoted() {
        let encoded = BASE64_STANDARD.encode("hun\"ter2");
        let mut redactor = Redactor::default();
        redactor.learn(&serde_json::json!({ "data": { "password": encoded, "short": "MQ==" } }));
        let mut text = format!("1: hun\"ter2, {encoded}, {:?}", "hun\"ter2");
        redactor.scrub(&mut text);
        assert_eq!(text, r#"1: ***, ***, "***""#);
    }
}
