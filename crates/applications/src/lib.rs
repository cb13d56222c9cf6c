//! The actors that deliver a source's events to outside targets.
