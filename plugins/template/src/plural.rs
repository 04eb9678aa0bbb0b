//! A kind's plural. `operon new` is built from this file too, so it can use nothing else of this crate.

/// In lower case, and guessed by the rules of English.
pub fn plural(kind: &str) -> String {
    let kind = kind.to_ascii_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if ["s", "x", "z", "ch", "sh"].iter().any(|ending| kind.ends_with(ending)) => format!("{kind}es"),
        _ => format!("{kind}s"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn plurals_follow_english() {
        let plurals = ["NetworkPolicy", "Gateway", "Ingress", "Sandbox", "Site"].map(super::plural);
        assert_eq!(plurals, ["networkpolicies", "gateways", "ingresses", "sandboxes", "sites"]);
    }
}
