use super::*;

const URLS: &str = "database_url = 'postgres://a:s3cret@db/a'\namqp_url = 'amqp://a:s3cret@mq'\n";

fn error(toml: &str) -> String {
    Settings::from_toml(&format!("{URLS}{toml}")).unwrap_err().to_string()
}

#[test]
fn sources_can_be_given_in_a_variable() {
    let list = "[{ queue = 'in', type = { header = '__TypeId__' } }]";
    assert_eq!(with_variables(&[("ACKWELL_SOURCES", list)]).unwrap().sources[0].queue, "in");
}

#[test]
fn the_environment_wins_and_other_variables_are_left_alone() {
    let variables = [
        ("ACKWELL_HEAVY__CLUSTER_LIMIT", "2"),
        ("ACKWELL_FLEET", "shop"),
        ("ACKWELL_AMQP_URL", "amqp://a:x,y@one, amqp://two"),
        ("ACKWELL_HANDLERS", "[{ type = 'A', exec = ['true'] }]"),
        ("ACKWELL_PORT", "tcp://10.0.0.1:80"),
    ];
    let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).to_vec();
    let toml = format!("{URLS}[heavy]\ncluster_limit = 5");
    let Settings(values) = Settings::from_sources(&toml, variables, &[]).unwrap();
    assert_eq!((values.heavy.cluster_limit, values.queues.commands.as_str()), (2, "shop.commands"));
    assert_eq!(values.amqp_url.iter().map(|url| url.expose()).collect::<Vec<_>>(), ["amqp://a:x,y@one", "amqp://two"]);
    assert_eq!(values.handlers[0].command_type, "A");
}

#[test]
fn a_mistake_names_its_setting() {
    for (toml, words) in [
        ("[heavy]\ncluster_limt = 1", ["`heavy.cluster_limt`", "did you mean `cluster_limit`"]),
        ("[commands]\ngrace = 30", ["`commands.grace`", "unit"]),
        ("[commands]\ngrace = '500ms'", ["`commands.grace`", "1s"]),
        ("[commands]\nconcurrency = 'many'", ["`commands.concurrency`", "integer"]),
        ("[heavy]\nqueued_limit = 7", ["`heavy.queued_limit`", "8"]),
        ("[queues]\nheavy = 'error'", ["`queues.error`", "`queues.heavy`"]),
        ("[[handlers]]\ntype = 'A'", ["`handlers[0]`", "`url` or `exec`"]),
    ] {
        let error = error(toml);
        assert!(words.iter().all(|word| error.contains(word)), "{error}");
    }
}

#[test]
fn no_error_shows_a_secret() {
    for toml in ["fleet = \"s3cret", "[auth]\ntokens = ['s3cret']", "database_connections = 's3cret'"] {
        assert!(!error(toml).contains("s3cret"), "{}", error(toml));
    }
    assert!(!format!("{:?}", Settings::from_toml(URLS).unwrap()).contains("s3cret"));
}

fn with_variables(variables: &[(&str, &str)]) -> Result<Values, String> {
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
    Settings::from_sources(URLS, variables, &[]).map(|settings| settings.0).map_err(|error| error.to_string())
}

#[test]
fn other_spellings_give_the_same_settings() {
    let read = |toml| format!("{:?}", Settings::from_toml(toml).unwrap());
    let clean = "[http]\nlisten = '127.0.0.1:80'\n[log]\nformat = 'json'\n[commands]\nmax_attempts = 5\ngrace = '90s'";
    let typed = "[HTTP]\rListen = ' localhost:80'\r\n[Log]\nformat = 'JSON'\n[commands]\nmax-attempts = '5'\ngrace = '00:01:30'";
    assert_eq!(read(typed), read(clean));

    let values = Settings::from_toml("[[handlers]]\ntype = 'A'\nexec = ['a']\nenv = { My-Port = 80 }").unwrap().0;
    assert_eq!(values.handlers[0].env["My-Port"].expose(), "80");
}

