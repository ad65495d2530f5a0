//! Faults that the run meets only by chance, each brought about on purpose.

use ackwell_tests::scripted::{self, STEP, command};
use serde_json::json;

#[tokio::test]
async fn a_claim_whose_answer_comes_after_its_lease_has_lapsed_starts_no_handler() {
    let stage = scripted::stage().await;
    let worker = stage.start(scripted::worker(&stage.database_url()), "commands.grace = '2s'").await;
    let delay_first_claim = "create sequence claims;
        create function delay() returns trigger language plpgsql as $$ begin
            if nextval('public.claims') = 1 then perform pg_sleep(2.1); end if;
            return new;
        end $$;
        create trigger delay before update on ackwell.command_queue for each row
            when (old.worker is null and new.worker is not null) execute function delay()";
    sqlx::raw_sql(delay_first_claim).execute(stage.db()).await.unwrap();

    stage.publish("ackwell.commands", &command("late", STEP, None, json!({"unrecorded": true}))).await;
    let ended = worker.api.ended("late").await;
    assert_eq!((&ended["status"], &ended["attempts"]), (&json!("Completed"), &json!(1)));
    let claims: i64 = sqlx::query_scalar("select last_value from claims").fetch_one(stage.db()).await.unwrap();
    assert!(claims > 1, "it ran under the lease that had lapsed");
}
