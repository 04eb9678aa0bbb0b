//! Random values that the host makes once, and keeps in one Secret for each parent.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use crate::{
    digest::Digest,
    guest::{contract, description::Description, keys, output::Child, rules::Rules},
    json,
    k8s::{
        keep::Keep,
        kind::{Address, Kind, Name},
        names,
        object::Object,
    },
    problem::{Problem, Reason},
};

/// The Secret's key among the children. A plugin neither sees nor renders it.
pub const KEY: &str = "operon.generated";

const LETTERS_AND_DIGITS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

pub type Values = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq)]
pub struct Recipe {
    pub name: String,
    length: usize,
    alphabet: Vec<u8>,
    keep_after_parent: bool,
    /// The value is a private key of this size.
    rsa_bits: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    rsa_bits: Option<usize>,
}

impl Recipe {
    pub(crate) fn check(raw: contract::SecretRequest) -> Result<Self, String> {
        let Options { rsa_bits } = contract::read_options(raw.options.as_deref(), &["rsaBits"])?;
        if rsa_bits.is_some_and(|bits| !keys::SIZES.contains(&bits)) {
            return Err(format!("its rsaBits must be one of {:?}", keys::SIZES));
        }
        if !names::is_key(&raw.name) || raw.name.starts_with('.') {
            return Err("its name must be letters, digits, `-`, `_` or inner dots".into());
        }
        if !(8..=4096).contains(&raw.length) {
            return Err("its length must be from 8 to 4096".into());
        }
        let alphabet = BTreeSet::from_iter(raw.alphabet.as_deref().unwrap_or(LETTERS_AND_DIGITS).bytes());
        if alphabet.len() < 2 || !alphabet.iter().all(u8::is_ascii_graphic) {
            return Err("its alphabet must have at least two characters, all of them visible ASCII".into());
        }
        let alphabet = alphabet.into_iter().collect();
        Ok(Self {
            name: raw.name,
            length: raw.length as usize,
            alphabet,
            keep_after_parent: raw.keep_after_parent,
            rsa_bits,
        })
    }

    /// Whether [`Recipe::draw`] may take seconds.
    pub fn is_slow(&self) -> bool {
        self.rsa_bits.is_some()
    }

    /// Bytes that would make some characters likelier than others are passed over.
    pub fn draw(&self, mut random: impl Iterator<Item = u8>, now: Timestamp) -> String {
        if let Some(bits) = self.rsa_bits {
            return keys::rsa(bits, std::array::from_fn(|_| random.next().unwrap_or_default()), now);
        }
        let size = self.alphabet.len();
        let fair = random.map(usize::from).filter(|byte| *byte < 256 - 256 % size);
        fair.map(|byte| char::from(self.alphabet[byte % size])).take(self.length).collect()
    }

    /// A value of the right shape that is the same every time, for when nothing is written.
    pub fn stand_in(&self) -> String {
        if let Some(bits) = self.rsa_bits {
            return keys::stand_in(bits);
        }
        let block =
            |number: u32| ring::digest::digest(&ring::digest::SHA256, format!("{number} {}", self.name).as_bytes());
        self.draw((0..).flat_map(|number| block(number).as_ref().to_vec()), Timestamp::UNIX_EPOCH)
    }
}

pub fn address(parent: &Name, plugin: &str) -> Address {
    let stem = match parent.name.as_str() {
        long if long.len() > 180 => {
            format!("{}-{}", long[..160].trim_end_matches(['.', '-']), Digest::of(long).short())
        }
        name => name.into(),
    };
    Address { kind: Kind::SECRET, name: Name::new(&parent.namespace, &format!("{stem}-{plugin}-generated")) }
}

pub fn values_in(secret: &Object) -> Values {
    let decode = |value| String::from_utf8(BASE64_STANDARD.decode(json::text(value)).ok()?).ok();
    json::members(&secret.part("data")).filter_map(|(name, value)| Some((name.clone(), decode(value)?))).collect()
}

/// What a parent's generated secrets are, and what must be written before they are used.
#[derive(Debug)]
pub struct Settlement {
    /// Those that were asked for.
    pub values: Values,
    pub secret: Option<Child>,
    /// A new value for the parent's annotation [`names::GENERATED`].
    pub mark: Option<String>,
}

