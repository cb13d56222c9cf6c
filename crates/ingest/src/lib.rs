//! The actors that move changes from sources into shards.
