//! The `format` and `pattern` of a string, as the API server reads them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;

/// A format that isn't known here admits anything, as one that the API server doesn't know does.
pub fn fits(format: &str, text: &str) -> bool {
    let matches = |pattern: &str| Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text));
    match format.replace('-', "").as_str() {
        "date" => text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok(),
        "datetime" => {
            matches(r"^.{10}[Tt][0-9:]{8}(\.[0-9]+)?([Zz]|[-+][0-9:]{5})$") && text.parse::<jiff::Timestamp>().is_ok()
        }
        "duration" => text == "0" || matches(r"(?i)[0-9]+ *(ns|us|µs|ms|s|m|h|d|w|nano|micro|milli)"),
        "uuid" => matches("(?i)^[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$"),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => text.split_once('/').is_some_and(|(address, bits)| {
            let most = address.parse::<IpAddr>().map(|address| if address.is_ipv4() { 32 } else { 128 });
            bits.parse::<u8>().ok().zip(most.ok()).is_some_and(|(bits, most)| bits <= most)
        }),
        "mac" => matches("(?i)^([0-9a-f]{2}[:-]){5}([0-9a-f]{2}[:-][0-9a-f]{2}[:-])?[0-9a-f]{2}$"),
        "email" => matches(r"^([^<>]*<)?[^@ <>]+@[^@ <>]+>?$"),
        "hostname" => {
            text.len() <= 255
                && matches(
                    r"^([\pL0-9]([-\pL0-9]{0,61}[\pL0-9])?)((\.[\pL0-9]([-\pL0-9]{0,61}[\pL0-9])?)*\.\pL{2,63})?$",
                )
        }
        "uri" => matches(r"^([a-zA-Z][-+.a-zA-Z0-9]*:|/)"),
        "byte" => BASE64_STANDARD.decode(text).is_ok(),
        _ => true,
    }
}

/// In Go, `\d`, `\s`, `\w` and `\b` are ASCII only, and a brace that starts no repetition is literal.
pub fn go_regex(pattern: &str) -> Result<Regex, regex::Error> {
    let (mut translated, mut rest) = (String::new(), pattern.chars());
    while let Some(character) = rest.next() {
        let is_literal_brace = character == '{' && !rest.as_str().starts_with(|next: char| next.is_ascii_digit());
        match (character, if character == '\\' { rest.next() } else { None }) {
            (_, Some('d')) => translated.push_str("[0-9]"),
            (_, Some('D')) => translated.push_str("[^0-9]"),
            (_, Some('s')) => translated.push_str(r"[\t\n\f\r ]"),
            (_, Some('S')) => translated.push_str(r"[^\t\n\f\r ]"),
            (_, Some('w')) => translated.push_str("[0-9A-Za-z_]"),
            (_, Some('W')) => translated.push_str("[^0-9A-Za-z_]"),
            (_, Some('b')) => translated.push_str(r"(?-u:\b)"),
            (_, Some(literal @ ('<' | '>'))) => translated.push(literal),
            (_, Some(escaped)) => translated.extend(['\\', escaped]),
            _ if is_literal_brace && ![r"\p", r"\P", r"\x"].iter().any(|class| translated.ends_with(class)) => {
                translated.push_str(r"\{")
            }
            _ => translated.push(character),
        }
    }
    Regex::new(&translated)
}
