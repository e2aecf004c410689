//! Go templates for DNS names. Tenants write them, so their time and memory are bounded.

use std::{
    fmt::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use gotmpl::{MissingKey, Template, TemplateError, Value};

/// The bytes of a template, and of each text that is made from it. A DNS name has at most 253.
const LONGEST: usize = 2048;
const MOST_ITERATIONS: usize = 64;
/// A template's length times its iterations, which bounds what the interpreter does by itself.
const MOST_BYTES_RUN: usize = 16 << 10;
/// The built-in functions whose result can be longer than their operands.
const PRINTING_FUNCTIONS: [&str; 6] = ["print", "printf", "println", "html", "js", "urlquery"];
/// The calls of those functions and their operands, together.
const MOST_PRINTING_STEPS: usize = 256;
/// A call takes time for each byte that it prints, so this many count as one more step.
const BYTES_PER_STEP: usize = 64;
/// What messages call the template.
const FIELD: &str = "dnsName";

/// Why a template gives no name.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("the template or its result is longer than {LONGEST} bytes")]
    TooLong,
    #[error("the template takes more than {MOST_PRINTING_STEPS} printing calls and operands")]
    TooMuchWork,
    #[error("the template may not define other templates")]
    Defines,
    #[error("{0}")]
    Template(String),
}

/// Runs the template `source` over the named `fields`.
pub fn expand(source: &str, fields: &[(&str, &str)]) -> Result<String, Error> {
    if source.len() > LONGEST {
        return Err(Error::TooLong);
    }
    // A template that cannot guess its own name cannot call itself.
    let name = format!("{:032x}", fastrand::u128(..));
    let template = bounded_template(&name, source).map_err(|error| failure(&error, &name))?;
    if template.templates().iter().any(|defined| *defined != name) {
        return Err(Error::Defines);
    }

    // Each comparison costs a field's length. One that is cut here is too long to print either way.
    let fields = fields.iter().map(|&(key, value)| {
        let start = &value[..value.ceil_char_boundary(LONGEST + 1)];
        (key.into(), Value::String(start.into()))
    });
    let mut output = BoundedText::default();
    match template.execute_fmt(&mut output, &Value::Map(Arc::new(fields.collect()))) {
        Ok(()) => Ok(output.text),
        Err(_) if output.has_overflowed => Err(Error::TooLong),
        Err(error) => Err(failure(&error, &name)),
    }
}

fn failure(error: &TemplateError, template_name: &str) -> Error {
    Error::Template(error.to_string().replace(template_name, FIELD))
}

/// Parses a template whose loops and printing functions are limited.
fn bounded_template(name: &str, source: &str) -> gotmpl::Result<Template> {
    let iterations = MOST_ITERATIONS.min(MOST_BYTES_RUN / source.len().max(1));
    let mut template = Template::new(name)
        .missing_key(MissingKey::Error)
        .max_range_iters(iterations as u64);

    let steps_taken = Arc::new(AtomicUsize::new(0));
    for function in PRINTING_FUNCTIONS {
        let steps_taken = steps_taken.clone();
        template = template.func(function, move |operands| {
            let steps = 1 + operands.len();
            if steps_taken.fetch_add(steps, Ordering::Relaxed) + steps > MOST_PRINTING_STEPS {
                return Err(abort(&Error::TooMuchWork));
            }
            let text = call_bounded(function, operands)?;
            steps_taken.fetch_add(text.len() / BYTES_PER_STEP, Ordering::Relaxed);
            Ok(Value::String(text.into()))
        });
    }
    template.parse(source)
}

fn abort(error: &Error) -> TemplateError {
    TemplateError::Exec(error.to_string())
}

/// Calls a built-in function, and fails if its operands or its result are too long.
fn call_bounded(function: &str, operands: &[Value]) -> gotmpl::Result<String> {
    let mut joined = BoundedText::default();
    let operands_fit = operands
        .iter()
        .all(|operand| write!(joined, "{operand}").is_ok());
    if !operands_fit || (function == "printf" && asks_for_a_long_text(operands)) {
        return Err(abort(&Error::TooLong));
    }

    // gotmpl keeps its built-ins private, so they are reached through a template of one call.
    let indices: Vec<_> = (0..operands.len())
        .map(|index| format!("(index . {index})"))
        .collect();
    let call = ["{{", function, " ", &indices.join(" "), "}}"].concat();
    let text = gotmpl::execute(&call, &Value::List(operands.into()))?;
    if text.len() > LONGEST {
        return Err(abort(&Error::TooLong));
    }
    Ok(text)
}

