//! A bad schedule stops the start, and is named.

use ackwell::{Envelope, Schedule, Settings, StartError, Worker};

use super::*;

#[track_caller]
fn assert_refused(toml: &str, words: &[&str]) {
    let error = Settings::from_toml(toml).expect_err(toml).to_string();
    assert!(words.iter().all(|word| error.contains(word)) && !error.contains('\x1b'), "{toml}: {error}");
}

#[test]
fn a_bad_cron_line_is_refused() {
    for (cron, cause) in [
        ("0 30 2 * * * 2027", "7 fields"),
        ("30 2 * *", "4 fields"),
        ("", "0 fields"),
        ("0 0 30 2 *", "never ticks"),
        ("0 0 31 4,6 *", "never ticks"),
        ("60 2 * * *", "not a cron line"),
        ("*/0 * * * *", "not a cron line"),
        ("30 2 * * é", "not a cron line"),
        ("*/90 * * * *", "a step of 90"),
        ("0 */25 * * *", "a step of 25"),
        ("0 22-2 * * *", "hour 0-23"),
        ("CRON_TZ=Asia/Tokyo 0 9 * * *", "`timezone`"),
        ("@reboot", "@daily"),
    ] {
        assert_refused(&schedule("nightly", cron, ""), &["`schedules[0].cron`", "`nightly`", cause]);
    }
}

#[test]
fn a_bad_key_or_message_is_refused() {
    for (more, cause) in [
        ("timezone = 'Europe/Berln'", "did you mean `Europe/Berlin`"),
        (r#"timezone = "\u001b[2J""#, "not a time zone"),
        ("timezone = '+02:00'", "not a time zone"),
        ("catch_up = 'some'", "last, all, none"),
        ("overlap = true", "skip, allow"),
        ("time_zone = 'UTC'", "no key `time_zone`"),
        ("id = 'once'", "`schedules[1].id`"),
        ("headers = { 'NServiceBus.MessageId' = 'once' }", "cannot have an id"),
        ("at = 2027-01-01T00:00:00Z", "`schedules[1].at`"),
        ("at = '02:30'", "`schedules[1].at`"),
        ("expires = '2027-01-01T00:00:00Z'", "give a duration"),
        ("delay = '3s'\nexpires = '1s'", "before its delay"),
        ("delay = 5", "`schedules[1].delay`"),
        ("priority = 'urgent'", "urgent"),
        ("keep_first = true", "key"),
        ("heavy = true\nqueue = 'other'", "names a queue"),
        ("heavy = 'very'", "boolean"),
        ("body = { price = nan }", "inf or nan"),
        (&format!("body = '{}'", "x".repeat(65_535)), "65537 bytes"),
    ] {
        assert_refused(
            &(schedule("first", "@daily", "") + &schedule("nightly", "@daily", more)),
            &["`nightly`", cause],
        );
    }
    assert_refused("[[schedules]]\nname = 'nightly'\ncron = '@daily'", &["`nightly`", "`type`"]);
    assert_refused("[[schedules]]\nname = 'nightly'\ntype = 'A'", &["`nightly`", "cron"]);
    assert_refused("[[schedules]]\ncron = '@daily'\ntype = 'A'", &["`schedules[0]`", "`name`"]);
    assert_refused(&schedule("a/b", "@daily", ""), &["`schedules[0].name`", "`a/b`"]);
    assert_refused(&schedule("twice", "@daily", "").repeat(2), &["`schedules[1].name`", "`twice`"]);
    let too_many = String::from_iter((0..1001).map(|number| schedule(&number.to_string(), "@daily", "")));
    assert_refused(&too_many, &["1000 schedules"]);
}

#[tokio::test]
async fn a_programs_bad_schedule_stops_the_start() {
    let stage = Stage::new().await;
    let message = || Envelope::json(STEP, &());
    let daily = |message| Schedule::new("nightly", "@daily", message);
    for (schedules, cause) in [
        (vec![Schedule::new("nightly", "0 0 30 2 *", message())], "never ticks"),
        (vec![daily(message()).timezone("Mars")], "`Mars`"),
        (vec![daily(message().id("once"))], "cannot have an id"),
        (vec![daily(message().at(Utc::now()).queue("other"))], "fixed time"),
        (vec![daily(message()), daily(message())], "twice"),
    ] {
        let worker = schedules.into_iter().fold(Worker::new(), Worker::schedule);
        let error = worker.start(Settings::from_toml(&stage.settings("")).unwrap()).await.unwrap_err();
        let names_it = ["`nightly`", cause].iter().all(|word| error.to_string().contains(word));
        assert!(matches!(error, StartError::Settings(_)) && names_it, "{error}");
    }
}

#[tokio::test]
async fn odd_text_in_a_message_stops_no_schedule() {
    let stage = Stage::new().await;
    let message = Envelope::bytes("Odd\0'é", "application/octet-stream", *b"\0\xFF").aggregate("a\0b");
    let _worker = stage.start(Worker::new().schedule(Schedule::new("é-1", EVERY_SECOND, message)), "").await;
    until_ticks(&stage, 1).await;
    assert_eq!(commands(&stage).await[0].body, &b"\0\xFF"[..]);
}
