//! Reads users' YAML and JSON. Every command reads them through here.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, anyhow, bail};
use operon_core::json::{self, items};
use serde_json::{Map, Value};

const MAX_TEXT: usize = 64 << 20;

pub fn label(path: &Path) -> String {
    if path == Path::new("-") { "stdin".into() } else { path.display().to_string() }
}

/// The content of a file, or of stdin for `-`.
pub fn bytes(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let read = || {
        let source: Box<dyn Read> =
            if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(limit as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().with_context(|| format!("can't read {}", label(path)))?;
    if bytes.len() > limit {
        bail!("{} is larger than {} MiB", label(path), limit >> 20);
    }
    Ok(bytes)
}

/// The Kubernetes objects in a file, with each `List` opened.
pub fn objects(path: &Path) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for (at, document) in documents(path)?.into_iter().enumerate() {
        let is_list = json::text(&document["kind"]).ends_with("List") && document["items"].is_array();
        for object in if is_list { items(&document["items"]) } else { std::slice::from_ref(&document) } {
            if json::text(&object["apiVersion"]).is_empty() || json::text(&object["kind"]).is_empty() {
                bail!(
                    "{}: document {} isn't a Kubernetes object: it needs an apiVersion and a kind",
                    label(path),
                    at + 1
                );
            }
            objects.push(object.clone());
        }
    }
    Ok(objects)
}

/// A plugin's config: one map, or an empty file.
pub fn config(path: &Path) -> Result<Map<String, Value>> {
    let mut documents = documents(path)?;
    // The API server drops them from a Plugin, and a revision is a digest of what is stored.
    documents.iter_mut().for_each(json::drop_nulls);
    match documents.as_mut_slice() {
        [] => Ok(Map::new()),
        [Value::Object(config)] => Ok(std::mem::take(config)),
        [_] => bail!("{}: a config must be a map of settings", label(path)),
        several => bail!("{}: a config is one document, and this has {}", label(path), several.len()),
    }
}

pub fn text(path: &Path) -> Result<String> {
    decode(&bytes(path, MAX_TEXT)?).with_context(|| label(path))
}

fn documents(path: &Path) -> Result<Vec<Value>> {
    parse(&text(path)?).with_context(|| label(path))
}

/// UTF-8, or UTF-16 with a byte order mark, as PowerShell writes.
fn decode(bytes: &[u8]) -> Result<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| match rest.as_chunks::<2>() {
        (pairs, []) => String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok(),
        _ => None,
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.into()).ok(),
    };
    text.filter(|text| !text.contains('\0'))
        .ok_or_else(|| anyhow!("it is neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8"))
}

/// Scalars mean what they mean to kubectl, which reads YAML 1.1.
fn parse(text: &str) -> Result<Vec<Value>> {
    let as_json = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Value>, _>>();
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        allow_numeric_underscores: true,
        with_snippet: false,
        budget: serde_saphyr::budget! { max_documents: 100_000, max_nodes: 5_000_000, max_events: 10_000_000 },
    };
    let mut documents = as_json.or_else(|_| serde_saphyr::from_multiple_with_options(text, options))?;
    documents.retain(|document| !document.is_null());
    Ok(documents)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_mean_what_they_mean_to_kubectl() {
        let read = parse("a: no\nb: 'no'\nc: 0644\nd: 1.10\ne: 1.2.3\nf: ~\n8080: x\n---\n# empty\n").unwrap();
        assert_eq!(read, [json!({ "a": false, "b": "no", "c": 420, "d": 1.1, "e": "1.2.3", "f": null, "8080": "x" })]);
    }

    #[test]
    fn a_byte_order_mark_names_the_encoding() {
        let utf16: Vec<u8> = "\u{feff}a: é".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!([decode(&utf16).unwrap(), decode("\u{feff}a: é".as_bytes()).unwrap()], ["a: é", "a: é"]);
        assert!(decode(b"a: \xe9").is_err());
    }

    #[test]
    fn printed_text_reads_back_as_the_same_text() {
        let texts = [
            "no", "y", "0644", "1e3", "1_000", "~", "", " a", "a: b", "# c", "l1\nl2\n", " l1\n\n", "\t", "\u{85}",
            "<<", "---", "\r\n",
        ];
        for text in texts {
            let value = json!({ "value": text, text: 1 });
            assert_eq!(parse(&crate::print::to_yaml(&value).unwrap()).unwrap(), [value], "{text:?}");
        }
    }
}
