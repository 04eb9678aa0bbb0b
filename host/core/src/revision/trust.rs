//! Whether code is signed by a trusted key, in the forms that cosign signs with a key pair.

use base64::{Engine, prelude::BASE64_STANDARD};
use ring::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    digest::Digest,
    json::{items, text},
};

/// How the DER of every P-256 public key starts. The point follows.
const P256_HEADER: &[u8] =
    b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07\x03\x42\x00";
const STATEMENT: &str = "application/vnd.in-toto+json";
/// A statement with any other predicate is an attestation, which may well say that the code is bad.
const SIGNING_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";

#[derive(Debug, Clone, PartialEq)]
pub struct Key(Vec<u8>);

impl Key {
    /// Reads every key in PEM text.
    pub fn read_all(text: &str) -> Result<Vec<Self>, &'static str> {
        let blocks = pem::parse_many(text).map_err(|_| "a key in it isn't base64")?;
        let read = |block: &pem::Pem| {
            let point = block.contents().strip_prefix(P256_HEADER);
            Ok(Self(point.ok_or("a key in it isn't ECDSA P-256, which `cosign generate-key-pair` makes")?.into()))
        };
        let keys: Vec<_> =
            blocks.iter().filter(|block| block.tag() == "PUBLIC KEY").map(read).collect::<Result<_, &str>>()?;
        if keys.is_empty() { Err("it has no PUBLIC KEY block") } else { Ok(keys) }
    }

    fn signed(&self, message: &[u8], signature: &str) -> bool {
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &self.0);
        BASE64_STANDARD.decode(signature.trim()).is_ok_and(|signature| key.verify(message, &signature).is_ok())
    }
}

/// Why code might be trusted. It is kept with a revision, so that it can be checked again with no registry.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Proof {
    /// A host found the code in its own binary.
    Builtin,
    /// From `cosign sign-blob`: a signature of the component itself.
    Blob { signature: String },
    /// From `cosign sign`: a signature of a claim that names a manifest, which names the component.
    Image { manifest: String, claim: String, signature: String },
}

impl Proof {
    /// The signature in what `cosign sign-blob` writes: a bundle of either format, or the signature alone.
    pub fn blob_signature(file: &str) -> Option<String> {
        let bundle: Value = serde_json::from_str(file).unwrap_or_default();
        let inside = bundle["messageSignature"]["signature"].as_str().or(bundle["base64Signature"].as_str());
        let signature = inside.unwrap_or(file).trim();
        BASE64_STANDARD
            .decode(signature)
            .is_ok_and(|der| der.first() == Some(&0x30) && der.len() < 128)
            .then(|| signature.into())
    }

    /// The proofs in a Sigstore bundle that a registry holds for this manifest.
    pub fn of_bundle(manifest: &str, bundle: &Value) -> Vec<Self> {
        let envelope = &bundle["dsseEnvelope"];
        let claim =
            BASE64_STANDARD.decode(text(&envelope["payload"])).ok().and_then(|claim| String::from_utf8(claim).ok());
        let proof = |signature: &Value| {
            Some(Self::Image {
                manifest: manifest.into(),
                claim: claim.clone()?,
                signature: text(&signature["sig"]).into(),
            })
        };
        items(&envelope["signatures"]).iter().filter_map(proof).collect()
    }

    pub fn holds(&self, component: &[u8], keys: &[Key]) -> bool {
        let is_signed = |message: &[u8], signature: &str| keys.iter().any(|key| key.signed(message, signature));
        match self {
            Self::Builtin => true,
            Self::Blob { signature } => is_signed(component, signature),
            Self::Image { manifest, claim, signature } => {
                let [layers, parsed] =
                    [manifest, claim].map(|json| serde_json::from_str::<Value>(json).unwrap_or_default());
                let (code, manifest) = (Digest::of(component).to_string(), Digest::of(manifest));
                let in_statement = parsed["predicateType"] == SIGNING_PREDICATE
                    && items(&parsed["subject"]).iter().any(|subject| subject["digest"]["sha256"] == manifest.hex())
                    && is_signed(
                        format!("DSSEv1 {} {STATEMENT} {} {claim}", STATEMENT.len(), claim.len()).as_bytes(),
                        signature,
                    );
                let in_payload = || {
                    parsed["critical"]["image"]["docker-manifest-digest"] == manifest.to_string()
                        && is_signed(claim.as_bytes(), signature)
                };
                items(&layers["layers"]).iter().any(|layer| layer["digest"] == code) && (in_statement || in_payload())
            }
        }
    }
}

/// With no keys, any code is trusted.
pub fn is_trusted(component: &[u8], proofs: &[Proof], keys: &[Key]) -> bool {
    keys.is_empty() || proofs.iter().any(|proof| proof.holds(component, keys))
}

#[cfg(test)]
mod tests {
    use ring::{
        rand::SystemRandom,
        signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair},
    };
    use serde_json::json;

    use super::*;

    #[test]
    fn every_link_from_the_key_to_the_component_must_hold() {
        let random = SystemRandom::new();
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &random).unwrap();
        let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, pkcs8.as_ref(), &random).unwrap();
        let keys = [Key(pair.public_key().as_ref().into())];
        let manifest_of = |component: &str| json!({ "layers": [{ "digest": Digest::of(component) }] }).to_string();
        let proof = |manifest: String, signed_manifest: String, predicate: &str| {
            let claim = json!({ "predicateType": predicate, "subject": [{ "digest": { "sha256": Digest::of(signed_manifest).hex() } }] }).to_string();
            let signature =
                pair.sign(&random, format!("DSSEv1 28 {STATEMENT} {} {claim}", claim.len()).as_bytes()).unwrap();
            Proof::Image { manifest, claim, signature: BASE64_STANDARD.encode(signature) }
        };
        let good = proof(manifest_of("good"), manifest_of("good"), SIGNING_PREDICATE);
        assert!(good.holds(b"good", &keys));
        assert!(!good.holds(b"evil", &keys) && !good.holds(b"good", &[Key(vec![4; 65])]));
        assert!(!proof(manifest_of("evil"), manifest_of("good"), SIGNING_PREDICATE).holds(b"evil", &keys));
        assert!(
            !proof(manifest_of("good"), manifest_of("good"), "https://cosign.sigstore.dev/attestation/vuln/v1")
                .holds(b"good", &keys)
        );
    }
}
