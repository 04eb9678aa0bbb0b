//! What `needs` returns.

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
