//! One level of a JSON object, borrowed from its text. What lies below is skipped, however deep it goes.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// Each member's name, and its value as JSON.
#[derive(Default)]
pub struct Members<'a>(Vec<(Cow<'a, str>, &'a str)>);

impl<'a> Members<'a> {
    /// The default stands for a member that is absent or null.
    pub fn get<T: Deserialize<'a> + Default>(&self, name: &str) -> Result<T, serde_json::Error> {
        let found = self.0.iter().rfind(|(known, _)| known == name);
        Ok(found.map(|(_, json)| serde_json::from_str::<Option<T>>(json)).transpose()?.flatten().unwrap_or_default())
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &'a str)> {
        self.0.iter().map(|(name, json)| (&**name, *json))
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|(name, _)| keep(name));
    }

    pub fn remove(&mut self, name: &str) -> Option<&'a str> {
        self.0.extract_if(.., |(known, _)| known == name).last().map(|(_, json)| json)
    }

    pub fn set(&mut self, name: &'a str, json: &'a str) {
        self.remove(name);
        self.0.push((name.into(), json));
    }

    /// In the order of the names, so that an object reads the same from a list, a watch and a file.
    pub fn text(&mut self) -> String {
        self.0.sort_by(|a, b| a.0.cmp(&b.0));
        let length = self.0.iter().map(|(name, json)| name.len() + json.len() + 4).sum::<usize>() + 1;
        let mut text = String::with_capacity(length);
        text.push('{');
        for (at, (name, json)) in self.0.iter().enumerate() {
            text.push_str(if at == 0 { "" } else { "," });
            match name {
                // It could be borrowed only because it has no escapes.
                Cow::Borrowed(name) => text.extend(["\"", name, "\""]),
                Cow::Owned(name) => text.push_str(&serde_json::Value::from(&**name).to_string()),
            }
            text.extend([":", json]);
        }
        text + "}"
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Members<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);
        struct Reader;
        impl<'de> Visitor<'de> for Reader {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::with_capacity(12);
                while let Some((Key(name), json)) = map.next_entry::<_, &RawValue>()? {
                    members.push((name, json.get()));
                }
                Ok(Members(members))
            }
        }
        deserializer.deserialize_map(Reader)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_their_escapes_and_an_empty_map_stays_one() {
        let text = |json| serde_json::from_str::<Members>(json).unwrap().text();
        assert_eq!(text(r#"{ "b": [1], "a\"\n": null }"#), r#"{"a\"\n":null,"b":[1]}"#);
        assert_eq!(text("{}"), "{}");
    }
}
