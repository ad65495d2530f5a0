//! Dead letters: where a replay goes, and under which routing key.

use ackwell_messages::Route;

use super::*;

#[tokio::test]
async fn a_replay_keeps_its_routing_key_so_it_comes_back_and_no_other_queue_gets_a_copy() {
    let stage = Stage::new().await;
    for queue in ["dead", "listener", "item.sold"] {
        stage.declare_queue(queue).await;
    }
    let declare_work = async |stage: &Stage| {
        stage.declare_queue_with("work", json!({"x-dead-letter-exchange": "amq.topic"})).await;
    };
    declare_work(&stage).await;
    bind(&stage, "dead", "amq.topic", "item.*").await;
    for queue in ["work", "listener"] {
        bind(&stage, queue, "amq.direct", "item.sold").await;
    }
    let scene = Scene::on(stage, Worker::new(), "errors.extra_queues = ['dead']").await;
    scene.stage.publish_to(&Route::event("amq.direct", "item.sold"), [Message::json("sale", "Sold", "{}")]).await;
    for attempts in 1..=3 {
        assert_eq!(scene.reject("work").await, "item.sold");
        scene.failure_once("sale", "/number_of_processing_attempts", attempts).await;
        if attempts == 2 {
            scene.stage.delete_queue("work").await;
            scene.replay("sale").await;
            assert_says(&scene.failure_once("sale", "/status", "unresolved").await["replay_problem"], "`work`");
            declare_work(&scene.stage).await;
        }
        scene.replay("sale").await;
    }
    assert_eq!(scene.reject("work").await, "item.sold");
    assert_eq!((scene.stage.depth("listener").await, scene.stage.depth("item.sold").await), (1, 0));
    assert_eq!(scene.failure("sale").await["replays"][0]["destination"], "work");
}

#[tokio::test]
async fn a_message_that_was_parked_after_a_retry_loop_goes_back_to_the_work_queue() {
    let scene = Scene::new().await;
    let to = |queue| json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue});
    let mut wait = to("work");
    wait["x-message-ttl"] = 10.into();
    scene.stage.declare_queue_with("work", to("wait")).await;
    scene.stage.declare_queue_with("wait", wait).await;
    scene.stage.publish("work", &Message::json("parked", "Job", "{}")).await;
    for _ in 0..2 {
        scene.reject("work").await;
    }
    scene.take_in([scene.stage.receive("work").await]).await;

    let failure = scene.failure("parked").await;
    assert_eq!(failure["queue_address"], "work");
    assert_says(&failure["exception"]["message"], "rejected");
    scene.replay("parked").await;
    assert_eq!(scene.stage.receive("work").await.headers.get("x-death"), None);
}
