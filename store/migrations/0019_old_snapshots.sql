-- While any session keeps an old snapshot, the entries of ended commands stay in the queue's indexes. These let a statement
-- start reading behind them.

alter table ackwell.command_queue
    -- All rows of a lane have the lane's newest era in `lane_eras`, or 0 if it has none there.
    add era integer not null default 0,
    -- Whether `available_at` was long past when the row got it, as when a lease is given back. A cursor may have passed it.
    add is_put_back boolean not null default false;

-- A lane that moves to a new era leaves its dead index entries behind in the old one. Rows are added and removed only under
-- the lane's lock.
create table ackwell.lane_eras (lane bigint, era integer, primary key (lane, era));

drop index ackwell.command_queue_lanes, ackwell.command_queue_leases;
create index command_queue_lanes on ackwell.command_queue (lane, era, position) where lane is not null;
create index command_queue_leases on ackwell.command_queue (lease_until) where worker is not null;
create index command_queue_put_back on ackwell.command_queue (seq) where is_put_back and available_at is not null;
create index command_receipts_age on ackwell.command_receipts (written_at);
