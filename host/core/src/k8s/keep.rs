//! What a child outlasts. It is written on the child, so it holds when no render does.

use crate::k8s::{names, object::Object};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Keep {
    pub when_omitted: bool,
    pub until_finalized: bool,
    pub after_parent: bool,
}

const WORDS: [&str; 3] = ["when-omitted", "until-finalized", "after-parent"];

impl Keep {
    pub fn of(child: &Object) -> Self {
        Self::parse(child.annotation(names::KEEP).unwrap_or_default())
    }

    /// Reads a value of [`names::KEEP`].
    pub fn parse(said: &str) -> Self {
        let [when_omitted, until_finalized, after_parent] = WORDS.map(|word| said.split(',').any(|part| part == word));
        Self { when_omitted, until_finalized, after_parent }
    }

    /// The value of [`names::KEEP`], if the child needs one.
    pub fn annotation(self) -> Option<String> {
        let set = WORDS.into_iter().zip([self.when_omitted, self.until_finalized, self.after_parent]);
        Some(set.filter_map(|(word, is_set)| is_set.then_some(word)).collect::<Vec<_>>().join(","))
            .filter(|words| !words.is_empty())
    }

    /// The garbage collector waits for no finalizer in a foreground delete, so such a child has no owner reference.
    pub fn is_unowned(self) -> bool {
        self.until_finalized || self.after_parent
    }

    /// Whether the host deletes the child when it releases the parent.
    pub fn goes_with_release(self) -> bool {
        self.until_finalized && !self.after_parent
    }
}