#[test]
fn nothing_is_rounded_or_guessed_and_the_cause_is_named() {
    for (toml, words) in [
        ("commands.concurrency = 1.5", "integer"),
        ("commands.concurrency = true", "integer"),
        ("commands.max_conflicts = 'off'", "integer"),
        ("handlers = [{ type = 'A', exec = ['a'], max_attempts = true }]", "integer"),
        ("auth.allow_anonymous = 7", "boolean"),
        ("log.format = 'jsn'", "`auto`, `text`, `json`"),
        ("http.listen = ':80'", "0.0.0.0:"),
        ("Fleet = 'a'\nfleet = 'b'", "twice"),
        ("fleet\u{A0}= 'a'", "no-break space"),
        ("fleet = “a”", "curly"),
        ("```toml", "code fence"),
        (r#"amqp_ca_file = "C:\Users""#, "single quotes"),
        ("[http]\nfleet = 'a'", "above the first"),
        ("database_url_file = 'a'", "database_url = { file"),
        ("queues.adopt = { file = '/no/such/file' }", "cannot read /no/such/file"),
        ("[handlers]\ntype = 'A'", "[[handlers]]"),
        ("auth.tokens = [{ role = 'Reader', token = 'a' }]", "`name` is missing"),
        ("handlers = [{ type = 'A', exec = ['a'], aggregate = 'id' }]", "`handlers[0].aggregate`"),
        ("handlers = [{ type = 'A', exec = ['a'] }, { type = 'A', exec = ['b'] }]", "`handlers[1].type`"),
    ] {
        assert!(error(toml).contains(words), "{toml}: {}", error(toml));
    }
}

#[test]
fn variables_may_be_quoted_hold_json_or_name_a_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "\u{FEFF}postgres://from/file\r\n").unwrap();
    let from_file = ("ACKWELL_DATABASE_URL_FILE", file.path().to_str().unwrap());
    let tokens = ("ACKWELL_AUTH__TOKENS", r#"[{"name": "a", "role": "reader", "token": "t"}]"#);
    let others = [("ACKWELL_AMQP_URL_FILE", ""), ("ACKWELL_HTTP_PORT", "tcp://a:1"), ("ACKWELL_FLEET_PORT", "1")];
    let values = with_variables(&[&[from_file, tokens, ("ACKWELL_FLEET", "\"shop\"")][..], &others].concat()).unwrap();
    let found = [values.database_url.expose(), &values.fleet, &values.auth.tokens[0].name];
    assert_eq!(found, ["postgres://from/file", "shop", "a"]);

    for (variables, words) in [
        (&[from_file, ("ACKWELL_DATABASE_URL", "postgres://b")][..], "keep one"),
        (&[("ACKWELL_HEAVY_CLUSTER_LIMIT", "2")], "write ACKWELL_HEAVY__CLUSTER_LIMIT"),
        (&[("ACKWELL_HEAVY_CLUSTERLIMIT", "2")], "write ACKWELL_HEAVY__CLUSTER_LIMIT"),
        (&[("ACKWELL_CLUSTER_LIMIT", "2")], "write ACKWELL_HEAVY__CLUSTER_LIMIT"),
        (&[("ACKWELL_HEAVY_LIMIT", "2")], "one of CLUSTER_LIMIT, CONCURRENCY"),
        (&[("ACKWELL_DATABSE_URL_FILE", "a")], "write ACKWELL_DATABASE_URL_FILE"),
        (&[("ACKWELL_AMQP_CAFILE", "a")], "write ACKWELL_AMQP_CA_FILE"),
        (&[("ACKWELL_COMMANDS_GRACE", "2s")], "write ACKWELL_COMMANDS__GRACE"),
        (&[("ACKWELL_AUTH_OIDC_ISSUER", "https://a")], "write ACKWELL_AUTH__OIDC__ISSUER"),
        (&[("ACKWELL_HEAVY__CLUSTER_LIMIT", "two")], "(from ACKWELL_HEAVY__CLUSTER_LIMIT)"),
        (&[("ACKWELL_HEAVY__", "2")], "no such setting (from ACKWELL_HEAVY__)"),
        (&[("ACKWELL_HANDLERS", "[{")], "ACKWELL_HANDLERS: expected a list"),
    ] {
        let error = with_variables(variables).unwrap_err();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn variables_of_the_command_line_compose_and_kubernetes_are_no_mistakes() {
    let names = "URL TOKEN TOKEN_FILE CONFIG DATA_DIR SERVICES CACHE_DIR IMAGE AMQP_PORT SERVICE_HOST HTTP_SERVICE_HOST \
                 METRICS_PORT_9090_TCP_ADDR METRICS_SERVICE_PORT_HTTP";
    for name in names.split(' ') {
        assert_eq!(with_variables(&[(&format!("ACKWELL_{name}"), "1")]).err(), None);
    }
}

#[test]
fn a_schedules_body_is_kept_as_written_in_every_form() {
    let body = r#"{"Z-a":1.10,"n":[-7,0.12345678901234567890123],"Headers":{"On":true},"text":"7"}"#;
    let inline = "{ Z-a = +1.10, n = [-7, 0.123_45678901234567890123], Headers.On = true, text = '7' }";
    let in_toml = format!("[{{ name = 'a', cron = '@daily', type = 'A', Body = {inline} }}]");
    let in_json = format!(r#"[{{"name": "a", "cron": "@daily", "type": "A", "body": {body}}}]"#);
    let in_tables = "[[Schedules]]\nname = 'a'\ncron = '@daily'\ntype = 'A'
                     [Schedules.body]\nZ-a = 1.10\nn = [-7, 0.12345678901234567890123]\nHeaders.On = true\ntext = '7'";
    let from_variable = |list: String| with_variables(&[("ACKWELL_SCHEDULES", &list)]).unwrap();
    for values in [from_variable(in_toml), from_variable(in_json), Settings::from_toml(in_tables).unwrap().0] {
        let read = format!("{:?}", values.schedules);
        assert!(read.contains(&format!("{body:?}")), "{read}");
    }
}
