//! MongoDB, through the driver's raw replies: documents stay BSON bytes from the socket to the disk.

pub(crate) mod change_cursor;
mod collection;
mod connector;
pub(crate) mod deployment;
pub(crate) mod errors;
pub(crate) mod events;
pub(crate) mod fetcher;
pub(crate) mod listing;
mod load_plan;
mod mirror;
mod oplog_window;
mod pace;
mod prerequisites;
pub(crate) mod reply;
mod scan;
mod shared;
pub(crate) mod sorted_rows;

pub(crate) use change_cursor::LARGE_PAGE_MEMORY_BYTES;
pub(crate) use collection::{Collection, split_namespace};
pub(crate) use connector::{connect, validate};
pub(crate) use deployment::Deployment;
pub use shared::check_query;
