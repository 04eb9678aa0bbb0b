//! An object's `managedFields`, stored once for all objects whose own differ only in times and owners' UIDs.
//!
//! They are a third of an object's size, and the children of one template have the same ones.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock, Mutex, PoisonError},
};

/// What comes before each value that differs from object to object.
const VARYING: [&str; 2] = [r#""time":""#, r#"\"uid\":\""#];
/// JSON can't hold this character unescaped.
const GAP: char = '\0';

#[derive(Debug, Clone)]
pub struct ManagedText {
    /// The text, with a gap for each such value.
    shape: Arc<str>,
    /// The values, each followed by a gap.
    values: Box<str>,
}

impl ManagedText {
    pub fn of(json: &str) -> Self {
        let (mut shape, mut values, mut copied) = (String::with_capacity(json.len()), String::new(), 0);
        let mut starts: Vec<_> =
            VARYING.iter().flat_map(|lead| json.match_indices(lead).map(|(at, lead)| at + lead.len())).collect();
        starts.sort_unstable();
        for start in starts {
            let end = json[start..].find(['"', '\\']).map_or(json.len(), |length| start + length);
            shape.extend([&json[copied..start], "\0"]);
            values.extend([&json[start..end], "\0"]);
            copied = end;
        }
        shape.push_str(&json[copied..]);
        Self { shape: share(&shape), values: values.into() }
    }

    pub fn text(&self) -> String {
        let mut text = String::with_capacity(self.shape.len() + self.values.len());
        text.extend(self.shape.split(GAP).zip(self.values.split(GAP)).flat_map(<[_; 2]>::from));
        text
    }
}

fn share(shape: &str) -> Arc<str> {
    static SHAPES: LazyLock<Mutex<HashSet<Arc<str>>>> = LazyLock::new(Mutex::default);
    let mut shapes = SHAPES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = shapes.get(shape) {
        return known.clone();
    }
    // Each new shape pays for dropping the unused ones: a large one, such as the catalog's, at once.
    if shapes.len() == shapes.capacity() || shape.len() > 16 * shapes.len() {
        shapes.retain(|shape| Arc::strong_count(shape) > 1);
        let used = shapes.len();
        shapes.reserve(used);
    }
    let shape = Arc::<str>::from(shape);
    shapes.insert(shape.clone());
    shape
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn entries(time: &str, uid: &str) -> String {
        let key = format!("k:{}", json!({ "uid": uid }));
        json!([{ "time": time, "fieldsV1": { "f:ownerReferences": { key: {} } } }, { "time": time }]).to_string()
    }

    #[test]
    fn objects_that_differ_in_times_and_owners_share_a_shape_and_keep_their_own_text() {
        let texts = [entries("2026-01-01T00:00:00Z", "a-1"), entries("2026-02-02T00:00:00Z", "b-2")];
        let [first, second] = texts.each_ref().map(|text| ManagedText::of(text));
        assert!(Arc::ptr_eq(&first.shape, &second.shape));
        assert_eq!([first.text(), second.text()], texts);
    }

    #[test]
    fn any_text_comes_back_whole() {
        let odd = ["", "\"", "\\", "\0", "é", r#""time":""#, r#"{"uid":"x"}"#];
        let texts = odd.iter().flat_map(|time| odd.map(|uid| entries(time, uid)));
        for text in texts.chain(["[]", r#"{"time":"time":"time":""#].map(String::from)) {
            assert_eq!(ManagedText::of(&text).text(), text);
        }
    }

    #[test]
    fn a_shape_that_nothing_uses_is_dropped() {
        let gone = Arc::downgrade(&ManagedText::of(r#"[{"manager":"once"}]"#).shape);
        drop(ManagedText::of(&"1".repeat(1 << 20)));
        assert_eq!(gone.strong_count(), 0);
    }
}
