//! Why something isn't Ready. Each reason is listed in docs/troubleshooting.md.

use std::fmt;

macro_rules! reasons {
    ($($name:ident),* $(,)?) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum Reason { $($name),* }

        impl Reason {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }
        }
    };
}

reasons![
    // On a parent.
    InvalidSpec,
    PluginError,
    PluginTrapped,
    InvalidOutput,
    ChildConflict,
    ChildRejected,
    ImmutableField,
    ChildTerminating,
    ChildPending,
    CatalogPending,
    FieldContested,
    FieldsAdded,
    SecretLost,
    // On either.
    Forbidden,
    ApiError,
    Paused,
    // On a Plugin.
    SourceUnavailable,
    Untrusted,
    InvalidComponent,
    InvalidConfig,
    InvalidDescription,
    UnknownKind,
    MissingRbac,
    CrdConflict,
    CrdRejected,
    IncompatibleCrd,
    LedgerUnreadable,
    AwaitingLedger,
    PreflightFailed,
    AwaitingApproval,
    RollingOut,
    RolloutPaused,
    RolloutHalted,
    RollingBack,
    RolledBack,
    Undone,
    Starting,
    Removing,
    WatchStale,
];

impl Reason {
    /// Whether time alone may mend it. The others need a person, which kstatus calls Stalled.
    pub fn is_transient(self) -> bool {
        matches!(
            self,
            Self::PluginError
                | Self::ChildTerminating
                | Self::ChildPending
                | Self::CatalogPending
                | Self::ApiError
                | Self::AwaitingApproval
                | Self::AwaitingLedger
                | Self::RollingOut
                | Self::RolloutPaused
                | Self::RollingBack
                | Self::Starting
                | Self::Removing
                | Self::WatchStale
        )
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    pub fn new(reason: Reason, message: impl fmt::Display) -> Self {
        Self { reason, message: message.to_string() }
    }
}

/// Shortens text to about `limit` bytes, on a character boundary.
pub fn truncate(text: &str, limit: usize) -> String {
    if text.len() <= limit { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(limit - 3)]) }
}

/// The first few of `total` things, as part of a message.
pub fn examples(things: impl Iterator<Item = String>, total: usize) -> String {
    let shown: Vec<_> = things.take(5).map(|thing| truncate(&thing, 400)).collect();
    match total.saturating_sub(shown.len()) {
        0 => shown.join("; "),
        more => format!("{}; and {more} more", shown.join("; ")),
    }
}
