//! A handler that could never work stops the start.

use ackwell::Settings;

#[test]
fn a_mistake_names_its_setting_and_shows_no_secret() {
    for (handler, key) in [
        ("url = 'renderer:8080/s3cret'", "handlers[0].url"),
        ("url = 'http://app:s3cret@'", "handlers[0].url"),
        ("url = 'http://a'\nheaders = { 'a b' = 's3cret' }", "handlers[0].headers.a b"),
        ("url = 'http://a'\nheaders = { Key = \"s3cret\\nb\" }", "handlers[0].headers.Key"),
        ("url = 'http://a'\nheaders = { Content-Length = '1' }", "handlers[0].headers.Content-Length"),
        ("url = 'http://a'\npass_env = ['A']", "pass_env"),
        ("exec = ['']", "handlers[0].exec"),
        ("exec = ['a', \"s3cret\\u0000\"]", "handlers[0].exec"),
        ("exec = ['a']\nenv = { 'A=B' = 's3cret' }", "handlers[0].env.A=B"),
    ] {
        let error = Settings::from_toml(&super::settings(handler)).unwrap_err().to_string();
        assert!(error.contains(&format!("`{key}`")) && !error.contains("s3cret"), "{error}");
    }
}
