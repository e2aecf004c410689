//! Tells the program in a container's `command` from the flags that are meant for the server.

/// These take flags of their own before the script, module or archive that they run.
const INTERPRETERS: [&str; 5] = ["sh", "bash", "python", "node", "java"];

/// Splits a command before the server's first flag.
pub fn split(command: &[String]) -> (&[String], &[String]) {
    let mut words = command.iter().enumerate();
    if words.next().is_some_and(|(_, word)| is_interpreter(word)) {
        words.find(|(_, word)| !is_flag(word));
    }
    let first_flag = words.find(|(_, word)| is_flag(word));
    command.split_at(first_flag.map_or(command.len(), |(index, _)| index))
}

/// A program's name without its folder and its version: `python` for `/usr/bin/python3.12`.
pub fn program_name(path: &str) -> &str {
    let file = path.rsplit('/').next().unwrap_or(path);
    file.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.')
}

pub fn is_interpreter(path: &str) -> bool {
    INTERPRETERS.contains(&program_name(path))
}

/// A bare `--` ends the flags of a wrapper such as tini, and the program follows it.
fn is_flag(word: &str) -> bool {
    word.starts_with('-') && word != "--"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_servers_own_flags_follow_the_program() {
        for (program, flags) in [
            ("/manager", ""),
            ("/webhook", "-port 8443 -v 2"),
            ("/operator serve", "--port=1 extra"),
            ("/usr/bin/python3.12 -u -m hook", "-p 1"),
            ("java -Dmode=strict -cp lib Main", "--port=1"),
            ("node --max-old-space-size=64 index.js", ""),
            ("tini -- /webhook", "--port=1"),
            ("sh -c script", ""),
        ] {
            let line = format!("{program} {flags}");
            let command: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
            let (before, after) = split(&command);
            assert_eq!([before.join(" "), after.join(" ")], [program, flags]);
        }
    }
}
