//! Mirrors and shared cursors.
