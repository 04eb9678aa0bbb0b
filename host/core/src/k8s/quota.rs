//! What a quota's refusal says of the room that deleting an object would make.

use crate::k8s::{quantity::quantity, rejection::ApiError};

/// For each resource that is exceeded: its name, and how much is requested, used and allowed.
fn exceeded(error: &ApiError) -> Option<Vec<(String, [f64; 3])>> {
    let message = error.is_admissions().then(|| error.to_string())?;
    let (_, rest) = message.split_once("exceeded quota")?.1.split_once(", requested: ")?;
    let (requested, rest) = rest.split_once(", used: ")?;
    let (used, limited) = rest.split_once(", limited: ")?;
    let amount = |list: &str, name: &str| {
        quantity(&list.split(',').find_map(|one| one.strip_prefix(name)?.strip_prefix('='))?.into())
    };
    let names = requested.split(',').filter_map(|one| Some(one.split_once('=')?.0));
    names
        .map(|name| Some((name.into(), [amount(requested, name)?, amount(used, name)?, amount(limited, name)?])))
        .collect()
}

/// Whether a quota refuses, and would have room if an object like the refused one went.
pub fn is_full(error: &ApiError) -> bool {
    exceeded(error)
        .is_some_and(|all| all.iter().all(|(_, [requested, used, limited])| requested <= used && used <= limited))
}

/// Whether that is only for the number of objects, which a replacement leaves as it is.
pub fn counts_out(error: &ApiError) -> bool {
    const COUNTED: [&str; 6] =
        ["configmaps", "persistentvolumeclaims", "pods", "replicationcontrollers", "secrets", "services"];
    let is_count = |(name, _): &(String, _)| name.starts_with("count/") || COUNTED.contains(&name.as_str());
    is_full(error) && exceeded(error).is_some_and(|all| all.iter().all(is_count))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::rejection::Rejection;

    #[test]
    fn only_a_quota_that_is_full_and_not_overdrawn_gains_from_a_deletion() {
        for (amounts, expected) in [
            ("count/jobs.batch=1, used: count/jobs.batch=1, limited: count/jobs.batch=1", (true, true)),
            ("configmaps=1, used: configmaps=3, limited: configmaps=0", (false, false)),
            ("pods=1,requests.cpu=500m, used: pods=2,requests.cpu=1, limited: pods=2,requests.cpu=1", (true, false)),
            ("requests.cpu=4, used: requests.cpu=1, limited: requests.cpu=2", (false, false)),
        ] {
            let message = format!("pods \"a\" is forbidden: exceeded quota: q, requested: {amounts}");
            let error = ApiError::Rejected(Rejection { code: 403, message, ..Rejection::default() });
            assert_eq!((is_full(&error), counts_out(&error)), expected, "{amounts}");
        }
    }
}
