//! The few scalars that kubectl reads otherwise than the YAML library can be told to.

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::MAX_DEPTH;

/// Spells them so that both agree: `08` is the number 8, and a key such as `no` is `false`. No line moves.
pub fn respelt(text: &str) -> String {
    // For each map or list that is open: whether it is a map, and how many nodes it has had.
    let (mut respelt, mut copied, mut open) = (String::new(), 0, Vec::<(bool, usize)>::new());
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let is_node = matches!(
            event,
            Event::Scalar { .. } | Event::Alias { .. } | Event::MappingStart { .. } | Event::SequenceStart { .. }
        );
        let is_key = open.last_mut().filter(|_| is_node).is_some_and(|(is_map, nodes)| {
            *nodes += 1;
            *is_map && *nodes % 2 == 1
        });
        match event {
            Event::MappingStart { .. } | Event::SequenceStart { .. } if open.len() > MAX_DEPTH => break,
            Event::MappingStart { .. } => open.push((true, 0)),
            Event::SequenceStart { .. } => open.push((false, 0)),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => drop(open.pop()),
            Event::Scalar { value, style: ScalarStyle::Plain { .. }, tag: None, .. } => {
                if let Some((spelling, place)) = spelling(&value, is_key).zip(span.byte_range()) {
                    respelt.extend([&text[copied..place.start], spelling]);
                    copied = place.end;
                }
            }
            _ => {}
        }
    }
    respelt + &text[copied..]
}

fn spelling(plain: &str, is_key: bool) -> Option<&str> {
    match plain {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "True" | "TRUE" if is_key => Some("true"),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "False" | "FALSE" if is_key => Some("false"),
        _ if plain.starts_with('0')
            && plain.contains(['8', '9'])
            && plain.bytes().all(|byte| byte.is_ascii_digit()) =>
        {
            Some(plain.trim_start_matches('0'))
        }
        _ => None,
    }
}
