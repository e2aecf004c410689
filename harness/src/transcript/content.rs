//! Checks what an answer holds: `expect.object` and `expect.cel`.

use cel::{
    Context, ExecutionError, IdedExpr,
    common::ast::{Expr, LiteralValue},
};
use serde_json::{Value, json};

use super::{Record, Redactor};
use crate::{
    k8s::{matching, object::Fields, pointer::escape},
    project::scenario::{Expect, cel as language},
};

/// A failure shows this many characters of each value that its expression read.
const LONGEST_VALUE: usize = 400;
const WHOLE_LIST_HINT: &str = "\na list without keys is compared whole; \
                               for one item, use `cel: \"'ITEM' in object.PATH\"`";

/// The first way in which the answer's content is not as expected. `message` is that of the party
/// that decided.
pub fn unmet(
    record: &Record,
    expect: &Expect,
    message: &str,
    redactor: &Redactor,
) -> Option<String> {
    if let (Some(wanted), Some(stored)) = (&expect.object, &record.object) {
        let schema = expect.schema.as_deref().unwrap_or(&Value::Null);
        if let Some(mismatch) = matching::first_mismatch(wanted, stored, schema) {
            let (kind, pointer) = (stored.kind(), &mismatch.pointer);
            let wanted = shown(&redactor.part(kind, pointer, mismatch.wanted, &Value::Null));
            let actual = shown(&redactor.part(kind, pointer, mismatch.actual, mismatch.wanted));
            let hint = if is_part_of_list(mismatch.wanted, mismatch.actual) {
                WHOLE_LIST_HINT
            } else {
                ""
            };
            return Some(format!(
                "expected {pointer} to be {wanted}, but it is {actual}{hint}"
            ));
        }
    }
    if expect.cel.is_empty() {
        return None;
    }
    let variables = json!({
        "object": record.object,
        "message": message,
        "causes": causes(record),
        "warnings": record.warnings,
    });
    expect
        .cel
        .iter()
        .find_map(|expression| unmet_expression(expression, &variables, redactor))
}

/// Whether a list has all the wanted items and more, which the step's author may have meant.
fn is_part_of_list(wanted: &Value, actual: &Value) -> bool {
    match (wanted.as_array(), actual.as_array()) {
        (Some(wanted), Some(actual)) => {
            !wanted.is_empty() && wanted.iter().all(|item| actual.contains(item))
        }
        _ => false,
    }
}

/// The causes of every hook that denied, since the client hears only the fastest; or else those
/// that the API server gave. Each has all three fields, so that no expression needs `has`.
fn causes(record: &Record) -> Vec<Value> {
    let denials = record
        .decisions
        .iter()
        .filter(|decision| decision.is_denial());
    let mut causes: Vec<_> = denials
        .filter_map(|decision| decision.call())
        .flat_map(|call| call.response.items("/response/status/details/causes"))
        .collect();
    if causes.is_empty() {
        causes.extend(&record.causes);
    }
    causes.sort_by_key(|cause| (cause.text("/field"), cause.text("/message")));
    let whole = causes.into_iter().map(|cause| {
        json!({
            "field": cause.text("/field"),
            "reason": cause.text("/reason"),
            "message": cause.text("/message"),
        })
    });
    whole.collect()
}

fn unmet_expression(expression: &str, variables: &Value, redactor: &Redactor) -> Option<String> {
    let program = match language::compile(expression) {
        Ok(program) => program,
        Err(cause) => return Some(format!("`{expression}` is not valid CEL: {cause}")),
    };
    let verdict = match program.execute(&context(variables)) {
        Ok(cel::Value::Bool(true)) => return None,
        Ok(cel::Value::Bool(false)) => "it is false".to_owned(),
        Ok(_) => "it is no boolean".to_owned(),
        Err(error) => format!("it cannot be evaluated: {}", describe(&error)),
    };
    let mut lines = vec![format!(
        "expected `{}` to be true, but {verdict}",
        expression.trim()
    )];
    let mut reads = Vec::new();
    find_reads(program.expression(), &mut reads);
    for read in reads {
        let value = variables.pointer(&read.pointer).unwrap_or(&Value::Null);
        let value = match read.pointer.strip_prefix("/object") {
            Some(pointer) => {
                redactor.part(variables["object"].kind(), pointer, value, &Value::Null)
            }
            None => value.clone(),
        };
        // It is cut only after redaction, which would not know a part of a secret.
        let value = redactor.text(&shown(&value));
        let cut = value.floor_char_boundary(LONGEST_VALUE);
        let ellipsis = if cut < value.len() { "…" } else { "" };
        lines.push(format!("  {} is {}{ellipsis}", read.written, &value[..cut]));
    }
    Some(lines.join("\n"))
}

fn context(variables: &Value) -> Context<'static, 'static> {
    let mut context = language::context();
    for name in language::VARIABLES {
        context.add_variable_from_value(name, to_cel(&variables[name]));
    }
    context
}

