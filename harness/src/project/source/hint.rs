//! What someone probably meant, where YAML does not parse.

/// What only a Helm template has.
const HELM_MARKS: [&str; 6] = [
    "{{-",
    "{{ .",
    "{{.Values",
    "{{ include",
    "{{ template",
    "{{ if",
];
/// YAML takes a value that starts like this for a map.
const PLACEHOLDER_STARTS: [&str; 3] = ["{namespace}", "{case:", "{step:"];

/// The help for a syntax error. `line` is where the parser gave up, which may be one before or
/// after the mistake.
pub fn for_syntax(text: &str, line: Option<usize>) -> Option<String> {
    if HELM_MARKS.iter().any(|mark| text.contains(mark)) {
        let help = "this looks like an unrendered Helm template; \
                    use `command: [helm, template, CHART]`";
        return Some(help.into());
    }
    if text.trim_start().starts_with("```") {
        return Some("remove the lines with ```, which belong to Markdown".into());
    }
    let line = line?;
    let first = line.saturating_sub(1).max(1);
    for (number, text) in (first..=line + 1).zip(text.lines().skip(first - 1)) {
        if let Some(oddity) = odd_blank(text) {
            return Some(format!("line {number} {oddity}"));
        }
        if number == line && needs_quotes(text) {
            return Some("put the value in quotes".into());
        }
    }
    None
}

/// Describes a blank that looks like a space, but is none to YAML.
fn odd_blank(line: &str) -> Option<String> {
    let mut indent = line
        .chars()
        .take_while(|character| character.is_whitespace());
    match indent.find(|&blank| blank != ' ') {
        Some('\t') => Some("is indented with a tab; use plain spaces".into()),
        Some(blank) => Some(format!(
            "is indented with U+{:04X}; use plain spaces",
            u32::from(blank)
        )),
        None if line.contains(":\u{a0}") || line.contains("-\u{a0}") => {
            Some("has a no-break space (U+00A0); use a plain one".into())
        }
        None => None,
    }
}

/// Whether the line's value is text that YAML reads as something else.
fn needs_quotes(line: &str) -> bool {
    let value = line.split_once(": ").map_or("", |(_, value)| value.trim());
    let is_plain = !value.starts_with(['{', '[', '"', '\'']);
    let is_placeholder = PLACEHOLDER_STARTS
        .iter()
        .any(|start| value.starts_with(start));
    is_placeholder || (is_plain && value.contains(": "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_likely_cause_is_named() {
        for (line, hint) in [
            ("name: {namespace}-a", "put the value in quotes"),
            ("name: spec.size: too big", "put the value in quotes"),
            (
                "name:\u{a0}a",
                "line 2 has a no-break space (U+00A0); use a plain one",
            ),
            (
                "\tname: a",
                "line 2 is indented with a tab; use plain spaces",
            ),
            (
                "\u{a0} name: a",
                "line 2 is indented with U+00A0; use plain spaces",
            ),
        ] {
            assert_eq!(for_syntax(&format!("a:\n{line}\n"), Some(2)).unwrap(), hint);
        }
        assert_eq!(for_syntax("a: [", Some(1)), None);
    }
}
