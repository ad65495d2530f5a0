//! Header names.
#![allow(missing_docs)]

pub const MESSAGE_ID: &str = "NServiceBus.MessageId";
pub const MESSAGE_TYPES: &str = "NServiceBus.EnclosedMessageTypes";
pub const MESSAGE_INTENT: &str = "NServiceBus.MessageIntent";
pub const CONTENT_TYPE: &str = "NServiceBus.ContentType";
pub const CORRELATION_ID: &str = "NServiceBus.CorrelationId";
pub const CONVERSATION_ID: &str = "NServiceBus.ConversationId";
/// The id of the message whose handler sent this one.
pub const RELATED_TO: &str = "NServiceBus.RelatedTo";
pub const REPLY_TO: &str = "NServiceBus.ReplyToAddress";
pub const TIME_SENT: &str = "NServiceBus.TimeSent";
pub const ORIGINATING_ENDPOINT: &str = "NServiceBus.OriginatingEndpoint";

pub const FAILED_QUEUE: &str = "NServiceBus.FailedQ";
pub const TIME_OF_FAILURE: &str = "NServiceBus.TimeOfFailure";
pub const PROCESSING_ENDPOINT: &str = "NServiceBus.ProcessingEndpoint";
pub const PROCESSING_MACHINE: &str = "NServiceBus.ProcessingMachine";
pub const EXCEPTION_TYPE: &str = "NServiceBus.ExceptionInfo.ExceptionType";
pub const EXCEPTION_MESSAGE: &str = "NServiceBus.ExceptionInfo.Message";
pub const EXCEPTION_STACK_TRACE: &str = "NServiceBus.ExceptionInfo.StackTrace";

pub const UNIQUE_MESSAGE_ID: &str = "ServiceControl.Retry.UniqueMessageId";
pub const ACKNOWLEDGEMENT_QUEUE: &str = "ServiceControl.Retry.AcknowledgementQueue";
pub const RETRY_SUCCESSFUL: &str = "ServiceControl.Retry.Successful";
pub const EDIT_OF: &str = "ServiceControl.EditOf";

pub const AGGREGATE: &str = "ackwell-aggregate";
/// On a published event: its revision in the stream that [`AGGREGATE`] names, and its metadata as JSON.
pub const REVISION: &str = "ackwell-revision";
pub const METADATA: &str = "ackwell-metadata";
pub const DELIVER_AT: &str = "ackwell-deliver-at";
pub const DELAY: &str = "ackwell-delay";
pub const TENANT: &str = "ackwell-tenant";
pub const PRIORITY: &str = "ackwell-priority";
/// The priority of the command that sent this one. It counts if neither the message nor its handler has one.
pub const INHERITED_PRIORITY: &str = "ackwell-inherited-priority";
pub const EXPIRES: &str = "ackwell-expires";
pub const KEY: &str = "ackwell-key";
pub const KEEP_FIRST: &str = "ackwell-keep-first";
pub const MAX_DELAY: &str = "ackwell-max-delay";
/// On a batch's members and callbacks: its id.
pub const BATCH: &str = "ackwell-batch";
/// On a batch's member: which one it is. A replay keeps it, also an edited one.
pub const BATCH_MEMBER: &str = "ackwell-batch-member";
/// On a schedule's command: the time of its tick.
pub const SCHEDULED_FOR: &str = "ackwell-scheduled-for";
/// The token that lets a failed command's copy restart it.
pub const FAILURE_TOKEN: &str = "ackwell-failure";
/// On a message that was set aside because its id was taken: the id under which its replay runs.
pub const REPLAY_AS: &str = "ackwell-replay-as";
/// On a command that an operator has run again: the id of the first.
pub const RERUN_OF: &str = "ackwell-rerun-of";
/// On a failure that never reached its exchange: where a replay publishes it.
pub const EXCHANGE: &str = "ackwell-exchange";
pub const ROUTING_KEY: &str = "ackwell-routing-key";
/// On a failure's copy: what the original had in `CC`, where the broker would have obeyed it.
pub const ORIGINAL_CC: &str = "ackwell-cc";
/// Makes each replay of a message differ, where nothing else would tell a second failure from the first.
pub const REPLAY_ID: &str = "ackwell-replay";
/// On a replay that keeps its routing key: the one queue that it is for.
pub const REPLAY_QUEUE: &str = "ackwell-replay-queue";
/// On a message that was republished before it could reach its delivery limit: the queue that it was in.
pub const MOVED_FROM: &str = "ackwell-moved-from";
/// On a message that a source has read: its queue. The headers that follow count only together with this one.
pub const SOURCE: &str = "ackwell-source";
/// The format whose envelope is around what the handler gets.
pub const FORMAT: &str = "ackwell-format";
/// The JSON pointer to what the handler gets.
pub const BODY_POINTER: &str = "ackwell-body";
/// What tells it from other messages with its id, such as the `source` of a CloudEvent.
pub const ID_SCOPE: &str = "ackwell-id-scope";
/// How long one run may take.
pub const TIME_LIMIT: &str = "ackwell-time-limit";
/// Set if its publisher is told how it has ended.
pub const AWAITED: &str = "ackwell-awaited";
/// The routing key with which a message first reached a source's queue.
pub const SOURCE_ROUTING_KEY: &str = "ackwell-source-routing-key";
pub const TRACEPARENT: &str = "traceparent";
/// What vendors add to a W3C trace. It travels with [`TRACEPARENT`].
pub const TRACESTATE: &str = "tracestate";
/// Added by quorum queues to a message that was delivered before.
pub const DELIVERY_COUNT: &str = "x-delivery-count";

/// Whether a header on the wire is the one with this name. Ackwell's own and the trace context count in any letter
/// case, as HTTP servers and clients change it.
pub fn matches(on_wire: &[u8], name: &str) -> bool {
    on_wire.eq_ignore_ascii_case(name.as_bytes())
        && (on_wire == name.as_bytes() || {
            let name = name.to_ascii_lowercase();
            name.starts_with("ackwell-") || name == "traceparent" || name == "tracestate"
        })
}
