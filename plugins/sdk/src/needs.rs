//! What `needs` returns.

use serde_json::{Value, json};

use crate::{Kind, bindings::exports::operon::plugin::dependencies as wit};

/// Further input that the host is to provide.
#[derive(Debug, Clone, PartialEq)]
pub struct Needs(pub(crate) wit::Requests);

/// Which objects of a kind.
#[derive(Debug, Clone)]
pub struct Selection {
    by: wit::Selection,
    namespace: Option<String>,
}

/// A random value that the host makes once for each parent.
#[derive(Debug, Clone)]
pub struct Secret(wit::SecretRequest);

impl Needs {
    pub fn new() -> Self {
        Self(wit::Requests { objects: Vec::new(), secrets: Vec::new(), options: None })
    }

    /// The objects arrive as [`Input::related`](crate::Input::related), and a change to them brings a reconcile.
    pub fn objects(mut self, key: &str, kind: Kind, Selection { by, namespace }: Selection) -> Self {
        let kind = kind.into_wit();
        self.0.objects.push(wit::ObjectRequest {
            key: key.into(),
            api_version: kind.api_version,
            kind: kind.name,
            namespace,
            selection: by,
            options: None,
        });
        self
    }

    /// The value arrives as [`Input::secret`](crate::Input::secret).
    pub fn secret(mut self, secret: Secret) -> Self {
        self.0.secrets.push(secret.0);
        self
    }

    /// As the option `needs` of an output has it.
    pub(crate) fn into_option(self) -> Value {
        let object = |request: wit::ObjectRequest| {
            let (way, text) = match request.selection {
                wit::Selection::Name(name) => ("name", name),
                wit::Selection::Labels(labels) => ("labels", labels),
            };
            let wit::ObjectRequest { key, api_version, kind, namespace, .. } = request;
            json!({ "key": key, "apiVersion": api_version, "kind": kind, "namespace": namespace, way: text })
        };
        let secret = |wit::SecretRequest { name, length, alphabet, keep_after_parent, options }| {
            let mut request =
                json!({ "name": name, "length": length, "alphabet": alphabet, "keepAfterParent": keep_after_parent });
            options
                .and_then(|options| serde_json::from_str(&options).ok())
                .iter()
                .for_each(|more| crate::patch(&mut request, more));
            request
        };
        let objects: Value = self.0.objects.into_iter().map(object).collect();
        json!({ "objects": objects, "secrets": self.0.secrets.into_iter().map(secret).collect::<Value>() })
    }
}

impl Default for Needs {
    fn default() -> Self {
        Self::new()
    }
}

impl Selection {
    pub fn name(name: &str) -> Self {
        Self { by: wit::Selection::Name(name.into()), namespace: None }
    }

    /// In the syntax of `kubectl get --selector`.
    pub fn labels(selector: &str) -> Self {
        Self { by: wit::Selection::Labels(selector.into()), namespace: None }
    }

    /// In place of the parent's. The Plugin has to grant it.
    pub fn in_namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }
}

impl Secret {
    /// Of ASCII letters and digits.
    pub fn new(name: &str, length: u32) -> Self {
        Self(wit::SecretRequest { name: name.into(), length, alphabet: None, keep_after_parent: false, options: None })
    }

    /// A private key of 2048, 3072 or 4096 bits, as PEM. A line before it says when it was made.
    pub fn rsa(name: &str, bits: u32) -> Self {
        Self(wit::SecretRequest { options: Some(json!({ "rsaBits": bits }).to_string()), ..Self::new(name, 32).0 })
    }

    pub fn alphabet(mut self, characters: &str) -> Self {
        self.0.alphabet = Some(characters.into());
        self
    }

    /// For data that is kept too. A new parent of the same name gets the same value.
    pub fn keep_after_parent(mut self) -> Self {
        self.0.keep_after_parent = true;
        self
    }
}
