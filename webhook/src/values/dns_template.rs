//! Go templates for DNS names. Tenants write them, so their time and memory are bounded.

use std::{
    collections::BTreeMap,
    fmt::{self, Write},
    sync::Arc,
};

use gotmpl::{MissingKey, Template, TemplateError, Value};

/// For the template and for each text made from it. A DNS name has at most 253 bytes.
const LONGEST: usize = 2048;
const MOST_ITERATIONS: u64 = 64;
/// The built-in functions whose result can be longer than their arguments.
const GROWING: [&str; 6] = ["print", "printf", "println", "html", "js", "urlquery"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the template or its result is longer than {LONGEST} bytes")]
    TooLong,
    #[error("the template may not define other templates")]
    Defines,
    #[error("{0}")]
    Template(String),
}

pub fn expand(source: &str, fields: &[(&str, &str)]) -> Result<String, Error> {
    if source.len() > LONGEST {
        return Err(Error::TooLong);
    }
    // A template that cannot guess its own name cannot call itself.
    let name = format!("{:032x}", fastrand::u128(..));
    let failed =
        |error: TemplateError| Error::Template(error.to_string().replace(&name, "dnsName"));
    let template = GROWING
        .into_iter()
        .fold(Template::new(&name), |template, function| {
            template.func(function, move |args| bounded(function, args))
        })
        .missing_key(MissingKey::Error)
        .max_range_iters(MOST_ITERATIONS)
        .parse(source)
        .map_err(failed)?;
    if template.templates().iter().any(|defined| *defined != name) {
        return Err(Error::Defines);
    }
    let fields: BTreeMap<_, _> = fields
        .iter()
        .map(|&(key, value)| (key.into(), Value::String(value.into())))
        .collect();
    let mut output = Bounded::default();
    match template.execute_fmt(&mut output, &Value::Map(Arc::new(fields))) {
        Ok(()) => Ok(output.text),
        Err(_) if output.is_full => Err(Error::TooLong),
        Err(error) => Err(failed(error)),
    }
}

#[derive(Default)]
struct Bounded {
    text: String,
    is_full: bool,
}

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.is_full = self.text.len() + text.len() > LONGEST;
        if self.is_full {
            Err(fmt::Error)
        } else {
            self.text.write_str(text)
        }
    }
}

/// Calls a built-in function, and fails if its result is too long.
fn bounded(function: &str, args: &[Value]) -> gotmpl::Result<Value> {
    let too_long = || Err(TemplateError::Exec(Error::TooLong.to_string()));
    let mut joined = Bounded::default();
    // A width makes any text long.
    let is_wide = |format: &str| {
        let mut flags = format
            .split('%')
            .skip(1)
            .filter_map(|verb| verb.split(char::is_alphabetic).next());
        flags.any(|flags| flags.contains('*') || flags.matches(char::is_numeric).count() > 3)
    };
    if args.iter().any(|arg| write!(joined, "{arg}").is_err())
        || (function == "printf"
            && args
                .first()
                .is_some_and(|format| is_wide(&format.to_string())))
    {
        return too_long();
    }
    let operands =
        fmt::from_fn(|f| (0..args.len()).try_for_each(|index| write!(f, " (index . {index})")));
    let text = gotmpl::execute(
        &format!("{{{{{function}{operands}}}}}"),
        &Value::List(args.into()),
    )?;
    if text.len() > LONGEST {
        return too_long();
    }
    Ok(Value::String(text.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(source: &str) -> Result<String, String> {
        expand(source, &[("LBName", "a&b")]).map_err(|error| error.to_string())
    }

    #[test]
    fn expands_without_escaping() {
        assert_eq!(
            run(r#"{{.LBName}}.{{printf "%s-%03d" .LBName 7}}"#).unwrap(),
            "a&b.a&b-007"
        );
    }

    #[test]
    fn rejects_templates_that_would_exhaust_the_server() {
        for (source, cause) in [
            (
                r#"{{$x := "x"}}{{range 60}}{{$x = print $x $x}}{{end}}"#,
                "longer than 2048",
            ),
            (r#"{{printf "%999999d" 1}}"#, "longer than 2048"),
            (
                &format!("{{{{range 64}}}}{}{{{{end}}}}", "x".repeat(40)),
                "longer than 2048",
            ),
            (
                r#"{{define "a"}}{{template "a"}}{{end}}{{template "a"}}"#,
                "may not define",
            ),
            (r#"{{template "dnsName"}}"#, "dnsName"),
            ("{{range 1000000000}}{{end}}", "range"),
            (
                &format!("{{{{{}1{}}}}}", "(".repeat(1000), ")".repeat(1000)),
                "nest",
            ),
        ] {
            let error = run(source).unwrap_err();
            assert!(error.contains(cause), "{source}: {error}");
        }
    }
}
