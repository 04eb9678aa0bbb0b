//! Bytes as ConfigMaps: compressed, in chunks, addressed by digest.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use serde_json::{Value, json};

use crate::{digest::Digest, json::text, k8s::object::Object};

/// On each chunk, with the value of [`label`].
pub const LABEL: &str = "operon.dev/blob";
/// `<stream>/<index>/<count>`. Two writers may compress one blob differently, so a chunk names its stream.
const CHUNK: &str = "operon.dev/chunk";
/// In base64 this fits the 256 KiB annotation that a client-side `kubectl apply` copies the object into.
const CHUNK_BYTES: usize = 180 << 10;

pub fn label(digest: &Digest) -> &str {
    &digest.hex()[..32]
}

pub fn config_maps(bytes: &[u8], namespace: &str) -> Vec<Value> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    let compressed = encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory can't fail");
    let (digest, stream) = (Digest::of(bytes), Digest::of(&compressed));
    let (stream, count) = (&stream.hex()[..6], compressed.len().div_ceil(CHUNK_BYTES));
    let config_map = |(index, chunk): (usize, &[u8])| {
        json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": format!("blob-{}-{stream}-{index}", digest.short()),
                "namespace": namespace,
                "labels": { LABEL: label(&digest) },
                "annotations": { CHUNK: format!("{stream}/{index}/{count}") },
            },
            "immutable": true,
            "binaryData": { "gzip": BASE64_STANDARD.encode(chunk) },
        })
    };
    compressed.chunks(CHUNK_BYTES).enumerate().map(config_map).collect()
}

/// The streams that have all of their chunks, each in order. Metadata is enough to tell.
pub fn complete_streams(chunks: &[Object]) -> Vec<Vec<&Object>> {
    let mut streams: BTreeMap<(&str, usize), BTreeMap<usize, &Object>> = BTreeMap::new();
    for chunk in chunks {
        if let [stream, index, count] = chunk.annotation(CHUNK).unwrap_or_default().split('/').collect::<Vec<_>>()[..]
            && let (Ok(index), Ok(count)) = (index.parse(), count.parse())
        {
            streams.entry((stream, count)).or_default().insert(index, chunk);
        }
    }
    let complete = streams.into_iter().filter(|((_, count), chunks)| chunks.len() == *count);
    complete.map(|(_, chunks)| chunks.into_values().collect()).collect()
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("isn't stored in the cluster, or not all of it")]
    Missing,
    #[error("is stored with other content than its digest stands for")]
    Corrupt,
    #[error("is larger than its limit")]
    TooLarge,
}

pub fn assemble(digest: &Digest, chunks: &[Object], limit: usize) -> Result<Vec<u8>, Error> {
    unpack(chunks, limit, |found| found == digest)
}

/// The bytes of chunks that are known only by their label.
pub fn assemble_labelled(wanted: &str, chunks: &[Object], limit: usize) -> Result<Vec<u8>, Error> {
    unpack(chunks, limit, |found| label(found) == wanted)
}

fn unpack(chunks: &[Object], limit: usize, is_right: impl Fn(&Digest) -> bool) -> Result<Vec<u8>, Error> {
    let mut error = Error::Missing;
    for stream in complete_streams(chunks) {
        let decode =
            |chunk: &Object| BASE64_STANDARD.decode(text(&chunk.part("binaryData")["gzip"])).unwrap_or_default();
        let compressed = stream.into_iter().map(decode).collect::<Vec<_>>().concat();
        let mut bytes = Vec::new();
        let read = GzDecoder::new(compressed.as_slice()).take(limit as u64 + 1).read_to_end(&mut bytes);
        error = match read {
            Ok(length) if length > limit => Error::TooLarge,
            Ok(_) if is_right(&Digest::of(&bytes)) => return Ok(bytes),
            _ => Error::Corrupt,
        };
    }
    Err(error)
}

/// The value of a chunk's [`LABEL`].
pub fn label_of(chunk: &Object) -> String {
    text(&chunk.part("metadata")["labels"][LABEL]).into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::kind::Kind;

    #[test]
    fn bytes_come_back_only_whole_unchanged_and_within_the_limit() {
        let bytes: Vec<u8> =
            (0..12_000u32).flat_map(|n| Digest::of(n.to_le_bytes()).hex().as_bytes().to_vec()).collect();
        let stored = config_maps(&bytes, "operon-system");
        assert!(stored.len() > 1 && stored.iter().all(|chunk| chunk.to_string().len() < 250 << 10));
        let chunks: Vec<_> =
            stored.iter().rev().map(|chunk| Object::parse(&Kind::CONFIG_MAP, &chunk.to_string()).unwrap()).collect();
        let digest = Digest::of(&bytes);
        assert_eq!(assemble(&digest, &chunks[1..], usize::MAX >> 1), Err(Error::Missing));
        assert_eq!(assemble(&Digest::of("other"), &chunks, bytes.len()), Err(Error::Corrupt));
        assert_eq!(assemble(&digest, &chunks, bytes.len() - 1), Err(Error::TooLarge));
        assert_eq!(assemble(&digest, &chunks, bytes.len()), Ok(bytes));
    }
}
