//! Plain tables, views and consuming reads.