/// Whole numbers are `int`, as they are to the API server. serde would make most of them `uint`,
/// to which no plain literal can be added.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => (*value).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => whole.into(),
            None => number.as_f64().unwrap_or(f64::NAN).into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .map(|(key, field)| (key.clone(), to_cel(field)));
            fields.collect::<std::collections::HashMap<_, _>>().into()
        }
    }
}

/// The library's other errors print their operands, which may be secret.
fn describe(error: &ExecutionError) -> String {
    match error {
        ExecutionError::NoSuchKey(key) => format!("there is no key `{key}`"),
        ExecutionError::NoSuchOverload(cause) => cause.to_string(),
        ExecutionError::UndeclaredReference(name) => format!("there is no `{name}`"),
        ExecutionError::FunctionError { function, .. } => format!("`{function}` failed"),
        ExecutionError::IndexOutOfBounds(_) => "an index is out of bounds".to_owned(),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
            "it divides by zero".to_owned()
        }
        ExecutionError::Overflow(..) => "a number overflows".to_owned(),
        _ => "an operand has the wrong type".to_owned(),
    }
}

/// A part of a variable that an expression names.
#[derive(PartialEq)]
struct Read {
    /// Such as `object.spec.parts[0]`.
    written: String,
    /// Such as `/object/spec/parts/0`.
    pointer: String,
}

/// Adds the longest paths into the variables, in the order in which they are written.
fn find_reads(expression: &IdedExpr, reads: &mut Vec<Read>) {
    match as_read(expression) {
        Some(read) if reads.contains(&read) => {}
        Some(read) => reads.push(read),
        None => {
            for operand in language::operands(expression) {
                find_reads(operand, reads);
            }
        }
    }
}

fn as_read(expression: &IdedExpr) -> Option<Read> {
    let (parent, written, key) = match &expression.expr {
        Expr::Ident(name) if language::VARIABLES.contains(&name.as_str()) => {
            let (written, pointer) = (name.clone(), format!("/{name}"));
            return Some(Read { written, pointer });
        }
        Expr::Select(select) => (
            &*select.operand,
            format!(".{}", select.field),
            select.field.clone(),
        ),
        Expr::Call(call) if call.func_name == cel::common::ast::operators::INDEX => {
            let [parent, index] = call.args.as_slice() else {
                return None;
            };
            match &index.expr {
                Expr::Literal(LiteralValue::Int(index)) => (
                    parent,
                    format!("[{}]", index.inner()),
                    index.inner().to_string(),
                ),
                Expr::Literal(LiteralValue::String(key)) => (
                    parent,
                    format!("['{}']", key.inner()),
                    key.inner().to_owned(),
                ),
                _ => return None,
            }
        }
        _ => return None,
    };
    let parent = as_read(parent)?;
    Some(Read {
        written: parent.written + &written,
        pointer: format!("{}/{}", parent.pointer, escape(&key)),
    })
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "absent".to_owned(),
        value => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unmet_on(object: Value, expression: &str) -> Option<String> {
        let record = Record {
            object: Some(object),
            ..Record::default()
        };
        let expect = Expect {
            cel: vec![expression.into()],
            ..Expect::default()
        };
        unmet(&record, &expect, "too large", &Redactor::new(&[]))
    }

    #[test]
    fn a_true_expression_is_met() {
        let object = json!({"spec": {"size": 2, "tags": ["a"]}});
        let expression = "object.spec.size + 1 == 3 && 'a' in object.spec.tags \
                          && message.matches('^too l') && size(causes + warnings) == 0";
        assert_eq!(unmet_on(object, expression), None);
    }

    #[test]
    fn a_failure_shows_the_values_that_it_read() {
        let object = json!({"parts": [{"a/b": 1}], "other": 9});
        let expression = "object.parts[0]['a/b'] > 1 || has(object.gone)";
        let expected = format!(
            "expected `{expression}` to be true, but it is false\n  \
             object.parts[0]['a/b'] is 1\n  object.gone is absent"
        );
        assert_eq!(unmet_on(object, expression), Some(expected));
    }

    #[test]
    fn an_error_or_another_type_is_no_pass() {
        assert!(
            unmet_on(json!({}), "object.a == 1")
                .unwrap()
                .contains("there is no key `a`")
        );
        assert!(
            unmet_on(json!({}), "message")
                .unwrap()
                .contains("it is no boolean")
        );
    }

    #[test]
    fn a_secret_is_not_among_the_values() {
        let secret = json!({"kind": "Secret", "data": {"a": "cw=="}});
        for expression in [
            "object.data.a == ''",
            "object.data.a > 1",
            "size(object) == 0",
        ] {
            let unmet = unmet_on(secret.clone(), expression).unwrap();
            assert!(
                !unmet.contains("cw==") && unmet.contains("{masked"),
                "{unmet}"
            );
        }
    }
}
