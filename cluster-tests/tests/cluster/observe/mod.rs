//! The console, metrics and logs.
