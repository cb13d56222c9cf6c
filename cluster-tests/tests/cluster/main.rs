//! Behaviour and drills, on real processes against real servers.

mod catch_up;
mod crashes;
mod data_directory;
mod drills;
mod feed;
mod fixtures;
mod freshness;
mod front;
mod guide;
mod held_scan;
mod identity;
mod keys;
mod lifecycle;
mod load;
mod prerequisites;
mod samples;
mod transactions;
mod values;
mod verify;
