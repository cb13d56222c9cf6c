//! The catalog state machine, and placement.
