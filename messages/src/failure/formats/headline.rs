//! Finds the exception in the text that a crashing program prints.

/// The line of a stack trace that names the exception, if `text` has a trace of Python, Java, .NET, JavaScript, Ruby,
/// PHP, Go or Rust.
pub(super) fn headline(text: &str) -> Option<&str> {
    let lines: Vec<&str> = text.lines().collect();
    let found = python(&lines).or_else(|| announced(&lines)).or_else(|| ruby(&lines)).or_else(|| above_frames(&lines));
    found.map(str::trim).filter(|line| !line.is_empty())
}

fn is_indented(line: &str) -> bool {
    line.starts_with([' ', '\t'])
}

/// Python puts the exception below the last frame and its source lines. Earlier traces are its causes.
fn python<'a>(lines: &[&'a str]) -> Option<&'a str> {
    let last_frame = lines.iter().rposition(|line| line.starts_with("  File \"") && line.contains("\", line "));
    let start = last_frame.or_else(|| lines.iter().rposition(|line| line.ends_with("(most recent call last):")))?;
    lines[start + 1..].iter().copied().find(|line| !line.is_empty() && !is_indented(line))
}

/// These runtimes say in fixed words that the program has crashed.
fn announced<'a>(lines: &[&'a str]) -> Option<&'a str> {
    lines.iter().enumerate().find_map(|(index, line)| {
        let after = |words: &str| line.split_once(words).map(|(_, rest)| rest);
        let has_goroutines = || lines[index..].iter().any(|line| line.starts_with("goroutine "));
        let java = || Some(after("Exception in thread \"")?.split_once("\" ")?.1);
        let dotnet = || after("Unhandled exception. ").or_else(|| after("Unhandled Exception: "));
        let php = || after("Fatal error:")?.trim_start().strip_prefix("Uncaught ");
        let go = || after("panic: ").or_else(|| after("fatal error: ")).filter(|_| has_goroutines());
        let rust = || {
            after("thread '")
                .filter(|rest| rest.contains(" panicked at ") && rest.ends_with(':'))
                .and(lines.get(index + 1).copied())
        };
        java().or_else(dotnet).or_else(php).or_else(go).or_else(rust)
    })
}

/// Ruby writes ``app.rb:3:in `charge': no card (ArgumentError)``, and its callers below.
fn ruby<'a>(lines: &[&'a str]) -> Option<&'a str> {
    let mut unindented = lines.iter().filter(|line| !is_indented(line) && line.ends_with(')'));
    unindented.find_map(|line| Some(line.split_once(":in ")?.1.split_once("': ")?.1))
}

/// JavaScript, and Java and .NET when a program prints an exception itself, put it above the first `at` frame.
fn above_frames<'a>(lines: &[&'a str]) -> Option<&'a str> {
    let is_frame = |line: &&str| is_indented(line) && line.trim_start().starts_with("at ") && line.contains([':', '(']);
    let above = &lines[..lines.iter().position(is_frame)?];
    let names_a_class = |line: &&str| {
        let first_word = line.split([':', ' ']).next().unwrap_or_default();
        first_word.ends_with("Error") || first_word.ends_with("Exception")
    };
    above.iter().rev().copied().find(names_a_class).or_else(|| above.last().copied())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_exception_is_found_in_each_languages_trace() {
        let python = "Traceback (most recent call last):\n  File \"a.py\", line 3, in <module>\n    go()\n    ~~^^\n";
        for (trace, expected) in [
            (format!("starting\n{python}KeyError: 'a'"), "KeyError: 'a'"),
            (
                format!("{python}KeyError: 'a'\n\nDuring handling, another:\n\n{python}shop.NoCard: 7\nmore"),
                "shop.NoCard: 7",
            ),
            (
                "Exception in thread \"main\" java.io.IOException: gone\n\tat A.go(A.java:3)".into(),
                "java.io.IOException: gone",
            ),
            ("log\nshop.NoCard: 7\n\tat A.go(A.java:3)\nCaused by: x\n\tat B.go(B.java:1)".into(), "shop.NoCard: 7"),
            (
                "Unhandled exception. System.TimeoutException: slow\r\n   at A.Go()".into(),
                "System.TimeoutException: slow",
            ),
            (
                "/a.js:1\nthrow e\n^\n\nTypeError: no\nreally\n    at go (/a.js:1:7)\n\nNode.js v22".into(),
                "TypeError: no",
            ),
            (
                "a.rb:2:in 'Object#go': no card (ArgumentError)\n\tfrom a.rb:5:in '<main>'".into(),
                "no card (ArgumentError)",
            ),
            (
                "PHP Fatal error:  Uncaught Exception: no in /a.php:3\nStack trace:\n#0 {main}".into(),
                "Exception: no in /a.php:3",
            ),
            (
                "panic: runtime error: index out of range\n\ngoroutine 1 [running]:".into(),
                "runtime error: index out of range",
            ),
            ("\nthread 'main' (7) panicked at src/main.rs:2:5:\nno card\nnote: run with".into(), "no card"),
        ] {
            assert_eq!(headline(&trace), Some(expected), "{trace}");
        }
    }

    #[test]
    fn other_text_has_no_headline() {
        for text in ["", "no order 7", "don't panic: retry", "refused\n  at noon", "Traceback (most recent call last):"]
        {
            assert_eq!(headline(text), None, "{text}");
        }
    }
}