/// No value is ever dropped or replaced, since a rollback may ask for it again.
pub fn settle(
    recipes: &[Recipe],
    (parent, stored): (&Object, Option<&Object>),
    (description, rules): (&Description, &Rules),
    mut draw: impl FnMut(&Recipe) -> String,
) -> Result<Settlement, Problem> {
    let address = address(&parent.name, &rules.plugin);
    let mut all = stored.map(values_in).unwrap_or_default();
    // The mark names its Secret, so that a copy of the parent under another name isn't bound by it.
    let prefix = format!("{}:", address.name.name);
    let marked = parent.annotation(names::GENERATED).and_then(|mark| mark.strip_prefix(&prefix));
    let mut made: BTreeSet<_> = marked.into_iter().flat_map(|names| names.split(',')).collect();
    let (had, were_made) = (all.len(), made.len());
    for recipe in recipes {
        if !made.insert(&recipe.name) && !all.contains_key(&recipe.name) {
            let message = format!(
                "the generated secret `{}` is missing from {address}. Restore it, or have a new one made by removing \
                 the annotation {}",
                recipe.name,
                names::GENERATED
            );
            return Err(Problem::new(Reason::SecretLost, message));
        }
        all.entry(recipe.name.clone()).or_insert_with(|| draw(recipe));
    }

    let kept = stored.map(Keep::of);
    let keep = Keep {
        when_omitted: true,
        until_finalized: description.finalizes,
        after_parent: recipes.iter().any(|recipe| recipe.keep_after_parent)
            || kept.is_some_and(|keep| keep.after_parent),
    };
    let is_held = stored.is_some_and(|stored| stored.is_child_of(parent, &description.crd.kind) && !stored.deleting);
    let secret = (all.len() > had || kept != Some(keep) || !is_held).then(|| {
        let data: Values = all.iter().map(|(name, value)| (name.clone(), BASE64_STANDARD.encode(value))).collect();
        let object =
            json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": address.name.name }, "data": data });
        let mut child =
            Child { key: KEY.into(), address, object, after: Vec::new(), leave: Vec::new(), keep, recreate: false };
        child.stamp(&parent.name, description, rules);
        child
    });
    let mark = (made.len() > were_made).then(|| prefix + &Vec::from_iter(made).join(","));
    all.retain(|name, _| recipes.iter().any(|recipe| recipe.name == *name));
    Ok(Settlement { values: all, secret, mark })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures;

    fn recipe(name: &str, alphabet: Option<&str>) -> Result<Recipe, String> {
        let alphabet = alphabet.map(String::from);
        Recipe::check(contract::SecretRequest {
            name: name.into(),
            length: 256,
            alphabet,
            keep_after_parent: true,
            options: None,
        })
    }

    fn settled(names: &[&str], mark: &str, stored: Option<&Object>) -> Result<Settlement, Problem> {
        let recipes: Vec<_> = names.iter().map(|name| recipe(name, None).unwrap()).collect();
        let parent =
            json!({ "metadata": { "name": "w", "namespace": "shop", "annotations": { names::GENERATED: mark } } });
        let parent = Object::parse(&fixtures::parent_kind(), &parent.to_string()).unwrap();
        let description = Description::check(fixtures::raw_description(true, &[])).unwrap();
        settle(&recipes, (&parent, stored), (&description, &fixtures::rules()), |_| format!("{}", names.len()))
    }

    #[test]
    fn a_value_is_made_once_and_outlasts_a_revision_that_does_not_ask_for_it() {
        let store = |settled: &Settlement| {
            Object::parse(&Kind::SECRET, &settled.secret.as_ref().unwrap().object.to_string()).unwrap()
        };
        let first = settled(&["a"], "", None).unwrap();
        let (mark, stored) = (first.mark.clone().unwrap(), store(&first));
        let again = settled(&["a"], &mark, Some(&stored)).unwrap();
        assert!(again.values == first.values && again.secret.is_none() && again.mark.is_none());

        let other = settled(&["b", "c"], &mark, Some(&stored)).unwrap();
        assert_eq!(json!(values_in(&store(&other))), json!({ "a": "1", "b": "2", "c": "2" }));
        assert_eq!((other.values.len(), other.mark.unwrap().as_str()), (2, "w-widgets-generated:a,b,c"));
    }

    #[test]
    fn a_lost_value_is_not_made_again_but_a_copied_parent_gets_its_own() {
        assert_eq!(settled(&["a"], "w-widgets-generated:a", None).unwrap_err().reason, Reason::SecretLost);
        assert!(settled(&["a"], "original-widgets-generated:a", None).is_ok());
    }

    #[test]
    fn every_character_is_as_likely_as_any_other() {
        let drawn = recipe("a", Some("abcab")).unwrap().draw(0..=255, Timestamp::UNIX_EPOCH);
        assert_eq!(['a', 'b', 'c'].map(|character| drawn.matches(character).count()), [85; 3]);
        assert!(recipe("a", Some("aa")).is_err() && recipe("a", Some("aé")).is_err());
    }
}
