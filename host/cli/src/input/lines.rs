//! Which line each field of a file is on. That is worked out only when a message needs it.

use std::{cell::OnceCell, collections::HashMap};

use serde_json::value::RawValue;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

/// For each field's path: its line, and the line on which its text starts.
type Lines = HashMap<String, (usize, usize)>;

pub struct Source {
    text: String,
    documents: OnceCell<Vec<Lines>>,
}

enum Open {
    List(String, usize),
    /// With the key that awaits its value.
    Map(String, Option<(String, usize)>),
}

impl Source {
    pub fn new(text: String) -> Self {
        Self { text, documents: OnceCell::new() }
    }

    /// The line of the field, or of the nearest one around it. With `inner`, the line of that line of its text.
    pub fn line(&self, document: usize, mut field: &str, inner: usize) -> Option<usize> {
        let lines = self.documents.get_or_init(|| self.index()).get(document)?;
        loop {
            match lines.get(field) {
                Some((line, text)) => return Some(if inner == 0 { *line } else { text + inner - 1 }),
                None if field.is_empty() => return None,
                None => field = &field[..field.rfind(['.', '[']).unwrap_or(0)],
            }
        }
    }

    fn index(&self) -> Vec<Lines> {
        // JSON values may follow one another with nothing between them, which YAML doesn't allow.
        let values = serde_json::Deserializer::from_str(&self.text).into_iter::<&RawValue>();
        let Ok(values) = values.collect::<Result<Vec<_>, _>>() else { return index(&self.text, 0) };
        let (mut documents, mut counted, mut line) = (Vec::new(), 0, 0);
        for value in values {
            let start = value.get().as_ptr().addr() - self.text.as_ptr().addr();
            line += self.text[counted..start].matches('\n').count();
            counted = start;
            documents.extend(index(value.get(), line));
        }
        documents
    }
}

fn index(text: &str, lines_before: usize) -> Vec<Lines> {
    let (mut documents, mut open): (Vec<Lines>, _) = Default::default();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let start = span.start.line() + lines_before;
        let scalar = match &event {
            Event::Scalar { value, style, .. } => Some((value.to_string(), matches!(style, ScalarStyle::Plain { .. }))),
            Event::Alias { .. } | Event::MappingStart { .. } | Event::SequenceStart { .. } => None,
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                Vec::pop(&mut open);
                continue;
            }
            _ => continue,
        };
        let (path, line) = match open.last_mut() {
            None if scalar.as_ref().is_some_and(|(text, is_plain)| {
                *is_plain && ["", "~", "null"].contains(&text.to_lowercase().as_str())
            }) =>
            {
                continue;
            }
            None => {
                documents.push(Lines::new());
                (String::new(), start)
            }
            Some(Open::List(path, count)) => {
                *count += 1;
                (format!("{path}[{}]", *count - 1), start)
            }
            Some(Open::Map(path, key)) => match key.take() {
                Some((key, line)) => (format!("{path}.{key}").trim_start_matches('.').into(), line),
                None => {
                    *key = Some((scalar.unwrap_or_default().0, start));
                    continue;
                }
            },
        };
        let is_block =
            matches!(&event, Event::Scalar { style: ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. }, .. });
        documents.last_mut().map(|lines| lines.insert(path.clone(), (line, if is_block { line + 1 } else { start })));
        match event {
            Event::MappingStart { .. } => open.push(Open::Map(path, None)),
            Event::SequenceStart { .. } => open.push(Open::List(path, 0)),
            _ => {}
        }
    }
    documents
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_in_its_own_document_or_else_what_holds_it() {
        let yaml = Source::new(
            "a: 1\n---\n# empty\n---\nspec:\n  list:\n  - x\n  - k.l: 1\n  text: |\n    one\n    two\n".into(),
        );
        let found = ["", "spec.list[1].k.l", "spec.list[0]", "spec.absent.inner"].map(|field| yaml.line(1, field, 0));
        assert_eq!(found, [5, 8, 7, 5].map(Some));
        assert_eq!(yaml.line(1, "spec.text", 2), Some(11));
        assert_eq!(Source::new("{\"a\": 1}\n{\n\"a\": 2}".into()).line(1, "a", 0), Some(3));
    }
}
