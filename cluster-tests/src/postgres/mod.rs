//! Real Postgres servers.
