//! Text in a container's `env`, `command` and `args`.

/// The kubelet expands `$(NAME)` and turns `$$` into `$`. Doubling those dollars gives the app the text as written.
pub fn unexpanded(value: &str) -> String {
    let mut escaped = String::with_capacity(value.len());
    for (at, character) in value.char_indices() {
        if character == '$' && value[at + 1..].starts_with(['$', '(']) {
            escaped.push('$');
        }
        escaped.push(character);
    }
    escaped
}