/// Whether a call of `printf` has a width or a precision that is longer than any result may be.
fn asks_for_a_long_text(operands: &[Value]) -> bool {
    let Some((format, values)) = operands.split_first() else {
        return false;
    };
    // The two signs of `%%` begin no verb.
    let format = format.to_string().replace("%%", "");
    let verbs = format.split('%').skip(1);
    let mut flags_of_verbs = verbs.filter_map(|verb| verb.split(char::is_alphabetic).next());
    flags_of_verbs.any(|flags| {
        // A star takes its number from the operands.
        let has_large_star = flags.contains('*')
            && values
                .iter()
                .any(|value| has_large_number(&value.to_string()));
        has_large_star || has_large_number(flags)
    })
}

fn has_large_number(text: &str) -> bool {
    text.split(|letter: char| !letter.is_ascii_digit())
        .filter(|digits| !digits.is_empty())
        .any(|digits| !digits.parse().is_ok_and(|number: usize| number <= LONGEST))
}

/// A text that refuses to grow past [`LONGEST`].
#[derive(Default)]
struct BoundedText {
    text: String,
    has_overflowed: bool,
}

impl fmt::Write for BoundedText {
    fn write_str(&mut self, more: &str) -> fmt::Result {
        if self.text.len() + more.len() > LONGEST {
            self.has_overflowed = true;
            return Err(fmt::Error);
        }
        self.text.write_str(more)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(source: &str) -> Result<String, String> {
        expand(source, &[("LBName", "a&b")]).map_err(|error| error.to_string())
    }

    #[track_caller]
    fn assert_refused(source: &str, cause: &str) {
        let error = run(source).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }

    #[test]
    fn expands_without_escaping() {
        let source = r#"{{.LBName}}.{{printf "%s-%03d" .LBName 7}}"#;
        assert_eq!(run(source).unwrap(), "a&b.a&b-007");
    }

    #[test]
    fn takes_widths_and_precisions_as_go_does() {
        let padded = run(r#"{{printf "%20.20s" .LBName}}"#).unwrap();
        assert_eq!(padded, format!("{:>20}", "a&b"));
        assert_eq!(
            run(r#"{{printf "%%9999 %.1s" .LBName}}"#).unwrap(),
            "%9999 a"
        );
    }

    #[test]
    fn rejects_templates_that_would_exhaust_the_memory() {
        let too_long = "longer than 2048";
        assert_refused(
            r#"{{$x := "x"}}{{range 60}}{{$x = print $x $x}}{{end}}"#,
            too_long,
        );
        assert_refused(r#"{{printf "%999999d" 1}}"#, too_long);
        assert_refused(r#"{{printf "%*d" 99999 1}}"#, too_long);
        assert_refused(
            &["{{range 64}}", &"x".repeat(40), "{{end}}"].concat(),
            too_long,
        );
    }

    #[test]
    fn rejects_templates_that_would_exhaust_the_stack() {
        let recursive = r#"{{define "a"}}{{template "a"}}{{end}}{{template "a"}}"#;
        assert_refused(recursive, "may not define");
        assert_refused(r#"{{template "dnsName"}}"#, "dnsName");
        assert_refused(
            &["{{", &"(".repeat(1000), "1", &")".repeat(1000), "}}"].concat(),
            "nest",
        );
    }

    #[test]
    fn rejects_templates_that_would_take_long() {
        assert_refused("{{range 1000000000}}{{end}}", "range");
        let pipeline = ["{{range 64}}{{$x := 1", &"|js".repeat(600), "}}{{end}}"].concat();
        assert_refused(&pipeline, "more than 256 printing calls");
        let operands = ["{{$x := print", &" 1".repeat(900), "}}"].concat();
        assert_refused(&operands, "more than 256 printing calls");
        let wide = r#"{{range 10}}{{$x := printf "%.2000f" 1.0}}{{end}}"#;
        assert_refused(wide, "more than 256 printing calls");
        let long_loop = ["{{range 64}}{{$x := 1", &"|not".repeat(500), "}}{{end}}"].concat();
        assert_refused(&long_loop, "range");
    }
}
