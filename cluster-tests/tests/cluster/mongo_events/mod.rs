//! A collection's events and snapshots in SQL.
