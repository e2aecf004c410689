//! What someone probably meant, where YAML does not parse.

const HELM: [&str; 6] = [
    "{{-",
    "{{ .",
    "{{.Values",
    "{{ include",
    "{{ template",
    "{{ if",
];

/// `line` is where the parser gave up, which may be one before or after the mistake.
pub fn for_syntax(text: &str, line: Option<usize>) -> Option<String> {
    if HELM.iter().any(|mark| text.contains(mark)) {
        return Some(
            "this looks like an unrendered Helm template; use `command: [helm, template, CHART]`"
                .into(),
        );
    }
    let line = line?;
    let mut near = (1..)
        .zip(text.lines())
        .skip(line.saturating_sub(2))
        .take_while(|(number, _)| *number <= line + 1);
    near.find_map(|(number, text)| {
        let indent = &text[..text.len() - text.trim_start().len()];
        let value = text.split_once(": ").map_or("", |(_, value)| value.trim());
        if let Some(blank) = indent.chars().find(|&blank| blank != ' ') {
            let name = if blank == '\t' {
                "a tab".to_owned()
            } else {
                format!("U+{:04X}", u32::from(blank))
            };
            Some(format!(
                "line {number} is indented with {name}; use plain spaces"
            ))
        } else if text.contains(":\u{a0}") || text.contains("-\u{a0}") {
            Some(format!(
                "line {number} has a no-break space (U+00A0); use a plain one"
            ))
        } else if number != line {
            None
        } else if value.starts_with("{namespace}")
            || (value.contains(": ") && !value.starts_with(['{', '[', '"', '\'']))
        {
            Some("put the value in quotes".into())
        } else {
            None
        }
    })
}
