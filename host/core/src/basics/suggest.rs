//! What a misspelt name was meant to be.

/// "; did you mean `x`?", or nothing if no name is close.
pub fn hint<'a>(typo: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let distance = |name: &str| strsim::osa_distance(&typo.to_lowercase(), &name.to_lowercase());
    let closest = names.into_iter().map(|name| (distance(name), name)).min();
    let close = closest.filter(|(distance, _)| *distance <= (typo.len() / 3).clamp(1, 3));
    close.map(|(_, name)| format!("; did you mean `{name}`?")).unwrap_or_default()
}

/// Puts a message in serde's words, "unknown field `a`, expected one of `b`, `c`", in this module's.
pub fn improve(message: &str) -> String {
    let found = ["unknown field `", "unknown variant `"].iter().find_map(|words| message.split_once(words));
    let Some((typo, known)) = found.and_then(|(_, rest)| rest.split_once('`')) else { return message.into() };
    match hint(typo, known.split('`').skip(1).step_by(2)) {
        hint if hint.is_empty() => message.into(),
        hint => format!("{}{hint}", message.strip_suffix(known).unwrap_or(message)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_name_is_suggested() {
        assert_eq!(hint("imgae", ["port", "image"]), "; did you mean `image`?");
        assert_eq!(hint("healthpath", ["healthPath"]), "; did you mean `healthPath`?");
        assert_eq!(hint("volumes", ["port", "image"]), "");
        assert_eq!(
            improve("a: unknown field `evn`, expected `env` or `b`"),
            "a: unknown field `evn`; did you mean `env`?"
        );
    }
}
