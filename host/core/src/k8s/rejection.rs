//! What the API server means when it refuses a write. Its status codes alone mislead.

use serde::Deserialize;

use crate::{
    fault::{self, Fault},
    problem::{Problem, Reason, truncate},
};

/// The remedy for a role or a binding that goes beyond what its plugin may hand on.
pub const DELEGATE: &str = "To allow that, add it to the plugin's `delegates`, and run `operon install` again";

#[derive(Debug, Clone, thiserror::Error)]
pub enum ApiError {
    #[error(transparent)]
    Rejected(Rejection),
    #[error("no answer from the API server: {0}")]
    Unreachable(String),
    #[error("the API server's answer is unreadable: {0}")]
    Unreadable(String),
    #[error("this host may not write now")]
    Withheld,
}

impl ApiError {
    pub fn meaning(&self) -> Meaning {
        match self {
            Self::Rejected(rejection) => rejection.meaning(),
            _ => Meaning::Unavailable,
        }
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Rejected(Rejection { code: 404, .. }))
    }

    pub fn is_namespace_terminating(&self) -> bool {
        matches!(self, Self::Rejected(Rejection { code: 403, message, .. }) if message.contains("is being terminated"))
    }

    /// Whether RBAC says no, and not a quota or an admission policy. Only the server's wording tells them apart.
    pub fn is_lack_of_rights(&self) -> bool {
        matches!(self, Self::Rejected(Rejection { code: 403, message, .. }) if message.contains(" User \""))
    }

    /// Whether a quota, a webhook, a policy or another of admission's checks says no. Those look at other objects too.
    pub fn is_admissions(&self) -> bool {
        let Self::Rejected(Rejection { code, message, .. }) = self else { return false };
        (*code == 403 && !self.is_lack_of_rights())
            || ["admission webhook \"", "ValidatingAdmissionPolicy '"].iter().any(|words| message.contains(words))
    }

    /// The fields that a refusal names.
    pub fn causes(&self) -> &[Cause] {
        if let Self::Rejected(rejection) = self { &rejection.details.causes } else { &[] }
    }

    /// The answer to a write whose preconditions don't hold.
    pub fn conflict(message: impl Into<String>) -> Self {
        Self::Rejected(Rejection { code: 409, message: message.into(), ..Rejection::default() })
    }

    /// The answer to an object with these faults.
    pub fn invalid(faults: &[Fault]) -> Self {
        let cause = |fault: &Fault| Cause { field: fault.field.clone(), message: fault.message.clone() };
        let details = Details { causes: faults.iter().map(cause).collect(), ..Details::default() };
        Self::Rejected(Rejection { code: 422, message: fault::listed(faults), details, ..Rejection::default() })
    }

    /// The error as a condition tells it. `doing` completes "can't …".
    pub fn problem(&self, doing: &str) -> Problem {
        if let Self::Rejected(Rejection { code: 403, message, .. }) = self
            && let Some((_, rights)) = message.split_once("attempting to grant RBAC permissions not currently held:")
        {
            let rights = truncate(&Vec::from_iter(rights.split_whitespace()).join(" "), 300);
            let message = format!("can't {doing}, which hands on rights that the plugin lacks: {rights}. {DELEGATE}");
            return Problem::new(Reason::MissingRbac, message);
        }
        let reason = if self.meaning() == Meaning::Forbidden { Reason::Forbidden } else { Reason::ApiError };
        Problem::new(reason, format!("can't {doing}: {self}"))
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

pub type ApiResult<T> = Result<T, ApiError>;

/// The `Status` that the API server answers with.
#[derive(Debug, Clone, Default, Deserialize, thiserror::Error)]
#[serde(default)]
#[error("{message}")]
pub struct Rejection {
    pub code: u16,
    pub reason: String,
    pub message: String,
    pub details: Details,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Details {
    pub causes: Vec<Cause>,
    pub retry_after_seconds: u64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct Cause {
    pub field: String,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    /// The object isn't as we saw it. Look again.
    Stale,
    /// The only fault is a change to fields that can't change, and the server says so in one of its usual wordings.
    Immutable,
    /// The object that we sent is wrong.
    Invalid,
    /// The owner's CRD is too new for the server to check `blockOwnerDeletion`.
    OwnerKindUnknown,
    /// RBAC or an admission policy says no.
    Forbidden,
    Throttled,
    /// The server, or something behind it, is in trouble.
    Unavailable,
}

/// The server answers 500 to these faults in what it was sent.
const OUR_FAULT: [&str; 4] = [
    // An unknown field, a wrong type or a duplicate list key.
    "failed to create typed patch object",
    // A malformed quantity, time or base64.
    "unable to convert unstructured object",
    "request is too large",
    "message larger than max",
];

impl Rejection {
    pub fn meaning(&self) -> Meaning {
        let causes = &self.details.causes;
        match self.code {
            409 => Meaning::Stale,
            422 if causes.iter().any(|cause| cause.field == "metadata.uid") => Meaning::Stale,
            422 if !causes.is_empty() && causes.iter().all(Cause::is_immutable) => Meaning::Immutable,
            403 if self.message.contains("cannot find RESTMapping") => Meaning::OwnerKindUnknown,
            403 => Meaning::Forbidden,
            429 => Meaning::Throttled,
            400 | 413 | 422 => Meaning::Invalid,
            500 if OUR_FAULT.iter().any(|words| self.message.contains(words)) => Meaning::Invalid,
            _ => Meaning::Unavailable,
        }
    }
}

impl Cause {
    fn is_immutable(&self) -> bool {
        const WORDINGS: [&str; 5] = [
            "field is immutable",
            "may not change once set",
            "spec is immutable after creation",
            "updates to statefulset spec for fields other than",
            "cannot change roleRef",
        ];
        // The message quotes the rejected value, which must not be able to pass for the verdict that follows it.
        let verdict = self.message.rsplit(['"', '}']).next().unwrap_or_default();
        let verdict = if self.message.starts_with("Forbidden: ") { &self.message } else { verdict };
        // A policy's refusal names no field, whatever its author has it say.
        !self.field.is_empty() && WORDINGS.iter().any(|wording| verdict.contains(wording))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn invalid(causes: &[(&str, &str)]) -> Meaning {
        let causes = causes.iter().map(|(field, message)| Cause { field: (*field).into(), message: (*message).into() });
        Rejection {
            code: 422,
            details: Details { causes: causes.collect(), ..Details::default() },
            ..Rejection::default()
        }
        .meaning()
    }

    #[test]
    fn only_a_422_about_nothing_but_immutable_fields_allows_recreation() {
        let selector = ("spec.selector", r#"Invalid value: {"matchLabels":{"a":"b"}}: field is immutable"#);
        assert_eq!(invalid(&[selector]), Meaning::Immutable);
        assert_eq!(invalid(&[selector, ("spec.replicas", "Invalid value: -1: must be at least 0")]), Meaning::Invalid);
        assert_eq!(invalid(&[("metadata.uid", r#"Invalid value: "u": field is immutable"#)]), Meaning::Stale);
        assert_eq!(
            invalid(&[("metadata.labels", r#"Invalid value: "field is immutable": not a label"#)]),
            Meaning::Invalid
        );
        assert_eq!(
            invalid(&[("", "ValidatingAdmissionPolicy 'p' denied request: field is immutable")]),
            Meaning::Invalid
        );
        assert_eq!(invalid(&[]), Meaning::Invalid);
    }
}
