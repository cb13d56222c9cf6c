//! Postgres as a source.
