//! The Rust client for Tailwater.
