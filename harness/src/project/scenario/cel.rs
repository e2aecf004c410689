//! The CEL of `expect.cel`: its functions and variables, and the mistakes that show before a run.

use std::sync::{Arc, LazyLock};

use cel::{
    Context, Env, IdedExpr, Program,
    common::ast::{EntryExpr, Expr},
    extensions,
};

use super::placeholder::{self, Placeholder};
use crate::project::source::{Place, Problem};

/// What an expression can read.
pub const VARIABLES: [&str; 4] = ["object", "message", "causes", "warnings"];
/// The names that CEL itself gives a meaning: types, and the prefixes of functions.
const BUILT_IN_NAMES: [&str; 18] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "string",
    "type",
    "uint",
    "optional",
    "optional_type",
    "strings",
    "lists",
    "sets",
    "math",
    "ip",
    "cel",
];
/// The parser recurses, so a longer expression could take more stack than a thread has.
const LONGEST_EXPRESSION: usize = 4096;

/// The standard library, with the extensions that policies' authors know from the API server.
static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib().with_optional_support(true);
    for extension in [
        extensions::strings,
        extensions::lists,
        extensions::sets,
        extensions::math,
        extensions::network,
        extensions::bindings,
        extensions::two_var_comprehensions,
    ] {
        environment
            .add_extension(extension)
            .expect("the crate's own extensions fit together");
    }
    Arc::new(environment)
});

/// A context with every function, and no variables yet.
pub fn context() -> Context<'static, 'static> {
    Context::with_env(ENVIRONMENT.clone())
}

/// Parses an expression, or says what is wrong with it.
pub fn compile(expression: &str) -> Result<Program, String> {
    if expression.len() > LONGEST_EXPRESSION {
        return Err(format!("it is longer than {LONGEST_EXPRESSION} bytes"));
    }
    ENVIRONMENT
        .compile(expression)
        .map_err(|errors| match errors.errors.first() {
            Some(error) => format!("{} (at column {})", error.msg, error.pos.1),
            None => errors.to_string(),
        })
}

/// Finds a syntax error, or a variable or function that does not exist.
pub fn check(expression: &str, place: &Place) -> Result<(), Problem> {
    // A digit parses both inside quotes and outside, as the real value must.
    let expression = placeholder::fill_text(expression, &mut |placeholder, _| {
        matches!(placeholder, Placeholder::Step { .. }).then(|| 0.into())
    });
    let program = compile(&expression)
        .map_err(|cause| place.problem(format_args!("this is not valid CEL: {cause}")))?;
    check_names(program.expression(), &mut Vec::new(), place)
}

/// `bound` has the variables of the macros around the expression, such as `all(item, …)`.
fn check_names<'a>(
    expression: &'a IdedExpr,
    bound: &mut Vec<&'a str>,
    place: &Place,
) -> Result<(), Problem> {
    let outer = bound.len();
    match &expression.expr {
        Expr::Ident(name) => {
            let known = VARIABLES.iter().chain(&BUILT_IN_NAMES).chain(bound.iter());
            if !known.into_iter().any(|known| known == name) {
                let problem = place.problem(format_args!("CEL has no variable `{name}` here"));
                return Err(problem.suggest(name, VARIABLES));
            }
        }
        Expr::Call(call) if !is_function(&call.func_name) => {
            let message = format!("CEL has no function `{}` here", call.func_name);
            return Err(place
                .problem(message)
                .suggest(&call.func_name, COMMON_FUNCTIONS));
        }
        Expr::Comprehension(each) => {
            bound.extend([each.iter_var.as_str(), each.accu_var.as_str()]);
            bound.extend(each.iter_var2.as_deref());
        }
        _ => {}
    }
    for operand in operands(expression) {
        check_names(operand, bound, place)?;
    }
    bound.truncate(outer);
    Ok(())
}

/// The functions to suggest, since the library cannot list its own.
const COMMON_FUNCTIONS: [&str; 11] = [
    "size",
    "contains",
    "startsWith",
    "endsWith",
    "matches",
    "has",
    "all",
    "exists",
    "exists_one",
    "filter",
    "map",
];

fn is_function(name: &str) -> bool {
    // Operators are calls too, with names such as `_==_` and `@in`.
    let is_operator = !name.chars().all(char::is_alphanumeric);
    let is_prefixed = BUILT_IN_NAMES
        .iter()
        .any(|prefix| ENVIRONMENT.function(&format!("{prefix}.{name}")).is_some());
    is_operator || is_prefixed || ENVIRONMENT.function(name).is_some()
}

/// The expressions that one is made of.
pub fn operands(expression: &IdedExpr) -> Vec<&IdedExpr> {
    match &expression.expr {
        Expr::Call(call) => call
            .target
            .as_deref()
            .into_iter()
            .chain(&call.args)
            .collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Comprehension(each) => {
            vec![
                &each.iter_range,
                &each.accu_init,
                &each.loop_step,
                &each.result,
            ]
        }
        Expr::Map(map) => {
            let entries = map.entries.iter().flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            });
            entries.collect()
        }
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mistake(expression: &str) -> Option<String> {
        let problem = check(expression, &Place::named("a")).err()?;
        Some(problem.to_string())
    }

    #[test]
    fn macros_extensions_and_captures_are_accepted() {
        for expression in [
            "causes.exists(cause, cause.field.startsWith('spec')) && has(object.spec.size)",
            "object.spec.size == {step:a/spec/size} && '{step:a/kind}' in {'a': message}",
            "sets.contains(warnings, ['a']) && type(message.lowerAscii()) == string",
            "object.?spec.?size.orValue(0) < size(warnings) && message.matches('a.*b')",
            "warnings.all(index, text, index < int(text)) && dyn(1) == 1",
        ] {
            assert_eq!(mistake(expression), None, "{expression}");
        }
    }

    #[test]
    fn a_slip_gets_a_suggestion() {
        let found = mistake("warnings.all(w, w != '') && objcet.a == w").unwrap();
        assert_eq!(
            found,
            "a: CEL has no variable `objcet` here\n  help: did you mean `object`?"
        );
        assert!(
            mistake("warnings.all(w, true) && w")
                .unwrap()
                .contains("no variable `w`")
        );
        assert!(
            mistake("message.startswith('a')")
                .unwrap()
                .ends_with("`startsWith`?")
        );
        assert!(
            mistake("object.a ==")
                .unwrap()
                .starts_with("a: this is not valid CEL: ")
        );
    }
}
