//! `streams`.

use super::{ESCAPES, Fleet};

#[tokio::test]
async fn a_stream_is_appended_to_shown_and_rebuilt() {
    let fleet = Fleet::new("").await;
    fleet.run(&["streams", "show", "note-a/b"]).await.exits(3).says("has no events");
    let first = ["streams", "append", "note-a/b", "Priced", r#"{"p": 1.10}"#, "--expected-revision", "-1"];
    fleet.run(&first).await.exits(0).says("as revision 0");
    fleet.run(&first).await.exits(4).says("is at revision 0, and -1 was expected");
    fleet.run(&["streams", "append", "note-a/b", "Priced", "{p"]).await.exits(2).says("is not JSON");
    fleet.run(&["streams", "append", "note-a/b", ESCAPES]).await.exits(0).harms_no_terminal();

    fleet.run(&["streams", "show", "note-a/b"]).await.exits(0).prints("1.10").harms_no_terminal();
    let latest = fleet.run(&["streams", "show", "note-a/b", "-n", "1", "--json"]).await.exits(0).json();
    assert_eq!(latest["events"][0]["revision"], 1);
    fleet.run(&["streams", "show", "note-a/b", "-n", "1", "--from", "0"]).await.prints("Priced").says("1 of 2 events");

    fleet.run(&["streams", "rebuild", "note-a/b"]).await.exits(0).says("rebuild 1 stream.");
    fleet.run(&["streams", "rebuild", "--kind", "note"]).await.exits(0).says("rebuild 1 stream.");
    fleet.run(&["streams", "rebuild", "--kind", "nothing"]).await.exits(3);
}
