-- Samples for the charts, and what the webhook has been told.

-- The tally of a status falls when an outcome expires or its command restarts. With these rows beside it, the sum only
-- rises, and so gives a rate.
create function ackwell.tally_removals() returns trigger language plpgsql as $$
begin
    insert into ackwell.command_tally select 'Once' || status, count(*) from removed group by status;
    return null;
end $$;
create trigger tally_removals after delete on ackwell.command_outcomes referencing old table as removed
    for each statement execute function ackwell.tally_removals();

create table ackwell.samples (
    at timestamptz primary key,
    -- These two count from the fleet's beginning.
    ever_completed bigint not null,
    ever_failed bigint not null,
    backlog bigint not null,
    -- Null if the broker did not answer.
    queued bigint,
    running bigint not null,
    permits_in_use bigint not null,
    unresolved_failures bigint not null,
    overdue_timeouts bigint not null
);

create table ackwell.alerts (
    only_row boolean primary key default true check (only_row),
    version bigint not null,
    state text not null
);
insert into ackwell.alerts (version, state) values (0, '{}');
