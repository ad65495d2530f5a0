//! Tells which recorded commands a redelivered message with no id could be a copy of.
//!
//! The broker delivers a recorded command again only if its acknowledgement was lost with its subscription. An ordered
//! queue has one consumer at a time, so that rules out the commands of the open subscription, and those of one that was
//! closed in good order.

use std::{sync::Mutex, time::Duration};

use ackwell_amqp::Subscription;
use ackwell_store::{
    Store,
    queue::{self, Seq},
    within,
};

use crate::base::lock;

/// What the open subscription to an ordered queue has recorded.
#[derive(Default)]
pub(super) struct Subscribed(Mutex<Span>);

#[derive(Clone, Copy, Default)]
struct Span {
    first_without_id: Option<Seq>,
    /// Redeliveries come first, so none is left of any command before this one.
    last_first_delivery: Option<Seq>,
}

/// A new command that the subscription has recorded.
pub(crate) struct Taken {
    pub seq: Seq,
    pub has_id: bool,
    pub redelivered: bool,
}

impl Subscribed {
    pub fn reset(&self) {
        *lock(&self.0) = Span::default();
    }

    pub fn note(&self, commands: &[Taken]) {
        let mut span = lock(&self.0);
        let first = commands.iter().find(|command| !command.has_id).map(|command| command.seq);
        let last = commands.iter().filter(|command| !command.redelivered).map(|command| command.seq).max();
        *span = Span {
            first_without_id: span.first_without_id.or(first),
            last_first_delivery: span.last_first_delivery.max(last),
        };
    }

    /// No command from this one on can be the original of a redelivery.
    pub fn own_from(&self) -> Option<Seq> {
        lock(&self.0).first_without_id
    }

    /// Tells the next consumer that its redeliveries are no copies. If that fails, it sets the equal ones aside.
    pub async fn hand_over(&self, store: &Store, queue: &str, subscription: &Subscription) {
        let span = *lock(&self.0);
        if let Span { first_without_id: Some(_), last_first_delivery: Some(last) } = span
            && subscription.acknowledgements_have_arrived().await
        {
            let note = async { queue::note_acknowledged(&mut *store.connection().await?, queue, last).await };
            let _ = within(Duration::from_secs(2), note).await;
        }
    }
}
