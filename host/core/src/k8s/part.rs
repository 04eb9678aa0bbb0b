//! The part that each kind plays among a parent's children.

use crate::k8s::kind::Kind;

/// In the order in which children are written: each may depend on those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// What others are stored in or under.
    Ground,
    /// What others name as their class.
    Class,
    /// It holds for whatever is made after it.
    Limit,
    Account,
    Config,
    Binding,
    Storage,
    Service,
    /// Another operator's kind, or one that nothing is known to depend on.
    Other,
    Workload,
    /// It leads traffic to workloads.
    Route,
    /// It rules over workloads or requests, and may need the workloads to be there.
    Governor,
}

impl Part {
    pub fn of(kind: &Kind) -> Self {
        match (kind.group(), &*kind.name) {
            ("", "Namespace") | ("apiextensions.k8s.io", _) => Self::Ground,
            ("scheduling.k8s.io" | "node.k8s.io" | "storage.k8s.io", _) | ("networking.k8s.io", "IngressClass") => {
                Self::Class
            }
            ("", "ResourceQuota" | "LimitRange") | ("networking.k8s.io", "NetworkPolicy") => Self::Limit,
            ("", "ServiceAccount") | ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => Self::Account,
            ("", "ConfigMap" | "Secret") => Self::Config,
            ("rbac.authorization.k8s.io", _) => Self::Binding,
            ("", "PersistentVolume" | "PersistentVolumeClaim") | ("resource.k8s.io", _) => Self::Storage,
            ("", "Service") => Self::Service,
            ("", "Pod" | "ReplicationController")
            | ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
            | ("batch", _) => Self::Workload,
            ("networking.k8s.io", "Ingress") | ("gateway.networking.k8s.io", _) => Self::Route,
            ("autoscaling" | "policy" | "admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Governor,
            _ => Self::Other,
        }
    }

    /// Whether writing such a child can end admission's refusal of another, and leaves running pods as they are.
    pub fn may_mend(self, is_new: bool) -> bool {
        match self {
            Self::Ground | Self::Class | Self::Limit | Self::Account | Self::Binding => true,
            Self::Config | Self::Storage | Self::Other => is_new,
            _ => false,
        }
    }

    /// Whether pods that are on their way out may still need it.
    pub fn feeds_pods(self) -> bool {
        matches!(self, Self::Class | Self::Account | Self::Config | Self::Binding | Self::Storage)
    }

    /// Whether its being there can keep another child from becoming ready.
    pub fn restricts(self) -> bool {
        matches!(self, Self::Limit | Self::Governor)
    }
}
