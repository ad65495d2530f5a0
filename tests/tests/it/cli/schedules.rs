//! `schedules`.

use super::Fleet;

const SETTINGS: &str = r#"
    handlers = [{ type = 'Report', exec = ['true'] }]
    schedules = [
        { name = 'leap-day', cron = '30 2 29 2 *', timezone = 'Europe/Berlin', type = 'Report' },
        { name = 'odd', cron = '0 0 29 2 *', type = "a\u001b[2J\u202Eb" },
    ]"#;

#[tokio::test]
async fn a_schedule_is_listed_paused_triggered_and_resumed() {
    let fleet = Fleet::new(SETTINGS).await;
    let row = async || {
        let listed = fleet.run(&["schedules"]).await.exits(0).harms_no_terminal();
        Vec::from_iter(listed.out.lines().nth(1).unwrap().split_whitespace()).join(" ")
    };
    assert!(row().await.starts_with("leap-day 30 2 29 2 * Europe/Berlin Report - - in "), "{}", row().await);
    let shown = fleet.run(&["schedules", "show", "leap-day", "--from", "2096-01-01T00:00+01:00"]).await.exits(0);
    shown.prints("Active").prints("2096-02-29 01:30:00Z").prints("2104-02-29 01:30:00Z");
    fleet.run(&["schedules", "show", "odd"]).await.exits(0).harms_no_terminal();

    fleet.run(&["schedules", "pause", "leap-day"]).await.exits(0).says("schedules resume leap-day");
    let id = fleet.run(&["schedules", "trigger", "leap-day"]).await.exits(0).out;
    assert_eq!(fleet.api.ended(id.trim()).await["status"], "Completed");
    assert!(row().await.ends_with(" Completed paused 0"), "{}", row().await);
    fleet.run(&["schedules", "show", "leap-day"]).await.exits(0).prints("triggered by an operator").prints(&id);
    fleet.run(&["schedules", "resume", "leap-day"]).await.exits(0).says("-02-29 01:30:00Z");
    assert_eq!(fleet.run(&["schedules", "list", "--json"]).await.exits(0).json()[0]["paused"], false);

    for action in ["show", "pause", "resume", "trigger"] {
        fleet.run(&["schedules", action, "absent"]).await.exits(3).says("`absent`");
    }
    fleet.run(&["schedules", "show", "leap-day", "--from", "soonish"]).await.exits(2).says("--from");
}
