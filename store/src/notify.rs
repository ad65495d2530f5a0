//! Wake-ups between workers. They may be lost, so whoever waits for one also polls.

use sqlx::postgres::PgListener;

use crate::{Db, Result, Store};

const CHANNEL: &str = "ackwell";

/// What there is news of. The payload of the notification is the name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// An ordinary command became runnable.
    Commands,
    /// A heavy command in the store became runnable.
    Heavy,
    /// A running command was asked to cancel.
    Control,
    /// A permit was given back.
    Permits,
    Outbox,
    /// Another service appended to a stream.
    Streams,
    Jobs,
}

impl Topic {
    pub const ALL: [Self; 7] =
        [Self::Commands, Self::Heavy, Self::Control, Self::Permits, Self::Outbox, Self::Streams, Self::Jobs];

    fn name(self) -> &'static str {
        match self {
            Self::Commands => "commands",
            Self::Heavy => "heavy",
            Self::Control => "control",
            Self::Permits => "permits",
            Self::Outbox => "outbox",
            Self::Streams => "streams",
            Self::Jobs => "jobs",
        }
    }
}

/// Wakes every worker, this one too, when the transaction commits.
pub async fn send(db: &mut Db, topic: Topic) -> Result<()> {
    sqlx::query("select pg_notify($1, $2)").bind(CHANNEL).bind(topic.name()).execute(db).await?;
    Ok(())
}

pub struct Listener(PgListener);

impl Listener {
    pub async fn connect(store: &Store) -> Result<Self> {
        let mut listener = PgListener::connect_with(&store.single_pool()).await?;
        listener.eager_reconnect(false);
        listener.listen(CHANNEL).await?;
        Ok(Self(listener))
    }

    /// The next topic; `None` once the connection is lost.
    pub async fn next(&mut self) -> Option<Topic> {
        loop {
            let notification = self.0.try_recv().await.ok()??;
            if let Some(topic) = Topic::ALL.into_iter().find(|topic| topic.name() == notification.payload()) {
                return Some(topic);
            }
        }
    }

    /// Makes a round trip, to tell a quiet connection from a dead one.
    pub async fn ping(&mut self) -> Result<()> {
        sqlx::raw_sql("select").execute(&mut self.0).await?;
        Ok(())
    }
}
